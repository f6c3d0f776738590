// ingotexec's flags, and those of trtexec that it has no use for.
#include "generation.h"
#include "options.h"
#include "quantisation.h"

namespace ingot_tools::exec {
namespace {

constexpr std::string_view kUsage = R"(Usage: ingotexec --onnx=FILE [flags]
       ingotexec --loadEngine=FILE [flags]

Builds an Ingot engine from an ONNX model, or loads one, then runs and times it.
SHAPES is a list such as image:1x3x224x224,scale:scalar. FILES is a list such as image:cat.npy,scale:scale.bin,
where .npy and .pb files carry their shapes and any other file is raw bytes. A name may hold *.
)";

constexpr int kMostStreams = 256, kMostThreads = 1024;

Action of_pair(Options& options, NamedValues RefPair::* member) {
  return [=, &options](std::string_view value) { (options.pairs[options.current_pair].*member).add(value); };
}

void always_on(std::string_view) {}

void include_transfers(Options& options, std::string_view) { options.no_data_transfers = false; }

void add_shapes(Options& options, std::string_view value) { options.shapes.add(value); }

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

FlagGroup model_flags(Options& o) {
  return {
      "Model and engine",
      {
          {"onnx", "FILE", "Build an engine from this ONNX model", text(o.onnx)},
          {"saveEngine", "FILE", "Write the engine to this file", text(o.save_engine)},
          {"loadEngine", "FILE", "Use a saved engine", text(o.load_engine)},
          {"device", "cpu|cuda|N", "Where to run (default: INGOT_DEVICE, else a GPU, else the CPU)",
           call(set_device, o)},
          {"useDLACore", "N", "Ingot uses no DLA, so this needs --allowGPUFallback", number(o.dla_core, -1)},
          {"allowGPUFallback", "", "Run on the GPU what --useDLACore asks a DLA for", set(o.gpu_fallback)},
          {"requireMatchingPlan", "", "Refuse an engine that was built for other hardware",
           set(o.require_matching_plan)},
          {"ignorePlans", "", "Use only the engine's graph and weights, and tune it afresh", set(o.ignore_plans)},
          {"trustPlans", "", "Run the code in an engine as it is, even if someone else saved it", set(o.trust_plans)},
          {"refit", "", "Build an engine that takes new weights; with --loadEngine, take those of --onnx",
           set(o.refit)},
          {"plugins", "LIBRARY", "Load the plugins in this shared library; may be repeated", call(add_plugin, o)},
          {"staticPlugins", "LIBRARY", "The same as --plugins", call(add_plugin, o)},
          {"dynamicPlugins", "LIBRARY", "The same as --plugins", call(add_plugin, o)},
          {"skipInference", "", "Stop once the engine is ready", set(o.skip_inference)},
          {"buildOnly", "", "The same as --skipInference", set(o.skip_inference)},
      }};
}

FlagGroup run_flags(Options& o) {
  return {"Running",
          {
              {"shapes", "SHAPES", "Input shapes; without a range, also the only ones built", call(add_shapes, o)},
              {"loadInputs", "FILES", "Input values (default: random)", of_pair(o, &RefPair::inputs)},
              {"useProfile", "N", "The profile to run (default 0)", number(o.use_profile, 0)},
              {"iterations", "N", "Time at least N runs (default 10)", number(o.iterations, 0)},
              {"duration", "SECONDS", "Time for at least this long; -1 is until Ctrl-C (default 3)",
               number(o.duration_seconds, -1.0)},
              {"warmUp", "MS", "Run for this long before timing (default 200)", number(o.warm_up_ms, 0.0)},
              {"infStreams", "N", "Run N contexts at once (default 1)", number(o.streams, 1, kMostStreams)},
              {"streams", "N", "The same as --infStreams", number(o.streams, 1, kMostStreams)},
              {"cpuThreads", "N", "CPU threads for each context (default: share all cores)",
               number(o.cpu_threads, 0, kMostThreads)},
              {"noDataTransfers", "", "Leave out the copies to and from the GPU", set(o.no_data_transfers)},
              {"includeDataTransfers", "", "Time those copies (the default)", call(include_transfers, o)},
              {"useCudaGraph", "", "Always on: a plan runs as a CUDA graph", always_on},
              {"threads", "", "Always on: each context has its own host thread", always_on},
          }};
}

FlagGroup check_flags(Options& o) {
  return {"Checking",
          {
              {"verify", "[fix]", "Compare with the unoptimised FP32 model; fix rebuilds until they agree",
               call(set_verify, o)},
              {"identicalRuns", "N", "Fail unless N further runs give the very same bits", number(o.identical_runs, 1)},
              {"loadRefOutputs", "FILES", "Fail unless each |output - reference| <= atol + rtol * |reference|",
               of_pair(o, &RefPair::outputs)},
              {"refPair", "N", "The --loadInputs and --loadRefOutputs after this one are pair N",
               number(o.current_pair, 0)},
              {"accuracyAlgorithm", "l0|l1|l2|lInf|cos", "The loss: by default l0, the share of elements that differ",
               choice(o.loss, loss_names())},
              {"accuracyThreshold", "X", "The most loss that passes (default 0)", number(o.most_loss, 0.0)},
              {"atol", "X", "Absolute tolerance (default 1e-5)", number(o.atol, 0.0)},
              {"rtol", "X", "Relative tolerance, for floats only (default 1e-5)", number(o.rtol, 0.0)},
          }};
}

FlagGroup report_flags(Options& o) {
  return {
      "Reporting",
      {
          {"dumpOutput", "", "Print the outputs", set(o.dump_output)},
          {"exportOutput", "FILE", "Write the outputs as JSON", text(o.export_output)},
          {"dumpRawBindingsToFile", "", "Write each input and output to a .raw file in this folder",
           set(o.dump_raw_bindings)},
          {"dumpLayerInfo", "", "Print the plan: steps, kernels and memory", set(o.dump_layer_info)},
          {"exportLayerInfo", "FILE", "Write the steps as JSON", text(o.export_layer_info)},
          {"profilingVerbosity", "LEVEL", "What that holds: detailed (the default) or layer_names_only",
           choice(o.layer_details, {{"detailed", true}, {"layer_names_only", false}, {"none", false}})},
          {"dumpOptimizationProfile", "", "Print the engine's ranges of shapes", set(o.dump_profiles)},
          {"exportReport", "FILE", "Write an HTML page of the steps, their times and memory", text(o.export_report)},
          {"dumpProfile", "", "Print each step's time, speed and ONNX nodes", set(o.dump_profile)},
          {"exportProfile", "FILE", "Write the same as JSON", text(o.export_profile)},
          {"separateProfileRun", "", "Always on: profiling never disturbs the summary", always_on},
          {"exportTimes", "FILE", "Write the times of every run as JSON", text(o.export_times)},
          {"avgRuns", "N", "Runs for each \"Average on\" line (default 10)", number(o.avg_runs, 1)},
          {"percentile", "P,...", "Percentiles to report (default 90,95,99)", call(set_percentiles, o)},
          {"timeDeserialize", "", "Always on: loading is timed", always_on},
          {"verbose", "", "Print what the compiler does", set(o.verbose)},
          {"doctor", "", "Report the driver, devices and libraries, and what is wrong", set(o.doctor)},
          {"selfTest", "", "Report the same, then check every family of kernels on the device", set(o.self_test)},
      }};
}

}  // namespace

