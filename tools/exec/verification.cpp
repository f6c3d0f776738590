#include "verification.h"

#include <fmt/ranges.h>

#include "common/console.h"
#include "interrupt.h"

namespace ingot_tools::exec {
namespace {

constexpr int kMostRebuilds = 8;

/// As a shell needs it.
std::string precisions_flag(std::span<const std::string> nodes) {
  std::vector<std::string> items;
  for (const std::string& node : nodes) {
    items.push_back(node.find(',') == std::string::npos ? node + ":fp32" : fmt::format("'{}':fp32", node));
  }
  const std::string list = fmt::to_string(fmt::join(items, ","));
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-./:,").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::all_of(list, is_plain)) return "--layerPrecisions=" + list;
  std::string quoted;
  for (const char letter : list) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return fmt::format("--layerPrecisions='{}'", quoted);
}

}  // namespace

void verify_engine(Setup& setup, const Options& options) {
  if (options.verify == Verify::no) return;
  for (int rebuilds = 0;; ++rebuilds) {
    fail_if_interrupted();
    info("Verifying against {}", options.onnx.empty() ? "the engine's own graph" : options.onnx.string());
    const ingot::Verification result = setup.inputs.offer_to(
        [&](const ingot::Tensors& inputs) { return setup.engine.verify(inputs, options.onnx, options.use_profile); });
    if (result.passed) {
      info("{}", result.report);
      if (rebuilds > 0) info("To build this engine again, add {}", precisions_flag(setup.settings->fp32_nodes));
      return;
    }
    if (result.fp32_nodes.empty()) fail("Verification failed. {}", result.report);
    if (options.verify != Verify::fix || rebuilds == kMostRebuilds) {
      fail("Verification failed. {} To mend it, build with {}", result.report, precisions_flag(result.fp32_nodes));
    }
    warn("{} Building again with {}", result.report, precisions_flag(result.fp32_nodes));
    setup.settings->fp32_nodes = result.fp32_nodes;
    setup.engine = build_engine(options.onnx, *setup.settings);
  }
}

}  // namespace ingot_tools::exec
