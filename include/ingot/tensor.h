#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/device.h"

namespace ingot {

/// Element types, numbered as ONNX numbers them. Types narrower than a byte take a whole byte for each element.
enum class DType : std::uint8_t {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  f8e4m3 = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
};

INGOT_API std::size_t size_of(DType dtype);
INGOT_API std::string_view name_of(DType dtype);

using Extents = std::vector<std::int64_t>;

/// A dense, row-major array. Copies of a Tensor share its memory.
class INGOT_API Tensor {
 public:
  Tensor() = default;
  /// Allocates without initialising, on the host unless a device is given.
  Tensor(DType dtype, Extents shape);
  Tensor(DType dtype, Extents shape, Device device);
  /// Host memory that `device` copies to and from at full speed, without blocking the caller.
  static Tensor pinned(DType dtype, Extents shape, Device device);
  /// Refers to the caller's memory. `owner`, if given, is kept for as long as any copy of the tensor.
  static Tensor borrow(void* data, DType dtype, Extents shape, Device device = Device::cpu(),
                       std::shared_ptr<void> owner = {});
  /// Reads a NumPy .npy file or an ONNX TensorProto (.pb) into host memory.
  static Tensor load(const std::filesystem::path& file);

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  Device device() const { return device_; }
  /// For a cache that a Context has grown in place, the first call waits for the run and makes a dense copy.
  void* data() const { return source_ ? source_->data() : data_.get(); }
  std::int64_t count() const;
  std::size_t bytes() const { return static_cast<std::size_t>(count()) * size_of(dtype_); }

  /// The elements of a host tensor. Throws if it is on a GPU or if T has another size than its elements.
  template <class T>
  std::span<T> values() const {
    return {static_cast<T*>(host_data(sizeof(T))), static_cast<std::size_t>(count())};
  }

  /// This tensor if it is already on `device`; otherwise a copy, complete on return.
  Tensor to(Device device) const;
  /// This host tensor if it already has `dtype`; otherwise a converted copy.
  Tensor to(DType dtype) const;
  /// Queues a copy from `source`, which has the same type and shape. Both must live until it is done.
  void copy_from(const Tensor& source, const Stream& stream) const;

 private:
  friend class Present;
  /// Stands in for memory until someone asks for it.
  struct Source {
    virtual ~Source() = default;
    virtual void* data() = 0;
  };

  void* host_data(std::size_t element_size) const;

  std::shared_ptr<void> data_;
  std::shared_ptr<Source> source_;
  DType dtype_ = DType::f32;
  Extents shape_{0};
  Device device_;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace ingot
