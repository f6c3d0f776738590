#include "flags.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace ingotexec {
namespace {

constexpr int kMostStreams = 256, kMostThreads = 1024;

void append(NamedValues& values, std::string_view list) {
  std::ranges::move(split(list, ','), std::back_inserter(values.items));
}

Action set(bool Options::* member, bool value = true) {
  return [=](Options& options, std::string_view) { options.*member = value; };
}

Action path(Options::Path Options::* member) {
  return [=](Options& options, std::string_view value) { options.*member = value; };
}

template <class T>
Action number(T Options::* member, T least, T most = std::numeric_limits<T>::max()) {
  return [=](Options& options, std::string_view value) { options.*member = parse_number(value, least, most); };
}

Action named(NamedValues Options::* member) {
  return [=](Options& options, std::string_view value) { append(options.*member, value); };
}

Action range(NamedValues RangeFlags::* member) {
  return [=](Options& options, std::string_view value) {
    append(options.profiles[options.current_profile].*member, value);
  };
}

void set_device(Options& options, std::string_view value) { options.device = ingot::Device::parse(value); }

void set_percentiles(Options& options, std::string_view value) {
  options.percentiles.clear();
  for (const std::string& item : split(value, ',')) options.percentiles.push_back(parse_number(item, 0.0, 100.0));
}

void add_precisions(Options& options, std::string_view value) {
  for (const std::string& item : split(value, ',')) {
    const std::size_t colon = item.rfind(':');
    if (colon == std::string::npos) fail("\"{0}\" has no precision; write {0}:fp32", item);
    std::string name = item.substr(0, colon), type = item.substr(colon + 1);
    if (name.size() > 1 && name.starts_with('\'') && name.ends_with('\'')) name = name.substr(1, name.size() - 2);
    for (char& letter : type) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (type == "fp32") {
      options.fp32_nodes.push_back(name);
    } else if (type == "fp16" || type == "bf16") {
      warn("\"{}\" has no effect: --{} already applies wherever it is safe", item, type);
    } else {
      fail("\"{}\" is not a precision that a node can be given; use fp32", type);
    }
  }
}

void set_verify(Options& options, std::string_view value) {
  if (!value.empty() && value != "fix") fail("\"{}\" is not a mode; write --verify or --verify=fix", value);
  options.verify = value.empty() ? Verify::report : Verify::fix;
}

void always_on(Options&, std::string_view) {}

FlagGroup model_flags() {
  return {"Model and engine",
          {
              {"onnx", "FILE", "Build an engine from this ONNX model", path(&Options::onnx)},
              {"saveEngine", "FILE", "Write the engine to this file", path(&Options::save_engine)},
              {"loadEngine", "FILE", "Use a saved engine", path(&Options::load_engine)},
              {"device", "cpu|cuda|N", "Where to run (default: INGOT_DEVICE, else a GPU, else the CPU)", set_device},
              {"requireMatchingPlan", "", "Refuse an engine that was built for other hardware",
               set(&Options::require_matching_plan)},
              {"ignorePlans", "", "Do not run the compiled code stored in the engine", set(&Options::ignore_plans)},
              {"skipInference", "", "Stop once the engine is ready", set(&Options::skip_inference)},
              {"buildOnly", "", "The same as --skipInference", set(&Options::skip_inference)},
          }};
}

FlagGroup build_flags() {
  return {
      "Building",
      {
          {"fp16", "", "Use FP16 where that is safe; inputs and outputs keep their types", set(&Options::fp16)},
          {"bf16", "", "Use BF16 likewise, unless --fp16 is also given", set(&Options::bf16)},
          {"best", "", "The fastest precision, which is --fp16", set(&Options::fp16)},
          {"noTF32", "", "Keep FP32 products at full precision on a GPU", set(&Options::no_tf32)},
          {"layerPrecisions", "NODE:fp32,...", "Keep these ONNX nodes in FP32; * stands for any text", add_precisions},
          {"layerOutputTypes", "NODE:fp32,...", "The same as --layerPrecisions", add_precisions},
          {"minShapes", "SHAPES", "The smallest shapes that the engine takes", range(&RangeFlags::min)},
          {"optShapes", "SHAPES", "The shapes that it is tuned for", range(&RangeFlags::opt)},
          {"maxShapes", "SHAPES", "The largest shapes that it takes", range(&RangeFlags::max)},
          {"profile", "N", "The shape flags after this one describe profile N", number(&Options::current_profile, 0)},
          {"builderOptimizationLevel", "0..5", "How much to tune; 0 times nothing (default 3)",
           number(&Options::effort, 0, 5)},
          {"timingCacheFile", "FILE", "Reuse and save tuning results", path(&Options::timing_cache)},
      },
      true};
}

FlagGroup run_flags() {
  return {"Running",
          {
              {"shapes", "SHAPES", "Input shapes; without a range, also the only ones built", named(&Options::shapes)},
              {"loadInputs", "FILES", "Input values (default: random)", named(&Options::load_inputs)},
              {"useProfile", "N", "The profile to run (default 0)", number(&Options::use_profile, 0)},
              {"iterations", "N", "Time at least N runs (default 10)", number(&Options::iterations, 0)},
              {"duration", "SECONDS", "Time for at least this long; -1 is until Ctrl-C (default 3)",
               number(&Options::duration_seconds, -1.0)},
              {"warmUp", "MS", "Run for this long before timing (default 200)", number(&Options::warm_up_ms, 0.0)},
              {"infStreams", "N", "Run N contexts at once (default 1)", number(&Options::streams, 1, kMostStreams)},
              {"streams", "N", "The same as --infStreams", number(&Options::streams, 1, kMostStreams)},
              {"cpuThreads", "N", "CPU threads for each context (default: share all cores)",
               number(&Options::cpu_threads, 0, kMostThreads)},
              {"noDataTransfers", "", "Leave out the copies to and from the GPU", set(&Options::no_data_transfers)},
              {"includeDataTransfers", "", "Time those copies (the default)", set(&Options::no_data_transfers, false)},
              {"useCudaGraph", "", "Always on: a plan runs as a CUDA graph", always_on},
              {"threads", "", "Always on: each context has its own host thread", always_on},
          }};
}

FlagGroup check_flags() {
  return {"Checking",
          {
              {"verify", "[fix]", "Compare with the unoptimised FP32 model; fix rebuilds until they agree", set_verify},
              {"identicalRuns", "N", "Fail unless N further runs give the very same bits",
               number(&Options::identical_runs, 1)},
              {"loadRefOutputs", "FILES", "Fail unless each |output - reference| <= atol + rtol * |reference|",
               named(&Options::load_ref_outputs)},
              {"atol", "X", "Absolute tolerance (default 1e-5)", number(&Options::atol, 0.0)},
              {"rtol", "X", "Relative tolerance, for floats only (default 1e-5)", number(&Options::rtol, 0.0)},
          }};
}

FlagGroup report_flags() {
  return {"Reporting",
          {
              {"dumpOutput", "", "Print the outputs", set(&Options::dump_output)},
              {"exportOutput", "FILE", "Write the outputs as JSON", path(&Options::export_output)},
              {"dumpRawBindingsToFile", "", "Write each input and output to a .raw file in this folder",
               set(&Options::dump_raw_bindings)},
              {"dumpLayerInfo", "", "Print the plan: steps, kernels and memory", set(&Options::dump_layer_info)},
              {"dumpProfile", "", "Print each step's time, speed and ONNX nodes", set(&Options::dump_profile)},
              {"exportProfile", "FILE", "Write the same as JSON", path(&Options::export_profile)},
              {"separateProfileRun", "", "Always on: profiling never disturbs the summary", always_on},
              {"exportTimes", "FILE", "Write the times of every run as JSON", path(&Options::export_times)},
              {"avgRuns", "N", "Runs for each \"Average on\" line (default 10)", number(&Options::avg_runs, 1)},
              {"percentile", "P,...", "Percentiles to report (default 90,95,99)", set_percentiles},
              {"timeDeserialize", "", "Always on: loading is timed", always_on},
              {"verbose", "", "Print what the compiler does", set(&Options::verbose)},
              {"doctor", "", "Report the driver, devices and libraries, and what is wrong", set(&Options::doctor)},
              {"help", "", "Print this text", set(&Options::help)},
          }};
}

}  // namespace