CommandLine command_line(Options& o) {
  const std::vector<FlagGroup> groups{
      model_flags(o),
      build_flags(o),
      quantisation_flags(o),
      run_flags(o),
      generation_flags(o),
      check_flags(o),
      report_flags(o),
      ignored("Ingot plans its own memory", {"allocationStrategy", "useManagedMemory", "persistentCacheRatio"}),
      ignored(
          "Ingot chooses its own kernels",
          {"avgTiming", "minTiming", "noBuilderCache", "noCompilationCache", "heuristic", "preview", "directIO",
           "maxAuxStreams", "maxTactics", "tilingOptimizationLevel", "l2LimitForTiling", "pluginInstanceNorm", "pi"}),
      ignored("all weights stay on the device", {"allowWeightStreaming", "weightStreamingBudget"}),
      ignored("Ingot chooses how to read an engine", {"asyncFileReader"}),
      ignored("Ingot chooses how to launch and wait",
              {"useSpinWait", "noSpinWait", "noCudaGraph", "exposeDMA", "sleepTime", "idleTime"}),
      ignored(
          "every engine loads on other hardware and in later releases",
          {"versionCompatible", "vc", "hardwareCompatibilityLevel", "excludeLeanRuntime", "useRuntime", "leanDLLPath"}),
      ignored("no code is unpacked from an engine", {"tempdir", "tempfileControls", "ignoreParsedPluginLibs"}),
      ignored("the batch is always part of a shape", {"explicitBatch"}),
      ignored("--verbose prints what Ingot knows of this", {"nvtxMode", "monitorMemory", "timeRefit", "dumpRefit"}),
      ignored("calibration takes the shapes of its samples",
              {"calibProfile", "minShapesCalib", "optShapesCalib", "maxShapesCalib"}),
      refused("the batch is part of a shape; use --shapes", {"batch", "maxBatch"}),
      refused("Ingot reads only ONNX; use --onnx", {"uff", "uffInput", "uffNHWC", "deploy", "model", "output"}),
      refused("an engine holds no libraries; give --plugins when you load it", {"setPluginsToSerialize"}),
      refused("every engine loads on any system that Ingot runs on", {"runtimePlatform"}),
      refused("Ingot runs on GPUs and CPUs only",
              {"buildDLAStandalone", "layerDeviceTypes", "safe", "consistency", "restricted"}),
      refused("make the tensor an output of the model, or use --verify", {"markDebug", "saveDebugTensors"}),
      refused("every release loads the engines of earlier ones", {"getPlanVersionOnly"}),
      refused("whatever the cache lacks is timed and added", {"errorOnTimingCacheMiss"})};
  return {"ingotexec", kUsage, Syntax::trtexec, groups};
}

}  // namespace ingot_tools::exec
