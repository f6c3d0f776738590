// The plugin's entry points, its factory, and each session's provider.
#include "claims.h"
#include "fused_node.h"
#include "memory.h"

namespace ingot::provider {
namespace {

class Provider : public OrtEp {
 public:
  Provider(Options options, const OrtLogger* logger)
      : OrtEp{ORT_API_VERSION}, options_(std::move(options)), logger_(logger) {
    GetName = [](const OrtEp* /*self*/) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->claim_nodes(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, std::size_t count,
                 OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
      return status_of([&] {
        std::vector<std::unique_ptr<FusedNode>> fused;
        for (std::size_t i = 0; i < count; ++i) {
          fused.push_back(std::make_unique<FusedNode>(Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i]),
                                                      static_cast<Provider*>(self)->options_));
        }
        std::ranges::transform(fused, results, &std::unique_ptr<FusedNode>::release);
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** nodes, std::size_t count) noexcept {
      for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
    };
  }

 private:
  void claim_nodes(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    const auto explain = [&](const std::string& why) {
      if (explained_.insert(why).second) ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_INFO, why.c_str());
    };
    const OrtNodeFusionOptions fusion{ORT_API_VERSION, /*drop_constant_initializers=*/true};
    for (const Nodes& group : claim(graph, options_, explain)) {
      const std::vector<const OrtNode*> nodes(group.begin(), group.end());
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &fusion));
    }
  }

  Options options_;
  Ort::Logger logger_;
  std::set<std::string> explained_;
};

/// It offers each GPU, or else the CPU, as Device::best() would choose.
class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    GetName = [](const OrtEpFactory* /*self*/) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "Ingot"; };
    GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return 0U; };
    GetVersion = [](const OrtEpFactory* self) noexcept { return static_cast<const Factory*>(self)->version_.c_str(); };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, std::size_t count,
                             OrtEpDevice** offered, std::size_t room, std::size_t* offered_count) noexcept {
      return status_of(
          [&] { *offered_count = static_cast<Factory*>(self)->offer({hardware, count}, {offered, room}); });
    };
    CreateEp = [](OrtEpFactory* /*self*/, const OrtHardwareDevice* const* /*hardware*/,
                  const OrtKeyValuePairs* const* metadata, std::size_t count, const OrtSessionOptions* session,
                  const OrtLogger* logger, OrtEp** provider) noexcept {
      return status_of([&] {
        if (count != 1) fail("a session runs on one of the provider's devices, but was given {}", count);
        const Device device = Device::parse(Ort::ConstKeyValuePairs(metadata[0]).GetValue("device"));
        *provider = new Provider(Options(*session, device), logger);
      });
    };
    ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory* /*self*/, const OrtMemoryInfo* memory, const OrtKeyValuePairs* /*options*/,
                         OrtAllocator** allocator) noexcept {
      return status_of([&] { *allocator = new GpuAllocator(Ort::ConstMemoryInfo(memory).GetDeviceId()); });
    };
    ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* allocator) noexcept {
      delete static_cast<GpuAllocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      return status_of(
          [&] { *transfer = static_cast<Factory*>(self)->memories_.empty() ? nullptr : new_gpu_transfer(); });
    };
    IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
  }

 private:
  static std::vector<Device> devices() {
    std::vector<Device> all{Device::best()};
    for (int ordinal = 0; all[0] != Device::cpu() && ordinal < Device::gpu_count(); ++ordinal) {
      if (ordinal != all[0].ordinal) all.push_back(Device::cuda(ordinal));
    }
    return all;
  }

  // ONNX Runtime does not find the GPUs of every machine, nor number them as CUDA does. So all hang on its CPU.
  std::size_t offer(std::span<const OrtHardwareDevice* const> hardware, std::span<OrtEpDevice*> offered) {
    const auto is_cpu = [](auto* each) { return Ort::ConstHardwareDevice(each).Type() == OrtHardwareDeviceType_CPU; };
    const auto cpu = std::ranges::find_if(hardware, is_cpu);
    std::size_t count = 0;
    for (const Device device : devices()) {
      if (cpu == hardware.end() || count == offered.size()) break;
      const std::string ordinal = std::to_string(device.ordinal);
      const Ort::KeyValuePairs metadata({{"device", device.name()}, {"cuda_device_id", ordinal}}),
          options({{"device_id", ordinal}});
      Ort::ConstHardwareDevice host(*cpu);
      Ort::EpDevice made(*this, host, metadata.GetConst(), options.GetConst());
      if (device != Device::cpu())
        Ort::ThrowOnError(
            Ort::GetEpApi().EpDevice_AddAllocatorInfo(made, memories_.emplace_back(gpu_memory_info(device.ordinal))));
      offered[count++] = made.release();
    }
    return count;
  }

  std::string version_{version()};
  std::vector<Ort::MemoryInfo> memories_;
};

}  // namespace
}  // namespace ingot::provider

extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                            const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                                            std::size_t room, std::size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Ingot's provider needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return ingot::provider::status_of([&] {
    *count = std::min<std::size_t>(room, 1);
    if (room > 0) factories[0] = new ingot::provider::Factory;
  });
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<ingot::provider::Factory*>(factory);
  return nullptr;
}
}