const std::vector<FlagGroup>& flag_groups() {
  static const std::vector<FlagGroup> groups{model_flags(), build_flags(), run_flags(), check_flags(), report_flags()};
  return groups;
}

const std::vector<ForeignFlags>& foreign_flags() {
  using enum ForeignFlags::Response;
  static const std::vector<ForeignFlags> flags{
      {ignore, "Ingot plans its own memory", {"workspace", "memPoolSize", "allocationStrategy", "useManagedMemory"}},
      {ignore,
       "Ingot chooses its own kernels",
       {"tacticSources", "sparsity", "avgTiming", "minTiming", "noBuilderCache", "heuristic", "preview", "directIO",
        "maxAuxStreams"}},
      {ignore,
       "Ingot chooses how to launch and wait",
       {"useSpinWait", "noSpinWait", "noCudaGraph", "exposeDMA", "sleepTime", "idleTime"}},
      {ignore,
       "every engine loads on other hardware and in later releases",
       {"versionCompatible", "vc", "hardwareCompatibilityLevel"}},
      {ignore, "every engine keeps its layers' details", {"profilingVerbosity", "nvtxMode"}},
      {ignore, "batches and types are already as the model declares them", {"explicitBatch", "stronglyTyped"}},
      {ignore, "--layerPrecisions is always obeyed", {"precisionConstraints"}},
      {ignore, "only a model's own QuantizeLinear and DequantizeLinear nodes quantise", {"int8", "fp8", "int4"}},
      {refuse, "the batch is part of a shape; use --shapes", {"batch", "maxBatch"}},
      {refuse, "Ingot reads only ONNX; use --onnx", {"uff", "deploy", "model", "output"}},
      {refuse,
       "Ingot does not calibrate; export the model with QuantizeLinear and DequantizeLinear nodes",
       {"calib", "calibProfile", "minShapesCalib", "optShapesCalib", "maxShapesCalib"}},
      {refuse, "inputs and outputs keep the model's types and layout", {"inputIOFormats", "outputIOFormats"}},
      {refuse, "Ingot loads no plugins", {"plugins", "staticPlugins", "dynamicPlugins", "setPluginsToSerialize"}},
      {refuse,
       "an engine always holds its weights",
       {"refit", "stripWeights", "stripAllWeights", "allowWeightStreaming", "weightStreamingBudget"}},
      {refuse, "Ingot runs on GPUs and CPUs only", {"useDLACore", "allowGPUFallback", "safe"}},
      {refuse, "use --dumpLayerInfo or --exportProfile", {"exportLayerInfo"}},
  };
  return flags;
}

}  // namespace ingotexec
