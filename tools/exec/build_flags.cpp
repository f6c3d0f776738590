// The flags that only a build uses, and the grammars of their values.
#include <algorithm>
#include <cmath>

#include "io_types.h"

namespace ingot_tools::exec {
namespace {

Action range(Options& options, NamedValues RangeFlags::* member) {
  return [=, &options](std::string_view value) { (options.profiles[options.current_profile].*member).add(value); };
}

Action formats(IoFormats& target) {
  return [&](std::string_view value) { target.types = parse_formats(value); };
}

/// Undoes what earlier patterns in the list say of the nodes that this one matches. False if there are none.
bool take_back(std::vector<std::string>& patterns, const std::string& pattern) {
  if (!patterns.empty()) patterns.push_back('!' + pattern);
  return !patterns.empty();
}

void add_precisions(Options& options, std::string_view value) {
  for (const std::string& item : split(value, ',')) {
    const std::size_t colon = item.rfind(':');
    if (colon == std::string::npos) fail("\"{0}\" has no precision; write {0}:fp32", item);
    std::string name = item.substr(0, colon);
    if (name.size() > 1 && name.starts_with('\'') && name.ends_with('\'')) name = name.substr(1, name.size() - 2);
    const std::vector<std::string> types = split(lower_case(item.substr(colon + 1)), '+');
    if (std::ranges::count(types, "fp32") > 0) {
      options.fp32_nodes.push_back(name);
    } else if (types[0] == "fp16" || types[0] == "bf16") {
      take_back(options.fp32_nodes, name);
      options.float_nodes.push_back(name);
    } else if (types[0] == "int8" || types[0] == "fp8") {
      const bool had_fp32 = take_back(options.fp32_nodes, name), had_floats = take_back(options.float_nodes, name);
      if (had_fp32 || had_floats) continue;
      warn("\"{}\" has no effect: --{} already applies wherever it is safe", item, types[0]);
    } else if (types[0] == "int32" || types[0] == "int64") {
      warn("\"{}\" has no effect: integers keep the model's types", item);
    } else {
      fail("\"{}\" is not a precision that a node can be given; use fp32 or fp16", types[0]);
    }
  }
}

void check_constraints(std::string_view value) {
  parse_choice<bool>(value, {{"none", true}, {"prefer", true}, {"obey", true}});
}

Action sparsity(ingot::Sparsity& target) {
  using enum ingot::Sparsity;
  return choice(target, {{"disable", disable}, {"enable", enable}, {"force", force}});
}

/// In MiB, unless it ends in B, K, M or G.
std::size_t parse_bytes(std::string_view text) {
  std::string digits = lower_case(text);
  if (digits.ends_with("ib")) digits.resize(digits.size() - 2);
  const std::size_t unit = digits.empty() ? std::string::npos : std::string_view("bkmg").find(digits.back());
  if (unit != std::string::npos) digits.pop_back();
  const double bytes =
      std::ldexp(parse_number(digits, 0.0), unit == std::string::npos ? 20 : 10 * static_cast<int>(unit));
  return static_cast<std::size_t>(std::min(bytes, 0x1p62));
}

void set_workspace(Options& options, std::string_view value) { options.workspace_limit = parse_bytes(value); }

void set_pools(Options& options, std::string_view value) {
  constexpr std::string_view kNoDla = "Ingot does not use a DLA";
  for (const std::string& item : split(value, ',')) {
    const std::vector<std::string> parts = split(item, ':');
    if (parts.size() != 2) fail("\"{}\" is not a pool and its size, such as workspace:4096", item);
    const auto unused = parse_choice<std::string_view>(
        parts[0], {{"workspace", ""},
                   {"tacticSharedMem", "kernels use as much shared memory as the GPU has"},
                   {"dlaSRAM", kNoDla},
                   {"dlaLocalDRAM", kNoDla},
                   {"dlaGlobalDRAM", kNoDla}});
    const std::size_t bytes = parse_bytes(parts[1]);
    if (unused.empty()) {
      options.workspace_limit = bytes;
    } else {
      warn("--memPoolSize={} has no effect: {}", item, unused);
    }
  }
}

void set_sources(Options& options, std::string_view value) {
  for (const std::string& item : split(value, ',')) {
    if (!item.starts_with('+') && !item.starts_with('-')) fail("\"{0}\" needs a sign: +{0} or -{0}", item);
    const auto member = parse_choice<bool Options::*>(item.substr(1), {{"CUBLAS", &Options::cublas},
                                                                       {"CUBLAS_LT", &Options::cublas},
                                                                       {"CUDNN", &Options::cudnn},
                                                                       {"EDGE_MASK_CONVOLUTIONS", nullptr},
                                                                       {"JIT_CONVOLUTIONS", nullptr}});
    if (member != nullptr) {
      options.*member = item.starts_with('+');
    } else {
      warn("--tacticSources={} has no effect: Ingot's own kernels always compete", item);
    }
  }
}

}  // namespace

FlagGroup build_flags(Options& o) {
  return {
      "Building",
      {
          {"fp16", "", "Use FP16 where that is safe; inputs and outputs keep their types", set(o.fp16)},
          {"bf16", "", "Use BF16 likewise, unless --fp16 is also given", set(o.bf16)},
          {"noTF32", "", "Keep FP32 products at full precision on a GPU", set(o.no_tf32)},
          {"sparsity", "MODE", "enable: skip the zeros of 2:4 sparse weights; force: prune to 2:4 first; or disable",
           sparsity(o.sparsity)},
          {"stronglyTyped", "", "Use the model's own types, whatever other flags say", set(o.strongly_typed)},
          {"layerPrecisions", "NODE:fp32,...",
           "Keep these ONNX nodes in FP32, or with fp16 out of 8 bits; * is any text, and the last match wins",
           call(add_precisions, o)},
          {"layerOutputTypes", "NODE:fp32,...", "The same as --layerPrecisions", call(add_precisions, o)},
          {"precisionConstraints", "MODE", "Always obey: --layerPrecisions is binding", check_constraints},
          {"inputIOFormats", "TYPE:chw,...", "The types of the inputs", formats(o.input_formats)},
          {"outputIOFormats", "TYPE:chw,...", "The types of the outputs", formats(o.output_formats)},
          {"minShapes", "SHAPES", "The smallest shapes that the engine takes", range(o, &RangeFlags::min)},
          {"optShapes", "SHAPES", "The shapes that it is tuned for", range(o, &RangeFlags::opt)},
          {"maxShapes", "SHAPES", "The largest shapes that it takes", range(o, &RangeFlags::max)},
          {"profile", "N", "The shape flags after this one describe profile N", number(o.current_profile, 0)},
          {"builderOptimizationLevel", "0..5", "How much to tune; 0 times nothing (default 3)", number(o.effort, 0, 5)},
          {"timingCacheFile", "FILE", "Reuse and save tuning results", text(o.timing_cache)},
          {"memPoolSize", "workspace:SIZE", "Avoid kernels that need more; in MiB, or with B, K, M or G",
           call(set_pools, o)},
          {"workspace", "SIZE", "The same as --memPoolSize=workspace:SIZE", call(set_workspace, o)},
          {"tacticSources", "-LIBRARY,...", "Leave out CUBLAS or CUDNN", call(set_sources, o)},
          {"stripWeights", "", "Save no weights; load with --refit and --onnx", set(o.strip_weights)},
          {"weightless", "", "The same as --stripWeights", set(o.strip_weights)},
          {"stripAllWeights", "", "The same as --stripWeights", set(o.strip_weights)},
      },
      &o.build_arguments};
}

}  // namespace ingot_tools::exec
