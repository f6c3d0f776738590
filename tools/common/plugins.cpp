#include "common/plugins.h"

#include <NvInferPlugin.h>

#include "common/console.h"

namespace ingot_tools {
namespace {

struct PluginLogger final : nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (is_loading && severity <= Severity::kERROR) {
      failure = message;
    } else if (verbose || severity != Severity::kVERBOSE) {
      print(static_cast<ingot::Severity>(std::max(static_cast<int>(severity) - 1, 0)), message);
    }
  }

  bool verbose = false, is_loading = false;
  std::string failure;
};

}  // namespace

void load_plugins(std::span<const std::string> libraries, bool verbose) {
  if (libraries.empty()) return;
  static PluginLogger logger;
  logger.verbose = verbose;
  initLibNvInferPlugins(&logger, "");
  print_library_messages(verbose);  // The logger had taken them over.
  for (const std::string& library : libraries) {
    info("Loading supplied plugin library: {}", library);
    logger.is_loading = true;
    getPluginRegistry()->loadLibrary(library.c_str());
    logger.is_loading = false;
    if (!logger.failure.empty()) fail("Cannot load the plugin library: {}", logger.failure);
  }
}

}  // namespace ingot_tools
