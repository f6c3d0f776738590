#include "build/quantisation.h"

#include <algorithm>
#include <cmath>

#include "common/caller.h"

namespace ingot::nv {
namespace {

/// The model that is built knows a tensor by its key, and an input or output also by its name.
void set_range(Ranges& ranges, const NetworkTensor& tensor, double range) {
  ranges[tensor.key] = range;
  if (tensor.isNetworkInput() || tensor.isNetworkOutput()) ranges[tensor.port()] = range;
}

Ranges ranges_in_cache(const Graph& graph, IInt8Calibrator& calibrator) {
  std::size_t length = 0;
  const void* text = calibrator.readCalibrationCache(length);
  if (text == nullptr || length == 0) return {};
  const Ranges cached = parse_calibration_cache({static_cast<const char*>(text), length});
  Ranges ranges = cached;
  // TensorRT calls a result that has no name "(Unnamed Layer* 4) [Convolution]_output".
  for (std::size_t i = 0; i < graph.layers.size(); ++i) {
    const Layer& layer = *graph.layers[i];
    const std::string start = fmt::format("(Unnamed Layer* {}) ", i);
    const auto found = cached.lower_bound(start);
    if (!layer.node && found != cached.end() && found->first.starts_with(start))
      set_range(ranges, *layer.outputs.at(0), found->second);
  }
  for (const NetworkTensor& tensor : graph.tensors) {
    if (cached.contains(tensor.name)) set_range(ranges, tensor, cached.at(tensor.name));
  }
  return ranges;
}

TensorInfo batch_of(const NetworkTensor& input, const Config& config, const std::map<std::string, DType>& io_types) {
  TensorInfo batch{input.name, input.info().dtype, input.info().shape};
  const auto changed = io_types.find(input.port());
  if (changed != io_types.end() && changed->second != DType::i8) batch.dtype = changed->second;
  if (input.graph.has_implicit_batch) batch.shape[0] = config.calibrator->getBatchSize();
  if (std::ranges::count(batch.shape, -1) == 0) return batch;
  const auto profile =
      config.calibration_profile || config.profiles.empty() ? config.calibration_profile : config.profiles[0];
  if (!profile || !profile->ranges.contains(input.name))
    fail("the calibrator's batches of '{}' have no known shape. Call setCalibrationProfile", input.name);
  batch.shape = profile->ranges.at(input.name).opt;
  return batch;
}

void draw_batches(const Graph& graph, const Config& config, const std::map<std::string, DType>& io_types,
                  const std::function<void(const Tensors&)>& use) {
  std::vector<TensorInfo> inputs;
  std::vector<const char*> names;
  for (const NetworkTensor* input : graph.inputs) {
    inputs.push_back(batch_of(*input, config, io_types));
    names.push_back(input->name.c_str());
  }
  const Device device = callers_device();
  std::vector<void*> bindings(inputs.size());
  while (config.calibrator->getBatch(bindings.data(), names.data(), static_cast<int>(names.size()))) {
    Tensors batch;
    for (std::size_t i = 0; const auto& [name, dtype, shape] : inputs) {
      if (bindings[i] == nullptr) fail("the calibrator's getBatch gave no memory for '{}'", name);
      const NetworkTensor& input = *graph.inputs[i];
      batch[input.port()] = input.format().arranged(Tensor::borrow(bindings[i++], dtype, shape, device));
    }
    use(batch);
  }
}

void set_method(Quantisation& quantisation, IInt8Calibrator& calibrator) {
  const CalibrationAlgoType algorithm = calibrator.getAlgorithm();
  quantisation.method =
      algorithm == CalibrationAlgoType::kMINMAX_CALIBRATION ? Calibration::min_max : Calibration::entropy;
  if (algorithm != CalibrationAlgoType::kLEGACY_CALIBRATION) return;
  quantisation.method = Calibration::percentile;
  quantisation.percentile = 100 * static_cast<IInt8LegacyCalibrator&>(calibrator).getQuantile();
}

}  // namespace

std::optional<Quantisation> quantisation_of(const Graph& graph, const Config& config,
                                            const std::map<std::string, DType>& io_types) {
  const auto quantises = [](const auto& layer) {
    return layer->type == LayerType::kQUANTIZE || layer->type == LayerType::kDEQUANTIZE;
  };
  const bool is_fp8 = config.getFlag(BuilderFlag::kFP8);
  if ((!is_fp8 && !config.getFlag(BuilderFlag::kINT8)) || std::ranges::any_of(graph.layers, quantises)) return {};

  Quantisation quantisation{.dtype = is_fp8 ? DType::f8e4m3 : DType::i8};
  if (config.calibrator != nullptr) quantisation.ranges = ranges_in_cache(graph, *config.calibrator);
  if (config.calibrator != nullptr && quantisation.ranges.empty()) {
    set_method(quantisation, *config.calibrator);
    quantisation.samples = [&](const auto& use) { draw_batches(graph, config, io_types, use); };
  }
  for (const NetworkTensor& tensor : graph.tensors) {
    if (tensor.dynamicRangeIsSet())
      set_range(quantisation.ranges, tensor,
                std::max(std::abs(tensor.getDynamicRangeMin()), std::abs(tensor.getDynamicRangeMax())));
  }
  if (quantisation.samples || !quantisation.ranges.empty()) return quantisation;
  report(Level::kWARNING,
         "Every layer stays in floats, because 8 bits need scales. Call setInt8Calibrator or setDynamicRange, or give "
         "the network quantise layers");
  return {};
}

void write_calibration(const Graph& graph, IInt8Calibrator& calibrator, Calibration method, const Engine& engine) {
  Ranges ranges = engine.quantisation().ranges;
  if (ranges.empty()) return;
  for (const NetworkTensor& tensor : graph.tensors) {
    if (const auto entry = ranges.extract(tensor.key)) ranges[tensor.name] = entry.mapped();
  }
  const std::string text = calibration_cache_text(ranges, method);
  calibrator.writeCalibrationCache(text.data(), text.size());
}

}  // namespace ingot::nv
