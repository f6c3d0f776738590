#include "run/inspector.h"

#include <nlohmann/json.hpp>

namespace ingot::nv {
namespace {

nlohmann::json layers_of(const Engine& engine, int profile = 0) {
  return nlohmann::json::parse(engine.layer_info(profile)).at("Layers");
}

class Inspector final : public Reports<IEngineInspector> {
 public:
  explicit Inspector(CudaEngine engine) : engine_(std::move(engine)) {}

  bool setExecutionContext(const IExecutionContext* context) noexcept override {
    profile_ = context != nullptr ? context->getOptimizationProfile() : 0;
    context_ = context;
    return true;
  }
  const IExecutionContext* getExecutionContext() const noexcept override { return context_; }

  const char* getLayerInformation(int index, LayerInformationFormat format) const noexcept override {
    return guarded("getLayerInformation", [&] {
      const nlohmann::json layers = layers_of(engine_.engine(), profile_);
      if (index < 0 || index >= std::ssize(layers))
        fail("there is no layer {}: the engine has {}", index, layers.size());
      text_ =
          format == LayerInformationFormat::kJSON ? layers[index].dump(1) : layers[index].at("Name").get<std::string>();
      return text_.c_str();
    });
  }

  const char* getEngineInformation(LayerInformationFormat format) const noexcept override {
    return guarded("getEngineInformation", [&] {
      const Engine engine = engine_.engine();
      text_ = format == LayerInformationFormat::kJSON ? engine.layer_info(profile_) : engine.explain(profile_);
      return text_.c_str();
    });
  }

 private:
  CudaEngine engine_;
  const IExecutionContext* context_ = nullptr;
  int profile_ = 0;
  mutable std::string text_;
};

}  // namespace

IEngineInspector* make_inspector(const CudaEngine& engine) { return new Inspector(engine); }

int count_layers(const Engine& engine) { return static_cast<int>(layers_of(engine).size()); }

}  // namespace ingot::nv
