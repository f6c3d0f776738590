#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/device.h"
#include "ingot/quantisation.h"
#include "ingot/tensor.h"

namespace ingot {

enum class Precision {
  as_model,  ///< The model's own types.
  fp16,      ///< Weights and activations are stored in FP16 where that is safe; sums are still made in FP32.
  bf16,      ///< The same with BF16.
};

/// The shapes that one input may take. Kernels are tuned at `opt`.
struct ShapeRange {
  Extents min, opt, max;

  /// A `max` that bounds nothing.
  static constexpr std::int64_t kUnbounded = INT64_MAX;
};

/// Ranges by input name. A dynamic dimension that no range covers may take any size.
using Profile = std::map<std::string, ShapeRange, std::less<>>;

struct Progress {
  std::string_view phase;
  int done = 0, total = 0;
};

/// Gives at least so many bytes on the engine's device, aligned to 256, or null if it has none. They are given back by
/// releasing the result, once no work of Ingot's uses them. Several threads may call it at once.
using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes)>;

enum class Refitting {
  none,
  allowed,   ///< The engine also keeps the model's own weights, so that Engine::refit() can replace some.
  required,  ///< It is saved without any weights, and must be refitted after it is loaded.
};

/// Weights are 2:4 sparse if at most two of each four neighbouring input channels are not zero.
enum class Sparsity {
  disable,
  enable,  ///< Layers whose weights are 2:4 sparse may use kernels that skip the zeros, where those are faster.
  force,   ///< The same, after zeroing the two smallest of each four weights. That changes the results.
};

struct BuildOptions {
  Device device = Device::best();
  Precision precision = Precision::as_model;
  /// Runs products and convolutions in 8 bits, leaving the rest to `precision`. A model that quantises itself ignores
  /// it.
  std::optional<Quantisation> quantisation;
  /// Lets FP32 convolutions and matrix products on a GPU round their operands to 10 bits of mantissa.
  bool tf32 = true;
  Sparsity sparsity = Sparsity::disable;
  std::vector<Profile> profiles;
  /// From 0, which times nothing, to 5, which times the most candidates.
  int effort = 3;
  /// Tuning results are read from this file if it exists, and written back. Empty for none.
  std::filesystem::path timing_cache;
  /// Keeps the engine in this folder, so that the next build of the same model with the same options only loads it. An
  /// empty path stands for the user's cache, whose size is bounded. A build that calibrates is never kept.
  std::optional<std::filesystem::path> engine_cache;
  /// Called on the building thread. Returning false stops the build with ErrorCode::cancelled.
  std::function<bool(const Progress&)> progress;
  /// ONNX nodes whose operands and results stay in FP32 whatever the precision. A * in a name stands for any text.
  std::vector<std::string> fp32_nodes;
  /// Inputs and outputs that are to have another type than the model's. The engine converts them as a Cast would,
  /// except that i8 in place of floats holds codes, whose scale Engine::quantisation() gives.
  std::map<std::string, DType> io_types;
  Refitting refitting = Refitting::none;
  /// A kernel that needs more bytes of workspace is chosen only if all its rivals do. It needs an effort above 0.
  std::optional<std::size_t> workspace_limit;
  /// Whether these libraries may compete with Ingot's own kernels.
  bool cublas = true, cudnn = true;
  /// As in LoadOptions. Tuning uses memory of its own.
  Allocator allocator;
};

struct LoadOptions {
  /// Where to run. By default INGOT_DEVICE if it is set, and otherwise the kind of device that it was built for.
  std::optional<Device> device;
  /// An engine built for other hardware is specialised again, with a warning. Set this to get an error instead.
  bool require_matching_plan = false;
  /// Uses only the engine's graph and weights, and tunes it afresh.
  bool ignore_plans = false;
  /// A stored plan is executable code, so by default it is used only if this user's Ingot saved it. Any other is made
  /// again from the graph, with the stored choices of kernels. Set this to run a stranger's plan as it is.
  bool trust_plans = false;
  /// Where the weights on a GPU come from, and the memory of contexts that have no allocator of their own.
  Allocator allocator;
};

struct ContextOptions {
  int profile = 0;
  /// CPU threads for each run; 0 shares the cores among the contexts that are running.
  int threads = 0;
  /// Asked on the running thread between the trips of a loop. Returning false stops the run with ErrorCode::cancelled.
  std::function<bool()> keep_going;
  /// Where its activations, workspace and unbound outputs come from.
  Allocator allocator;
};

}  // namespace ingot
