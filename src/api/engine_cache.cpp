#include "api/engine_cache.h"

#include <fmt/ranges.h>

#include "api/state.h"
#include "base/cache.h"
#include "base/logging.h"
#include "base/memory.h"
#include "format/engine_file.h"
#include "onnx/import.h"
#include "onnx/weight_files.h"

namespace ingot {
namespace {

std::string digest_of(std::span<const std::byte> bytes) {
  return digest({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::string describe_options(const BuildOptions& options) {
  Weights none;
  Model model;
  model.options = options;
  model.target = executor_for(options.device).target();
  model.release = version();
  model.plan_version = kPlanVersion;
  std::string text = fmt::format("{} {}", digest_of(encode(model, none).bytes), static_cast<int>(options.refitting));
  if (const auto& settings = options.quantisation) {
    text += fmt::format(" {} {} {} {}", name_of(settings->dtype), settings->ranges, settings->float_nodes,
                        settings->placeholder_scales);
  }
  return text;
}

/// `split` has none of the main graph's weights in its bytes.
std::string key_of(const Onnx& split, const BuildOptions& options) {
  std::vector<const Tensors::value_type*> weights;
  for (const auto& entry : split.weights) weights.push_back(&entry);
  std::vector<std::string> parts(weights.size());
  parallel_for(weights.size(), [&](std::size_t i) {
    const auto& [name, tensor] = *weights[i];
    parts[i] = fmt::format("{} {} {} {}", name, name_of(tensor.dtype()), tensor.shape(),
                           digest_of({static_cast<const std::byte*>(tensor.data()), tensor.bytes()}));
  });
  for (const auto& file : read_onnx_weight_files(split)) parts.push_back(digest_of(map_file(file).bytes));
  return digest(fmt::format("{} {} {}", digest_of(split.bytes), describe_options(options), parts));
}

class Shelf {
 public:
  Shelf(const std::filesystem::path& folder, const std::string& key)
      : is_users_cache_(folder.empty()),
        file_(is_users_cache_ ? cache_directory() / "engines" / key : folder / (key + ".engine")) {}

  std::optional<Engine> load(const BuildOptions& build) const try {
    const LoadOptions options{.device = build.device, .allocator = build.allocator};
    return is_users_cache_ ? Engine::load(read_cached(file_).bytes, options) : Engine::load(file_, options);
  } catch (const Error& error) {
    log(Severity::verbose, "No cached engine is used: {}", error.what());
    return std::nullopt;
  }

  void keep(const Engine& engine) const try {
    if (is_users_cache_) return write_cached(file_, std::array{std::span<const std::byte>(engine.serialize())});
    std::error_code shown_by_saving;
    create_directories(file_.parent_path(), shown_by_saving);
    engine.save(file_);
  } catch (const Error& error) {
    log(Severity::warning, "The engine was not cached: {}", error.what());
  }

 private:
  bool is_users_cache_;
  std::filesystem::path file_;
};

}  // namespace

Engine build_cached(const Onnx& onnx, BuildOptions options) {
  const std::filesystem::path folder = std::exchange(options.engine_cache, std::nullopt).value_or("");
  if (options.quantisation && (options.quantisation->samples || !options.quantisation->cache.empty()))
    return Engine::build(onnx, options);
  SplitModel parts = split_onnx(onnx);
  Onnx split(std::as_bytes(std::span(parts.skeleton)), onnx.file);
  split.weights = std::move(parts.weights);
  const Shelf shelf(folder, key_of(split, options));
  if (std::optional<Engine> cached = shelf.load(options)) return *cached;
  Engine engine = Engine::build(split, options);
  shelf.keep(engine);
  return engine;
}

}  // namespace ingot
