#include "plan_report.h"

#include <nlohmann/json.hpp>

#include "common/console.h"
#include "files.h"

namespace ingot_tools::exec {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kPage =
#include "report.html.inc"
    ;

std::string layer_json(const ingot::Engine& engine, const Options& options) {
  Json info = Json::parse(engine.layer_info(options.use_profile));
  if (!options.layer_details) {
    for (Json& layer : info["Layers"]) layer = Json(layer["Name"]);
  }
  return info.dump(1) + '\n';
}

void print_profiles(const ingot::Engine& engine) {
  for (const ingot::Profile& profile : engine.profiles()) {
    for (const auto& [name, range] : profile) {
      info("Profile {}: input \"{}\": min {}, opt {}, max {}", &profile - engine.profiles().data(), name,
           shape_text(range.min), shape_text(range.opt), shape_text(range.max));
    }
  }
}

/// With no "<" left in it, nothing that a model names can end the script element that holds it.
std::string script_text(const Json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    text += letter == '<' ? "\\u003c" : std::string(1, letter);
  }
  return text;
}

}  // namespace

void report_plan(const ingot::Engine& engine, const Options& options) {
  if (options.dump_profiles) print_profiles(engine);
  if (options.dump_layer_info) info("Layer Information:\n{}", engine.explain(options.use_profile));
  if (!options.export_layer_info.empty()) write_file(options.export_layer_info, layer_json(engine, options));
}

void export_page(const ingot::Engine& engine, std::span<const ingot::StepTiming> steps, const Options& options) {
  if (options.export_report.empty()) return;
  Json times = Json::array();
  for (const ingot::StepTiming& step : steps) {
    times.push_back({{"name", step.name}, {"ms", step.milliseconds}, {"floor", step.floor_milliseconds}});
  }
  const Json data{{"title", (options.load_engine.empty() ? options.onnx : options.load_engine).filename().string()},
                  {"device", engine.device().model()},
                  {"version", ingot::version()},
                  {"layers", Json::parse(engine.layer_info(options.use_profile))["Layers"]},
                  {"times", times}};
  constexpr std::string_view kSlot = "DATA_GOES_HERE";
  write_file(options.export_report, std::string(kPage).replace(kPage.find(kSlot), kSlot.size(), script_text(data)));
}

}  // namespace ingot_tools::exec
