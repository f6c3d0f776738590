#include "calibrate/ranges.h"

#include "base/fail.h"
#include "base/logging.h"
#include "base/platform/platform.h"
#include "base/system.h"
#include "calibrate/layers.h"
#include "calibrate/measure.h"
#include "calibrate/quantised_graph.h"
#include "calibrate/smooth.h"
#include "ir/node_names.h"
#include "ir/origins.h"
#include "passes/quantise/packed_layers.h"
#include "passes/quantise/quantised_layers.h"
#include "plan/text.h"

namespace ingot {
namespace {

Ranges placeholder_ranges(const Imported& imported, std::span<const NamedLayer> layers) {
  constexpr double kTypicalRange = 4;
  Ranges ranges;
  for (const NamedLayer& layer : layers) ranges[layer.tensors[0]] = kTypicalRange;
  for (const Port& output : imported.graph.outputs) ranges[output.name] = kTypicalRange;
  for (const Port& input : imported.graph.inputs) {
    if (imported.coded_ports.contains(input.name)) ranges[input.name] = kStepsInRange;
  }
  return ranges;
}

/// Models share names such as "input" by chance, so most of the names on each side must be on the other.
bool is_foreign(const Ranges& ranges, const Imported& imported, std::span<const NamedLayer> layers) {
  int known = 0, unknown = 0;
  for (const auto& [name, range] : ranges) {
    const bool is_made_up = name.starts_with('(') || name.find("ONNXTRT_") != std::string::npos;
    if (!is_made_up) ++(imported.tensors.contains(name) ? known : unknown);
  }
  const auto covered =
      std::ranges::count_if(layers, [&](const NamedLayer& each) { return each.range_in(ranges).has_value(); });
  return unknown > known || 2 * covered < std::ssize(layers);
}

Ranges read_cache(const std::filesystem::path& file, const Imported& imported, std::span<const NamedLayer> layers) {
  const SharedBytes contents = read_file(file);
  Ranges ranges;
  try {
    ranges = parse_calibration_cache({reinterpret_cast<const char*>(contents.bytes.data()), contents.bytes.size()});
  } catch (const Error& error) {
    fail(error.code(), "cannot read '{}': {}", file.string(), error.what());
  }
  if (is_foreign(ranges, imported, layers)) {
    fail(ErrorCode::invalid_argument,
         "the calibration cache '{}' was made for another model: its tensors and this model's have mostly different "
         "names. Calibrate this one into a new file (ingotexec --calibData=DIR --calib=NEW)",
         file.string());
  }
  log(Severity::info, "Read {} ranges from '{}'.", ranges.size(), file.string());
  return ranges;
}

/// Copies `file` to the first of FILE.1, FILE.2 and so on that is free.
std::filesystem::path keep_copy_of(const std::filesystem::path& file) {
  std::error_code error;
  for (int number = 1;; ++number) {
    std::filesystem::path copy = fmt::format("{}.{}", file.string(), number);
    if (std::filesystem::exists(std::filesystem::symlink_status(copy, error))) continue;
    if (std::filesystem::copy_file(file, copy, error)) return copy;
    fail(ErrorCode::io, "cannot keep the earlier '{}' as '{}': {}", file.string(), copy.string(), error.message());
  }
}

/// An earlier cache may be all that is left of its samples, so it is kept.
void write_cache(const std::filesystem::path& file, const Ranges& ranges, Calibration method) {
  const std::string text = calibration_cache_text(ranges, method);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  if (std::error_code missing; std::filesystem::is_regular_file(file, missing)) {
    if (std::ranges::equal(read_file(file).bytes, bytes)) return;
    const std::filesystem::path kept = keep_copy_of(file);
    log(Severity::warning, "The samples give other ranges than '{}' held. That cache is now '{}'.", file.string(),
        kept.string());
  }
  write_atomically(file, std::array{bytes});
  log(Severity::info, "Wrote {} ranges to '{}'.", ranges.size(), file.string());
}

Ranges calibrated_ranges(const Imported& imported, std::span<const NamedLayer> layers, Workshop& workshop) {
  const Quantisation& quantisation = workshop.options.quantisation.value();
  const std::filesystem::path& cache = quantisation.cache;
  if (!quantisation.samples) return cache.empty() ? Ranges{} : read_cache(cache, imported, layers);
  Ranges ranges = measure_ranges(imported, layers, workshop);
  if (!cache.empty()) write_cache(cache, ranges, quantisation.method);
  return ranges;
}

/// A tensor may have several names, and what is given for one holds for all.
void override_ranges(Ranges& ranges, const Ranges& given, std::span<const NamedLayer> layers) {
  for (const NamedLayer& layer : layers) {
    if (!layer.range_in(given)) continue;
    for (const std::string& tensor : layer.tensors) ranges.erase(tensor);
    ranges.erase(other_channels_name(layer.tensors[0]));  // Smoothing would give most channels less than was asked for.
  }
  for (const auto& [name, range] : given) ranges[name] = range;
}

void check_cache_path(const Quantisation& quantisation) {
  const std::filesystem::path& cache = quantisation.cache;
  std::error_code missing;
  if (cache.empty() || std::filesystem::exists(cache, missing)) return;
  if (!quantisation.samples) {
    fail(ErrorCode::io,
         "the calibration cache '{}' does not exist. To write it, give samples (ingotexec --calibData=DIR)",
         cache.string());
  }
  if (platform::check_access(std::filesystem::absolute(cache).parent_path(), platform::Access::write))
    fail(ErrorCode::io, "cannot write '{}': its folder is missing or read-only", cache.string());
}

}  // namespace

void check_quantisation(const Quantisation& quantisation) {
  constexpr auto kWrong = ErrorCode::invalid_argument;
  const auto& [dtype, ranges, samples, cache, method, percentile, max_error, float_nodes, placeholder_scales] =
      quantisation;
  if (dtype != DType::i8 && dtype != DType::f8e4m3 && dtype != DType::i4)
    fail(kWrong, "cannot quantise to {}: use i8, f8e4m3 or i4", name_of(dtype));
  if (dtype == DType::i4 && !(ranges.empty() && cache.empty()))
    fail(kWrong, "4 bits are for weights alone, which need no ranges or calibration cache: leave those out");
  if (!(percentile > 0 && percentile <= 100))
    fail(kWrong, "the percentile is {}, but must be above 0 and at most 100", percentile);
  if (max_error && !(*max_error > 0)) fail(kWrong, "the largest error is {}, but must be above 0", *max_error);
  if (max_error && !samples) fail(kWrong, "the largest error is measured on samples, but none are given");
  for (const auto& [name, range] : ranges) {
    if (!(range >= 0 && std::isfinite(static_cast<float>(range))))
      fail(kWrong, "the range of '{}' is {}, but must be a finite magnitude", name, range);
  }
  check_cache_path(quantisation);
}

Quantising choose_ranges(const Imported& imported, std::span<const std::string> fp32_nodes, Workshop& workshop) {
  const BuildOptions& options = workshop.options;
  const Quantisation& quantisation = options.quantisation.value();
  const Graph& graph = imported.graph;
  const std::vector<NamedLayer> layers = named_layers(imported);
  if (layers.empty()) {
    log(Severity::warning, "Nothing is quantised: the model has no product or convolution that would gain from it.");
    if (imported.coded_ports.empty() && quantisation.cache.empty()) return {};
  }

  const std::vector<std::string> float_nodes = matching_nodes(graph, quantisation.float_nodes);
  QuantisationInfo info;
  const auto add = [&](const NamedLayer& layer, bool can_quantise) {
    const Node& node = graph.nodes[layer.node];
    const bool is_fp32 = stands_for_any(node, fp32_nodes), is_excluded = is_fp32 || stands_for_any(node, float_nodes);
    const DType floats = float_type(graph, layer, is_fp32 ? Precision::as_model : options.precision);
    info.layers.push_back({layer.name, can_quantise && !is_excluded ? quantisation.dtype : floats});
    return is_excluded;
  };
  if (quantisation.dtype == DType::i4) {
    for (const NamedLayer& layer : layers) add(layer, passes::can_pack_weights(graph, graph.nodes[layer.node]));
    return {quantisation.dtype, std::move(info), quantisation.max_error};
  }

  const bool is_uncalibrated = quantisation.ranges.empty() && !quantisation.samples && quantisation.cache.empty();
  const bool stays_in_floats = is_uncalibrated && !quantisation.placeholder_scales;
  info.has_placeholders = is_uncalibrated && quantisation.placeholder_scales;
  info.ranges =
      info.has_placeholders ? placeholder_ranges(imported, layers) : calibrated_ranges(imported, layers, workshop);
  override_ranges(info.ranges, quantisation.ranges, layers);
  if (!layers.empty() && !is_uncalibrated &&
      std::ranges::none_of(layers, [&](const NamedLayer& each) { return each.range_in(info.ranges).has_value(); })) {
    fail(ErrorCode::invalid_argument, "no layer's input, such as '{}', has a range: the ranges are for another model",
         layers[0].tensors[0]);
  }

  std::vector<std::string> rangeless;
  for (const NamedLayer& layer : layers) {
    const bool has_range = layer.range_in(info.ranges).has_value();
    if (!add(layer, has_range) && !has_range) rangeless.push_back(layer.tensors[0]);
  }
  settle_types(imported, quantisation.dtype, info);
  std::set<ValueId> coded;
  for (const Port& input : graph.inputs) {
    if (is_quantised(graph.type(input.value).dtype) || imported.coded_ports.contains(input.name))
      coded.insert(input.value);
  }
  // A budget has no way to rank these, and they gain little.
  for (const int id : layers_of_8_bit_images(graph, coded)) {
    const Node& node = graph.nodes[id];
    add({id, node.origins.at(0), node.inputs[0]},
        quantisation.dtype == DType::i8 && !quantisation.max_error && !stays_in_floats);
  }
  if (stays_in_floats) {
    log(Severity::warning,
        "Every layer stays in floats, because 8 bits need ranges. Calibrate with samples or a cache (ingotexec "
        "--calibData=DIR or --calib=FILE). For an engine that is only timed, ask for placeholder scales "
        "(--placeholderScales).");
  } else if (!rangeless.empty()) {
    log(Severity::warning, "There is no range for {}, so the layers that read them stay in floats.",
        summary(rangeless));
  }
  return {quantisation.dtype, std::move(info), quantisation.max_error};
}

}  // namespace ingot
