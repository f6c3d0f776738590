#include "base/platform/compiler.h"
#include "build/builder.h"
#include "build/parser.h"
#include "plugin/registry.h"
#include "run/refitter.h"
#include "run/runtime.h"

namespace ingot::nv {
namespace {

class Library final : public nvinfer1::detail::ILibrary {
 public:
  void useLogger(ILogger* logger) noexcept override { use_logger(logger); }
  ILogger* logger() noexcept override { return current_logger(); }
  bool refuse(const char* reason) noexcept override { return report(Level::kERROR, reason), false; }
  void forget(const void* object) noexcept override { forget_listener(object), Registry::get().forget(object); }
  IPluginRegistry* registry() noexcept override { return &Registry::get(); }

  IRuntime* createRuntime(ILogger& logger, int /*major*/) noexcept override { return create(logger, make_runtime); }
  IBuilder* createBuilder(ILogger& logger, int major) noexcept override { return create(logger, make_builder, major); }
  IRefitter* createRefitter(ICudaEngine& engine, ILogger& logger) noexcept override {
    return create(logger, make_refitter, engine);
  }
  nvonnxparser::IParser* createParser(INetworkDefinition& network, ILogger& logger) noexcept override {
    return create(logger, make_parser, network);
  }
  nvonnxparser::IParserRefitter* createParserRefitter(IRefitter& refitter, ILogger& logger) noexcept override {
    return create(logger, make_parser_refitter, refitter);
  }

 private:
  template <class Make, class... Args>
  static std::invoke_result_t<Make, Args&...> create(ILogger& logger, Make make, Args&... args) {
    return guarded("create", [&] { return use_logger(&logger), make(args...); });
  }
};

}  // namespace
}  // namespace ingot::nv

extern "C" INGOT_VISIBLE void* INGOT_ENTRY() noexcept {
  static constinit ingot::nv::Library library;
  return static_cast<nvinfer1::detail::ILibrary*>(&library);
}

// For the headers' inline functions here, since a DLL cannot call into the one that links it.
extern "C" void* ingot_nvinfer_library(int32_t /*major*/) noexcept { return INGOT_ENTRY(); }
