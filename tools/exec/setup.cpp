#include "setup.h"

#include <algorithm>

#include "common/console.h"
#include "common/stopwatch.h"
#include "interrupt.h"
#include "io_types.h"
#include "quantisation.h"
#include "verification.h"

namespace ingot_tools::exec {
namespace {

/// Puts trtexec's words for a failed stage in front of the cause.
template <class Work>
auto engine_stage(Work work) {
  try {
    return work();
  } catch (const ingot::Error& error) {
    const bool bad_model = error.code() == ingot::ErrorCode::invalid_model;
    fail("{}: {}", bad_model ? "Failed to parse onnx file" : "Engine set up failed", error.what());
  }
}

/// An input with no range is fixed at its given shape. With neither, its dynamic dimensions stay free.
ingot::Profile make_profile(const RangeFlags& flags, std::span<const ingot::TensorInfo> inputs, const Shapes& given) {
  const Shapes min = resolve_shapes(flags.min, inputs);
  const Shapes opt = resolve_shapes(flags.opt, inputs);
  const Shapes max = resolve_shapes(flags.max, inputs);
  ingot::Profile profile;
  for (const ingot::TensorInfo& input : inputs) {
    const std::string& name = input.name;
    const auto first_of = [&](std::initializer_list<const Shapes*> sources) {
      return (*std::ranges::find_if(sources, [&](const Shapes* shapes) { return shapes->contains(name); }))->at(name);
    };
    const std::size_t stated = min.count(name) + opt.count(name) + max.count(name);
    if (stated == 0 && !given.contains(name)) continue;

    const ingot::ShapeRange range{.min = first_of({&min, &opt, &max, &given}),
                                  .opt = first_of({&opt, &max, &min, &given}),
                                  .max = first_of({&max, &opt, &min, &given})};
    const std::string text =
        fmt::format("min {}, opt {}, max {}", shape_text(range.min), shape_text(range.opt), shape_text(range.max));
    if (!std::ranges::equal(range.min, range.opt, std::less_equal{}) ||
        !std::ranges::equal(range.opt, range.max, std::less_equal{})) {
      fail("Input \"{}\" has {}, but each dimension needs min <= opt <= max", name, text);
    }
    if (stated == 1 || stated == 2) warn("Input \"{}\" lacks part of its range; using {}", name, text);
    profile[name] = range;
  }
  return profile;
}

std::vector<ingot::Profile> make_profiles(const Options& options, std::span<const ingot::TensorInfo> inputs,
                                          const Shapes& given) {
  if (options.profiles.empty()) return {make_profile({}, inputs, given)};
  std::vector<ingot::Profile> profiles;
  for (const auto& [index, flags] : options.profiles) {
    if (index != std::ssize(profiles))
      fail("--profile={} is given, but profile {} has no shapes", index, profiles.size());
    profiles.push_back(make_profile(flags, inputs, given));
  }
  return profiles;
}

void complete_inputs(Inputs& inputs, const Options& options, std::span<const ingot::Profile> profiles) {
  const std::ptrdiff_t count = std::max<std::ptrdiff_t>(std::ssize(profiles), 1);
  if (options.use_profile >= count) fail("--useProfile={}: the last profile is {}", options.use_profile, count - 1);
  if ((options.skip_inference || options.generated_tokens > 0) && options.verify == Verify::no) return;
  inputs.complete(profiles.empty() ? ingot::Profile{} : profiles[options.use_profile]);
}

ingot::Precision precision_of(const Options& options) {
  if (options.strongly_typed) return ingot::Precision::as_model;
  if (options.fp16) return ingot::Precision::fp16;
  return options.bf16 ? ingot::Precision::bf16 : ingot::Precision::as_model;
}

ingot::Refitting refitting_of(const Options& options) {
  if (options.strip_weights) return ingot::Refitting::required;
  return options.refit ? ingot::Refitting::allowed : ingot::Refitting::none;
}

Setup build(const Options& options) {
  std::vector<ingot::TensorInfo> declared = engine_stage([&] { return ingot::model_inputs(options.onnx); });
  std::map<std::string, ingot::DType> io_types;
  apply_formats(options.input_formats, declared, io_types);
  if (!options.output_formats.types.empty()) {
    std::vector<ingot::TensorInfo> outputs = engine_stage([&] { return ingot::model_info(options.onnx).outputs; });
    apply_formats(options.output_formats, outputs, io_types);
  }
  Inputs inputs(options, options.first_pair(), declared);
  const ingot::BuildOptions settings{
      .device = options.device ? *options.device : ingot::Device::best(),
      .precision = precision_of(options),
      .quantisation = quantisation_of(options, declared),
      .tf32 = !options.no_tf32,
      .sparsity = options.sparsity,
      .profiles = make_profiles(options, declared, inputs.given_shapes()),
      .effort = options.effort,
      .timing_cache = options.timing_cache,
      .progress =
          [](const ingot::Progress& progress) {
            show_progress(progress);
            return keep_going();
          },
      .fp32_nodes = options.fp32_nodes,
      .io_types = io_types,
      .refitting = refitting_of(options),
      .workspace_limit = options.workspace_limit,
      .cublas = options.cublas,
      .cudnn = options.cudnn,
  };
  complete_inputs(inputs, options, settings.profiles);
  return {build_engine(options.onnx, settings), std::move(inputs), settings};
}

Setup load(const Options& options) {
  const ingot::LoadOptions settings{.device = options.device,
                                    .require_matching_plan = options.require_matching_plan,
                                    .ignore_plans = options.ignore_plans,
                                    .trust_plans = options.trust_plans};
  const Stopwatch watch;
  ingot::Engine engine = engine_stage([&] { return ingot::Engine::load(options.load_engine, settings); });
  info("Engine deserialized in {:g} sec.", watch.seconds());
  if (options.refit && !options.onnx.empty()) {
    const Stopwatch refitting;
    engine = engine_stage([&] { return engine.refit(ingot::Onnx(options.onnx)); });
    info("Engine refitted in {:g} sec.", refitting.seconds());
  }

  Inputs inputs(options, options.first_pair(), engine.inputs());
  complete_inputs(inputs, options, engine.profiles());
  return {std::move(engine), std::move(inputs)};
}

}  // namespace

ingot::Engine build_engine(const std::filesystem::path& onnx, const ingot::BuildOptions& settings) {
  info("Building {} for {}", onnx.string(), settings.device.name());
  const Stopwatch watch;
  ingot::Engine engine = engine_stage([&] { return ingot::Engine::build(onnx, settings); });
  info("Engine built in {:g} sec.", watch.seconds());
  return engine;
}

Setup set_up(const Options& options) {
  Setup setup = options.load_engine.empty() ? build(options) : load(options);
  fail_if_interrupted();
  info("Device: {} ({})", setup.engine.device().name(), setup.engine.device().model());
  print_scales(setup.engine);
  verify_engine(setup, options);
  fail_if_interrupted();
  if (!options.save_engine.empty()) {
    uninterrupted([&] { setup.engine.save(options.save_engine); });
    if (std::filesystem::is_regular_file(options.save_engine)) {
      info("Created engine with size: {:g} MiB", mebibytes(std::filesystem::file_size(options.save_engine)));
    }
  }
  return setup;
}

}  // namespace ingot_tools::exec
