// The parts of Tensor that need no back end. The rest is in api/.
#include "ingot/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/small_float.h"
#include "base/system.h"

namespace ingot {
namespace {

constexpr std::int64_t kElementsPerJob = 1 << 19;

// Blocks of a fixed size, in local arrays, are what the compiler vectorises at -O2.
template <class From, class To, To (*change)(From)>
void convert_blocks(const void* from, void* to, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kBlock = 256;
  From source[kBlock] = {};
  To target[kBlock];
  for (std::int64_t start = begin; start < end; start += kBlock) {
    const auto count = static_cast<std::size_t>(std::min(kBlock, end - start));
    std::memcpy(source, static_cast<const From*>(from) + start, count * sizeof(From));
    for (std::int64_t i = 0; i < kBlock; ++i) target[i] = change(source[i]);
    std::memcpy(static_cast<To*>(to) + start, target, count * sizeof(To));
  }
}

void convert_range(const Tensor& from, const Tensor& to, std::int64_t begin, std::int64_t end) {
  using Half = std::uint16_t;
  const auto are = [&](DType source, DType target) { return from.dtype() == source && to.dtype() == target; };
  if (are(DType::f32, DType::f16)) return convert_blocks<float, Half, encode_f16>(from.data(), to.data(), begin, end);
  if (are(DType::f16, DType::f32)) return convert_blocks<Half, float, decode_f16>(from.data(), to.data(), begin, end);
  if (are(DType::f32, DType::bf16)) return convert_blocks<float, Half, encode_bf16>(from.data(), to.data(), begin, end);
  if (are(DType::bf16, DType::f32)) return convert_blocks<Half, float, decode_bf16>(from.data(), to.data(), begin, end);
  for (std::int64_t i = begin; i < end; ++i) {
    store_number(to.data(), to.dtype(), i,
                 convert(load_number(from.data(), from.dtype(), i), from.dtype(), to.dtype()));
  }
}

}  // namespace

Tensor::Tensor(DType dtype, Extents shape)
    : data_(allocate_host(bytes_of(dtype, shape))), dtype_(dtype), shape_(std::move(shape)) {}

Tensor Tensor::borrow(void* data, DType dtype, Extents shape, Device device, std::shared_ptr<void> owner) {
  if (bytes_of(dtype, shape) > 0 && data == nullptr) {
    fail(ErrorCode::invalid_argument, "a tensor of shape {} cannot borrow a null pointer", extents_text(shape));
  }
  Tensor tensor;
  tensor.data_ = std::shared_ptr<void>(std::move(owner), data);
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.device_ = device;
  return tensor;
}

std::int64_t Tensor::count() const {
  std::uint64_t count = 1;  // Unsigned, because huge extents may come before a zero.
  for (const std::int64_t extent : shape_) count *= static_cast<std::uint64_t>(extent);
  return static_cast<std::int64_t>(count);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  host_data(size_of(dtype_));
  const Tensor result(dtype, shape_);
  const std::int64_t total = count();
  parallel_for(static_cast<std::size_t>((total + kElementsPerJob - 1) / kElementsPerJob), [&](std::size_t job) {
    const std::int64_t begin = static_cast<std::int64_t>(job) * kElementsPerJob;
    convert_range(*this, result, begin, std::min(total, begin + kElementsPerJob));
  });
  return result;
}

void* Tensor::host_data(std::size_t element_size) const {
  if (device_.kind != Device::Kind::cpu) {
    fail(ErrorCode::invalid_argument, "the tensor is on {}: copy it to the host with to(Device::cpu())",
         device_.name());
  }
  if (element_size != size_of(dtype_)) {
    fail(ErrorCode::invalid_argument, "the tensor's elements are {}, of {} bytes and not {}", name_of(dtype_),
         size_of(dtype_), element_size);
  }
  return data();
}

}  // namespace ingot
