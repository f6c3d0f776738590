#include "run/runtime.h"

#include "common/caller.h"
#include "run/engine.h"

namespace ingot::nv {
namespace {

class Runtime final : public Reports<IRuntime> {
 public:
  ICudaEngine* deserializeCudaEngine(const void* blob, std::size_t size, void* /*pluginFactory*/) noexcept override {
    return guarded("deserializeCudaEngine",
                   [&] { return load({static_cast<const std::byte*>(blob), blob ? size : 0}); });
  }

  ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept override { return load_stream(reader); }
  ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) noexcept override { return load_stream(reader, nullptr); }
  IRuntime* loadRuntime(const char* /*path*/) noexcept override { return guarded("loadRuntime", make_runtime); }

  void setGpuAllocator(IGpuAllocator* allocator) noexcept override { allocator_ = allocator; }
  void setDLACore(int core) noexcept override {
    if (core >= 0) report(Level::kWARNING, "setDLACore has no effect: Ingot runs on GPUs and CPUs only");
  }
  void setEngineHostCodeAllowed(bool allowed) noexcept override { trusts_plans_ = allowed; }
  bool getEngineHostCodeAllowed() const noexcept override { return trusts_plans_; }

 private:
  ICudaEngine* load_stream(auto& reader, auto... stream) const {
    return guarded("deserializeCudaEngine", [&] {
      constexpr std::int64_t kChunk = 1 << 20;
      std::vector<std::byte> bytes;
      for (std::int64_t size = 0, read = 1; read > 0; size += read) {
        bytes.resize(size + kChunk);
        read = std::clamp<std::int64_t>(reader.read(bytes.data() + size, kChunk, stream...), 0, kChunk);
        bytes.resize(size + read);
      }
      return load(bytes);
    });
  }

  ICudaEngine* load(std::span<const std::byte> bytes) const {
    // Left to itself, Ingot says why a GPU's engine does not load where there is none.
    const Device device = callers_device();
    return new CudaEngine(Engine::load(bytes, {.device = device == Device::cpu() ? std::nullopt : std::optional(device),
                                               .trust_plans = trusts_plans_,
                                               .allocator = callers_allocator(allocator_, device)}));
  }

  bool trusts_plans_ = false;
  IGpuAllocator* allocator_ = nullptr;
};

}  // namespace

IRuntime* make_runtime() { return new Runtime; }

}  // namespace ingot::nv
