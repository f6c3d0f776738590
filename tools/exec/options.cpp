#include "options.h"

#include <algorithm>

namespace ingot_tools::exec {

bool Options::uses_outputs() const {
  return dump_output || dump_raw_bindings || !export_output.empty() ||
         std::ranges::any_of(pairs, [](const auto& each) { return !each.second.outputs.items.empty(); });
}

void settle(Options& options) {
  if (options.pairs.empty()) options.pairs[0] = {};
  if (options.onnx.empty() && options.load_engine.empty()) {
    fail("Model missing or format not recognized: give --onnx=FILE or --loadEngine=FILE");
  }
  if (!options.load_engine.empty() && options.verify == Verify::fix) {
    fail("--verify=fix builds the engine again, so it needs --onnx instead of --loadEngine");
  }
  if (!options.onnx.empty() && !options.load_engine.empty() && options.verify == Verify::no && !options.refit) {
    warn("--onnx has no effect with --loadEngine, unless --refit or --verify is given");
  }
  if (options.dla_core >= 0) {
    if (!options.gpu_fallback) fail("--useDLACore: Ingot does not use a DLA. Add --allowGPUFallback to run on the GPU");
    warn("--useDLACore has no effect: every layer falls back to the GPU");
  }
  if (options.refit && options.onnx.empty()) warn("--refit has no effect without --onnx, which has the new weights");
  if (options.strongly_typed && (options.fp16 || options.bf16 || options.int8 || options.fp8 || options.int4)) {
    warn("--fp16, --bf16, --int8, --fp8, --int4 and --best have no effect with --stronglyTyped");
  }
  const bool needs_a_run = options.uses_outputs() || !options.export_profile.empty() || !options.export_times.empty() ||
                           options.dump_profile || options.identical_runs > 0;
  if (options.skip_inference && needs_a_run) warn("--skipInference leaves no outputs or times to check or report");
  if (options.generated_tokens > 0 && needs_a_run) fail("--generate only times: leave it out to check or report a run");
  if (options.load_engine.empty()) return;
  for (const std::string_view argument : options.build_arguments) warn("{} has no effect with --loadEngine", argument);
}

}  // namespace ingot_tools::exec
