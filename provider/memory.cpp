#include "memory.h"

#include <bit>

namespace ingot::provider {
namespace {

constexpr std::uint32_t kNvidia = 0x10DE;

/// Four sizes to each doubling, so that changing shapes keep few blocks.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 4, 256);
  return std::max((bytes + step - 1) / step * step, step);
}

/// None for another maker's device.
std::optional<Device> device_of(const OrtMemoryDevice* memory) {
  const OrtEpApi& api = Ort::GetEpApi();
  if (api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
      api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
    return Device::cpu();
  }
  if (api.MemoryDevice_GetVendorId(memory) != kNvidia) return std::nullopt;
  return Device::cuda(static_cast<int>(api.MemoryDevice_GetDeviceId(memory)));
}

Tensor bytes_of(const OrtValue* given) {
  const Ort::ConstValue value(given);
  return Tensor::borrow(const_cast<void*>(value.GetTensorRawData()), DType::u8,
                        {static_cast<std::int64_t>(value.GetTensorSizeInBytes())},
                        device_of(Ort::GetEpApi().Value_GetMemoryDevice(given)).value());
}

void copy_now(const Tensor& from, const Tensor& to) {
  const Stream stream = Stream::borrow(to.device() == Device::cpu() ? from.device() : to.device(), nullptr);
  const bool is_between_gpus = from.device() != Device::cpu() && from.device() != stream.device();
  const Tensor source = is_between_gpus ? from.to(Device::cpu()) : from;
  to.copy_from(source, stream);
  stream.synchronize();
}

}  // namespace

Tensor view_of(const OrtValue* value) {
  const Tensor bytes = bytes_of(value);
  const auto info = Ort::ConstValue(value).GetTensorTypeAndShapeInfo();
  return Tensor::borrow(bytes.data(), static_cast<DType>(info.GetElementType()), info.GetShape(), bytes.device());
}

Ort::MemoryInfo gpu_memory_info(int ordinal) {
  return {
      "Cuda", OrtMemoryInfoDeviceType_GPU, kNvidia, static_cast<std::uint32_t>(ordinal), OrtDeviceMemoryType_DEFAULT,
      0,      OrtDeviceAllocator};
}

GpuAllocator::GpuAllocator(int ordinal)
    : OrtAllocator{ORT_API_VERSION}, device_(Device::cuda(ordinal)), info_(gpu_memory_info(ordinal)) {
  Alloc = [](OrtAllocator* self, std::size_t bytes) { return static_cast<GpuAllocator*>(self)->allocate(bytes); };
  Free = [](OrtAllocator* self, void* memory) { static_cast<GpuAllocator*>(self)->release(memory); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* { return static_cast<const GpuAllocator*>(self)->info_; };
}

void* GpuAllocator::allocate(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::size_t size = block_size(bytes);
  // The latest first, so that runs see the same addresses, and can reuse their CUDA graph.
  if (const auto [first, end] = spare_.equal_range(size); first != end) {
    const Tensor block = spare_.extract(std::prev(end)).mapped();
    return (in_use_[block.data()] = block).data();
  }
  while (true) {
    try {
      const Tensor block(DType::u8, {static_cast<std::int64_t>(size)}, device_);
      return (in_use_[block.data()] = block).data();
    } catch (const Error&) {
      if (spare_.empty()) return nullptr;
      spare_.clear();
    }
  }
}

void GpuAllocator::release(void* memory) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = in_use_.extract(memory)) spare_.emplace(entry.mapped().bytes(), entry.mapped());
}

OrtDataTransferImpl* new_gpu_transfer() {
  return new OrtDataTransferImpl{
      .ort_version_supported = ORT_API_VERSION,
      .Release = [](OrtDataTransferImpl* self) noexcept { delete self; },
      .CanCopy =
          [](const OrtDataTransferImpl* /*self*/, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
            const auto source = device_of(from), target = device_of(to);
            return source && target && (source != Device::cpu() || target != Device::cpu());
          },
      .CopyTensors =
          [](OrtDataTransferImpl* /*self*/, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
             std::size_t count) noexcept {
            return status_of([&] {
              for (std::size_t i = 0; i < count; ++i) {
                const Tensor source = bytes_of(from[i]);
                // Another provider's stream may still be writing it.
                if (streams != nullptr && streams[i] != nullptr)
                  Stream::borrow(source.device(), Ort::GetApi().SyncStream_GetHandle(streams[i])).synchronize();
                copy_now(source, bytes_of(to[i]));
              }
            });
          }};
}

}  // namespace ingot::provider
