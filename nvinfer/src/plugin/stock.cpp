#include "plugin/stock.h"

#include <array>

namespace ingot::nv {
namespace {

// Its address tells these plugins from a user's with the same name.
constexpr char kEfficientNms[] = "EfficientNMS_TRT";

struct Carrier final : IPluginV2 {
  const char* getPluginType() const override { return kEfficientNms; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  void setPluginNamespace(const char* /*space*/) override {}
  int getNbOutputs() const override { return 4; }
  IPluginV2* clone() const override { return new Carrier(*this); }
  void destroy() override { delete this; }

  // It is never asked to run, and says that it cannot.
  bool supportsFormat(DataType, PluginFormat) const override { return false; }
  Dims getOutputDimensions(int, const Dims*, int) override { return {-1, {}}; }
  void configureWithFormat(const Dims*, int, const Dims*, int, DataType, PluginFormat, int) override {}
  int initialize() override { return 1; }
  void terminate() override {}
  std::size_t getWorkspaceSize(int) const override { return 0; }
  int enqueue(int, const void* const*, void* const*, void*, cudaStream_t) override { return 1; }
  std::size_t getSerializationSize() const override { return 0; }
  void serialize(void*) const override {}

  StockFields fields;
};

class CarrierCreator final : public IPluginCreator {
 public:
  const char* getPluginName() const override { return kEfficientNms; }
  const char* getPluginVersion() const override { return "1"; }
  const char* getPluginNamespace() const override { return ""; }
  void setPluginNamespace(const char* /*space*/) override {}
  const PluginFieldCollection* getFieldNames() override { return &names_; }
  IPluginV2* deserializePlugin(const char*, const void*, std::size_t) override { return nullptr; }

  IPluginV2* createPlugin(const char* /*name*/, const PluginFieldCollection* given) override {
    return guarded("createPlugin", [&] {
      Carrier plugin;
      for (const PluginField& field : std::span(given->fields, given->nbFields)) {
        auto& value = plugin.fields[text_of(field.name)];
        if (field.type == PluginFieldType::kFLOAT32)
          value = *static_cast<const float*>(field.data);
        else if (field.type == PluginFieldType::kINT32)
          value = std::int64_t{*static_cast<const int*>(field.data)};
        else
          fail("the field '{}' must be kFLOAT32 or kINT32", field.name);
      }
      return plugin.clone();
    });
  }

 private:
  static PluginField real(const char* name) { return {name, nullptr, PluginFieldType::kFLOAT32, 1}; }
  static PluginField whole(const char* name) { return {name, nullptr, PluginFieldType::kINT32, 1}; }

  std::array<PluginField, 7> fields_{real("score_threshold"),   real("iou_threshold"),     whole("max_output_boxes"),
                                     whole("background_class"), whole("score_activation"), whole("class_agnostic"),
                                     whole("box_coding")};
  PluginFieldCollection names_{static_cast<int>(fields_.size()), fields_.data()};
};

}  // namespace

IPluginCreator& efficient_nms_creator() {
  static CarrierCreator& creator = *new CarrierCreator;
  return creator;
}

const StockFields* stock_fields(const IPluginV2& plugin) {
  return plugin.getPluginType() == std::data(kEfficientNms) ? &static_cast<const Carrier&>(plugin).fields : nullptr;
}

}  // namespace ingot::nv
