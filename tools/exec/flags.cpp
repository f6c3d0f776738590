#include "flags.h"

#include "actions.h"
#include "build_flags.h"
#include "quantisation.h"

namespace ingotexec {
namespace {

constexpr int kMostStreams = 256, kMostThreads = 1024;

Action of_pair(NamedValues RefPair::* member) {
  return [=](Options& options, std::string_view value) { append(options.pairs[options.current_pair].*member, value); };
}

void add_shapes(Options& options, std::string_view value) { append(options.shapes, value); }

void add_plugin(Options& options, std::string_view value) { options.plugins.emplace_back(value); }

void set_device(Options& options, std::string_view value) { options.device = ingot::Device::parse(value); }

void set_percentiles(Options& options, std::string_view value) {
  options.percentiles.clear();
  for (const std::string& item : split(value, ',')) options.percentiles.push_back(parse_number(item, 0.0, 100.0));
}

void set_verify(Options& options, std::string_view value) {
  if (!value.empty() && value != "fix") fail("\"{}\" is not a mode; write --verify or --verify=fix", value);
  options.verify = value.empty() ? Verify::report : Verify::fix;
}

FlagGroup model_flags() {
  return {"Model and engine",
          {
              {"onnx", "FILE", "Build an engine from this ONNX model", path(&Options::onnx)},
              {"saveEngine", "FILE", "Write the engine to this file", path(&Options::save_engine)},
              {"loadEngine", "FILE", "Use a saved engine", path(&Options::load_engine)},
              {"device", "cpu|cuda|N", "Where to run (default: INGOT_DEVICE, else a GPU, else the CPU)", set_device},
              {"requireMatchingPlan", "", "Refuse an engine that was built for other hardware",
               set(&Options::require_matching_plan)},
              {"ignorePlans", "", "Use only the engine's graph and weights, and tune it afresh",
               set(&Options::ignore_plans)},
              {"trustPlans", "", "Run the code in an engine as it is, even if someone else saved it",
               set(&Options::trust_plans)},
              {"refit", "", "Build an engine that takes new weights; with --loadEngine, take those of --onnx",
               set(&Options::refit)},
              {"plugins", "LIBRARY", "Load the plugins in this shared library; may be repeated", add_plugin},
              {"staticPlugins", "LIBRARY", "The same as --plugins", add_plugin},
              {"dynamicPlugins", "LIBRARY", "The same as --plugins", add_plugin},
              {"skipInference", "", "Stop once the engine is ready", set(&Options::skip_inference)},
              {"buildOnly", "", "The same as --skipInference", set(&Options::skip_inference)},
          }};
}

FlagGroup run_flags() {
  return {"Running",
          {
              {"shapes", "SHAPES", "Input shapes; without a range, also the only ones built", add_shapes},
              {"loadInputs", "FILES", "Input values (default: random)", of_pair(&RefPair::inputs)},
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
               of_pair(&RefPair::outputs)},
              {"refPair", "N", "The --loadInputs and --loadRefOutputs after this one are pair N",
               number(&Options::current_pair, 0)},
              {"accuracyAlgorithm", "l0|l1|l2|lInf|cos", "The loss: by default l0, the share of elements that differ",
               choice(&Options::loss, loss_names())},
              {"accuracyThreshold", "X", "The most loss that passes (default 0)", number(&Options::most_loss, 0.0)},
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
              {"exportLayerInfo", "FILE", "Write the steps as JSON", path(&Options::export_layer_info)},
              {"profilingVerbosity", "LEVEL", "What that holds: detailed (the default) or layer_names_only",
               choice(&Options::layer_details, {{"detailed", true}, {"layer_names_only", false}, {"none", false}})},
              {"dumpOptimizationProfile", "", "Print the engine's ranges of shapes", set(&Options::dump_profiles)},
              {"exportReport", "FILE", "Write an HTML page of the steps, their times and memory",
               path(&Options::export_report)},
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
  static const std::vector<FlagGroup> groups{model_flags(), build_flags(), quantisation_flags(),
                                             run_flags(),   check_flags(), report_flags()};
  return groups;
}

const std::vector<ForeignFlags>& foreign_flags() {
  using enum ForeignFlags::Response;
  static const std::vector<ForeignFlags> flags{
      {ignore, "Ingot plans its own memory", {"allocationStrategy", "useManagedMemory", "persistentCacheRatio"}},
      {ignore,
       "Ingot chooses its own kernels",
       {"sparsity", "avgTiming", "minTiming", "noBuilderCache", "noCompilationCache", "heuristic", "preview",
        "directIO", "maxAuxStreams", "maxTactics", "tilingOptimizationLevel", "l2LimitForTiling",
        "pluginInstanceNorm"}},
      {ignore,
       "Ingot chooses how to launch and wait",
       {"useSpinWait", "noSpinWait", "noCudaGraph", "exposeDMA", "sleepTime", "idleTime"}},
      {ignore,
       "every engine loads on other hardware and in later releases",
       {"versionCompatible", "vc", "hardwareCompatibilityLevel", "excludeLeanRuntime", "useRuntime", "leanDLLPath"}},
      {ignore, "no code is unpacked from an engine", {"tempdir", "tempfileControls", "ignoreParsedPluginLibs"}},
      {ignore, "the batch is always part of a shape", {"explicitBatch"}},
      {ignore, "--verbose prints what Ingot knows of this", {"nvtxMode", "monitorMemory", "timeRefit", "dumpRefit"}},
      {ignore, "only a model's own DequantizeLinear nodes give 4-bit weights", {"int4"}},
      {refuse, "the batch is part of a shape; use --shapes", {"batch", "maxBatch"}},
      {refuse, "Ingot reads only ONNX; use --onnx", {"uff", "uffInput", "uffNHWC", "deploy", "model", "output"}},
      {ignore,
       "calibration takes the shapes of its samples",
       {"calibProfile", "minShapesCalib", "optShapesCalib", "maxShapesCalib"}},
      {refuse, "an engine holds no libraries; give --plugins when you load it", {"setPluginsToSerialize"}},
      {refuse, "all weights stay on the device", {"allowWeightStreaming", "weightStreamingBudget"}},
      {refuse,
       "Ingot runs on GPUs and CPUs under Linux only",
       {"useDLACore", "allowGPUFallback", "buildDLAStandalone", "layerDeviceTypes", "safe", "consistency", "restricted",
        "runtimePlatform"}},
      {refuse, "make the tensor an output of the model, or use --verify", {"markDebug", "saveDebugTensors"}},
      {refuse, "every release loads the engines of earlier ones", {"getPlanVersionOnly"}},
      {refuse, "whatever the cache lacks is timed and added", {"errorOnTimingCacheMiss"}},
  };
  return flags;
}

}  // namespace ingotexec
