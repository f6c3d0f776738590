// The parts of Tensor that need a back end or the importer. The rest is in base/.
#include "ingot/tensor.h"

#include "base/fail.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/system.h"
#include "onnx/import.h"
#include "runtime/modules.h"

namespace ingot {
namespace {

bool on_host(Device device) { return device.kind == Device::Kind::cpu; }

std::shared_ptr<void> allocate_for(Device device, std::size_t bytes,
                                   std::shared_ptr<void> (Executor::*allocate)(std::size_t)) {
  if (on_host(device)) return allocate_host(bytes);  // Without the CPU back end, which may not be installed.
  Executor& executor = executor_for(device);
  const auto entered = executor.enter();
  return (executor.*allocate)(std::max<std::size_t>(bytes, 1));
}

}  // namespace

Tensor::Tensor(DType dtype, Extents shape, Device device)
    : data_(allocate_for(device, bytes_of(dtype, shape), &Executor::allocate)),
      dtype_(dtype),
      shape_(std::move(shape)),
      device_(device) {}

Tensor Tensor::pinned(DType dtype, Extents shape, Device device) {
  const std::shared_ptr<void> memory = allocate_for(device, bytes_of(dtype, shape), &Executor::allocate_pinned);
  return borrow(memory.get(), dtype, std::move(shape), Device::cpu(), memory);
}

Tensor Tensor::load(const std::filesystem::path& file) {
  const SharedBytes contents = map_file(file);
  if (!is_npy(contents.bytes) && file.extension() != ".npy") return read_onnx_tensor(file);
  try {
    return parse_npy(contents.bytes);
  } catch (const Error& error) {
    fail(error.code(), "cannot read '{}': {}", file.string(), error.what());
  }
}

Tensor Tensor::to(Device device) const {
  if (device == device_) return *this;
  if (!on_host(device) && !on_host(device_)) return to(Device::cpu()).to(device);
  Tensor copy(dtype_, shape_, device);
  const Stream stream = Stream::borrow(on_host(device) ? device_ : device, nullptr);
  copy.copy_from(*this, stream);
  stream.synchronize();
  return copy;
}

void Tensor::copy_from(const Tensor& source, const Stream& stream) const {
  if (source.dtype_ != dtype_ || source.shape_ != shape_) {
    fail(ErrorCode::invalid_argument, "cannot copy a tensor of {}{} into one of {}{}", name_of(source.dtype_),
         extents_text(source.shape_), name_of(dtype_), extents_text(shape_));
  }
  for (const Device device : {source.device_, device_}) {
    if (on_host(device) || device == stream.device()) continue;
    fail(ErrorCode::invalid_argument, "a stream on {} cannot copy a tensor on {}", stream.device().name(),
         device.name());
  }
  if (bytes() == 0 || data() == source.data()) return;
  Executor& executor = executor_for(stream.device(), stream.handle());
  const auto entered = executor.enter();
  executor.copy(data(), source.data(), bytes(), stream.handle());
}

}  // namespace ingot
