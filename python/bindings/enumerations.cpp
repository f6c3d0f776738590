// Each enumerator's name is read from the compiler, so that the headers' lists are the only ones.
#include <source_location>
#include <string_view>

#include "binding.h"

namespace ingot::python {
namespace {

/// The function's own name holds the enumerator, or else a cast of its number.
template <auto kValue>
const char* mention() {
  return std::source_location::current().function_name();
}

/// Without its k. Empty for a number that has no name.
std::string enumerator_in(std::string_view mentioned) {
  const std::size_t start = mentioned.rfind("::k");
  if (start == std::string_view::npos) return {};
  mentioned.remove_prefix(start + 3);
  return std::string(mentioned.substr(0, mentioned.find_first_of("];>")));
}

// An IntEnum would make the first member false, and equal to that of every other enumeration.
void act_as_numbers(nb::handle type) {
  const auto number = [](nb::handle self) { return nb::cast<int>(self.attr("value")); };
  const auto define = [&](const char* name, auto function) {
    nb::cpp_function_def(function, nb::scope(type), nb::name(name), nb::is_method());
  };
  define("__int__", number);
  define("__index__", number);
  define("__lt__", [=](nb::handle a, nb::handle b) { return nb::int_(a) < nb::int_(b); });
  define("__le__", [=](nb::handle a, nb::handle b) { return nb::int_(a) <= nb::int_(b); });
  define("__gt__", [=](nb::handle a, nb::handle b) { return nb::int_(a) > nb::int_(b); });
  define("__ge__", [=](nb::handle a, nb::handle b) { return nb::int_(a) >= nb::int_(b); });
}

template <class Enum, int kCount = 16>
nb::enum_<Enum> enumeration(nb::module_& module, const char* name) {
  nb::enum_<Enum> type(module, name);
  const auto mentions = []<int... kValues>(std::integer_sequence<int, kValues...>) {
    return std::array{mention<static_cast<Enum>(kValues)>()...};
  }(std::make_integer_sequence<int, kCount>());
  for (int value = 0; value < kCount; ++value) {
    const std::string member = enumerator_in(mentions[value]);
    if (!member.empty()) type.value(member.c_str(), static_cast<Enum>(value));
  }
  act_as_numbers(type);
  return type;
}

template <class Enum>
nb::enum_<Enum> counted(nb::module_& module, const char* name) {
  return enumeration<Enum, EnumMax<Enum>()>(module, name);
}

}  // namespace

#define INGOT_ENUMERATION(Enum) enumeration<Enum>(module, #Enum)

void define_enumerations(nb::module_& module) {
  counted<DataType>(module, "DataType").def_prop_ro("itemsize", [](DataType type) {
    return python_value("item_size")(type);
  });
  counted<BuilderFlag>(module, "BuilderFlag").value("WEIGHTLESS", BuilderFlag::kWEIGHTLESS);
  counted<LayerType>(module, "LayerType");
  counted<UnaryOperation>(module, "UnaryOperation");
  enumeration<ErrorCode>(module, "ErrorCodeTRT");
  enumeration<nvonnxparser::ErrorCode>(module, "ErrorCode");
  enumeration<nvonnxparser::OnnxParserFlag>(module, "OnnxParserFlag");
  enumeration<ILogger::Severity>(module, "Severity");
  using enum NetworkDefinitionCreationFlag;
  enumeration<NetworkDefinitionCreationFlag, 1>(module, "NetworkDefinitionCreationFlag")
      .value("STRONGLY_TYPED", kSTRONGLY_TYPED)
      .value("PREFER_JIT_PYTHON_PLUGINS", kPREFER_JIT_PYTHON_PLUGINS)
      .value("PREFER_AOT_PYTHON_PLUGINS", kPREFER_AOT_PYTHON_PLUGINS);
  INGOT_ENUMERATION(ActivationType);
  INGOT_ENUMERATION(AllocatorFlag);
  INGOT_ENUMERATION(AttentionNormalizationOp);
  INGOT_ENUMERATION(BoundingBoxFormat);
  INGOT_ENUMERATION(CalibrationAlgoType);
  INGOT_ENUMERATION(CumulativeOperation);
  INGOT_ENUMERATION(DeviceType);
  INGOT_ENUMERATION(DimensionOperation);
  INGOT_ENUMERATION(ElementWiseOperation);
  INGOT_ENUMERATION(EngineCapability);
  INGOT_ENUMERATION(EngineStat);
  INGOT_ENUMERATION(ExecutionContextAllocationStrategy);
  INGOT_ENUMERATION(FillOperation);
  INGOT_ENUMERATION(GatherMode);
  INGOT_ENUMERATION(HardwareCompatibilityLevel);
  INGOT_ENUMERATION(InterpolationMode);
  INGOT_ENUMERATION(KVCacheMode);
  INGOT_ENUMERATION(LayerInformationFormat);
  INGOT_ENUMERATION(LoopOutput);
  INGOT_ENUMERATION(MatrixOperation);
  INGOT_ENUMERATION(MemoryPoolType);
  INGOT_ENUMERATION(PaddingMode);
  INGOT_ENUMERATION(PluginCapabilityType);
  INGOT_ENUMERATION(PluginFieldType);
  INGOT_ENUMERATION(PoolingType);
  INGOT_ENUMERATION(PreviewFeature);
  INGOT_ENUMERATION(ProfilingVerbosity);
  INGOT_ENUMERATION(QuantizationFlag);
  INGOT_ENUMERATION(ReduceOperation);
  INGOT_ENUMERATION(ResizeCoordinateTransformation);
  INGOT_ENUMERATION(ResizeRoundMode);
  INGOT_ENUMERATION(ResizeSelector);
  INGOT_ENUMERATION(MoEActType);
  INGOT_ENUMERATION(CollectiveOperation);
  INGOT_ENUMERATION(APILanguage);
  INGOT_ENUMERATION(RuntimePlatform);
  INGOT_ENUMERATION(SampleMode);
  INGOT_ENUMERATION(ScaleMode);
  INGOT_ENUMERATION(ScatterMode);
  INGOT_ENUMERATION(SeekPosition);
  INGOT_ENUMERATION(SerializationFlag);
  INGOT_ENUMERATION(TacticSource);
  INGOT_ENUMERATION(TempfileControlFlag);
  INGOT_ENUMERATION(TensorFormat);
  INGOT_ENUMERATION(TensorIOMode);
  INGOT_ENUMERATION(TensorLocation);
  INGOT_ENUMERATION(TensorRTPhase);
  INGOT_ENUMERATION(TilingOptimizationLevel);
  INGOT_ENUMERATION(TopKOperation);
  INGOT_ENUMERATION(TripLimit);
  INGOT_ENUMERATION(WeightsRole);
}

}  // namespace ingot::python
