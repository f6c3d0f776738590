#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/device.h"
#include "ingot/model.h"
#include "ingot/options.h"
#include "ingot/tensor.h"

namespace ingot {

/// What one step of a plan did in one run.
struct StepTiming {
  std::string name;                ///< As in Engine::layer_info().
  std::string kernel;              ///< Its operands, and the kernel that was chosen.
  std::vector<std::string> nodes;  ///< The ONNX nodes that it stands for.
  double milliseconds = 0;
  double floor_milliseconds = 0;  ///< Its arithmetic or its traffic at the device's peak rate, whichever is longer.
  double flops = 0;               ///< Arithmetic that the step needs, a multiply-add counting as two.
  double bytes = 0;               ///< The least memory traffic that it needs.
};

/// How an engine compares with its model, run in FP32 without optimisation.
struct Verification {
  bool passed = false;
  double error = 0;    ///< Of the worst output: the norm of the difference over the norm of the model's.
  std::string report;  ///< For people. After a failure it names the first node that went wrong, and why.
  std::vector<std::string> fp32_nodes;  ///< What BuildOptions::fp32_nodes should be, if that would help.
};

/// An input that comes back as an output with more rows along one axis, as a decoder's keys and values do.
struct CacheInfo {
  std::string past, present;
  int axis = 0;
  std::int64_t most_rows = 0;  ///< The largest capacity that the profile allows.
  /// Whether the rows of the past never change, so that a present which is fed back grows in place by itself.
  bool only_appends = false;
};

class Context;

/// A compiled model. Immutable, cheap to copy, and safe to share between threads.
class INGOT_API Engine {
 public:
  static Engine build(const Onnx& onnx, const BuildOptions& options = {});
  static Engine load(const std::filesystem::path& file, const LoadOptions& options = {});
  /// The bytes need no alignment, and may be freed as soon as this returns.
  static Engine load(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// Replaces `file` atomically: a failure leaves what was there.
  void save(const std::filesystem::path& file) const;
  std::vector<std::byte> serialize() const;

  Device device() const;
  /// In the model's order.
  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> outputs() const;
  std::span<const Profile> profiles() const;
  /// The model's metadata_props.
  const std::map<std::string, std::string>& metadata() const;
  const QuantisationInfo& quantisation() const;
  /// The least and the most that each output can be for inputs of these shapes. They are equal unless the size depends
  /// on the data or on an input that is left out. `opt` is empty.
  std::vector<ShapeRange> output_shapes(const std::map<std::string, Extents>& inputs) const;
  /// Whether the graph proves that each row of every output, along its first axis, depends on that row of the inputs
  /// alone. Only then may unrelated requests share a batch.
  bool rows_are_independent() const;
  /// Those that can grow in place, with Context::bind_cache().
  std::vector<CacheInfo> caches(int profile = 0) const;
  /// How much to give Context::use_memory() for inputs of these shapes. An input that is left out counts at the
  /// profile's largest, and if that has no bound the result is 0.
  std::size_t memory_bytes(int profile = 0, const std::map<std::string, Extents>& inputs = {}) const;
  /// The plan at the profile's opt shapes, as JSON. docs/ingotexec.md lists the fields.
  std::string layer_info(int profile = 0) const;
  /// The plan as text for people: steps, kernels, memory, and the ONNX nodes behind each step.
  std::string explain(int profile = 0) const;

  /// Checks the engine on these inputs against `onnx`, or against the graph that it stores if no model is named.
  Verification verify(const Tensors& inputs, const Onnx& onnx = {}, int profile = 0) const;

  /// The initialisers that refit() can replace. None unless it was built with BuildOptions::refitting.
  std::vector<TensorInfo> weights() const;
  /// True if it was saved without its weights. It cannot run, and refit() needs them all.
  bool needs_refit() const;
  /// A new engine with these weights in place of the old, or with those of a model that has the same graph. The old
  /// engine's choices of kernels are kept, so nothing is timed again.
  Engine refit(const Tensors& weights) const;
  Engine refit(const Onnx& onnx) const;
  /// The one call that changes an engine: writes this one's weights over those on the GPU of `earlier`, from which it
  /// was refitted, so that graphs that were captured from that use them. It is ordered on `stream`, and waits. Use
  /// `earlier`, and other engines refitted from it, for nothing but those graphs afterwards. Throws, changing nothing,
  /// if the new weights led to other kernels.
  void write_weights_over(const Engine& earlier, const Stream& stream) const;

  Context context(const ContextOptions& options = {}) const;

  struct State;

 private:
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

/// The memory and bindings for running an engine. It keeps its engine alive, and destroying it waits for its work.
/// Any thread may use it; calls that overlap run one after another. Use one context for each concurrent request.
class INGOT_API Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Runs and waits. Inputs may be on the host or on the engine's device; outputs are new host tensors.
  Tensors run(const Tensors& inputs);

  /// Binds an input or output on the engine's device, until it is bound again. Unbound outputs belong to the context,
  /// as does one that has the name of an input.
  void bind(std::string_view name, const Tensor& tensor);
  /// Binds both ends of one of Engine::caches() to `memory`, aligned to 64 bytes, whose extent along the cache's axis
  /// is its capacity. The first `length` rows are the past, a run adds the new ones after them, and output() gives all
  /// of `memory`. If one cache is bound like this then all must be, with the same capacity. A cache whose length does
  /// not change needs only bind(), with one tensor for both ends.
  void bind_cache(std::string_view past, const Tensor& memory, std::int64_t length);
  /// Gives an output back to the context.
  void unbind(std::string_view name);
  /// Keeps activations in `memory`, on the engine's device and aligned to 256 bytes, from the next run on. Contexts
  /// whose runs never overlap may share it. It still allocates for shapes that do not fit, for the bodies of an If or
  /// Loop, and for sizes that depend on data. An empty tensor ends the loan.
  void use_memory(const Tensor& memory);
  /// Queues one run over the bound tensors. Allocates nothing once it has seen their shapes. It waits for the stream
  /// only where the model's shapes or control flow depend on data.
  void enqueue(const Stream& stream);
  /// Waits for the last enqueue, and throws if its data held an index out of range. Floats that came of such an index
  /// are NaN.
  void wait();
  /// The same for the runs that have already finished, without waiting.
  void check();
  /// An output of the last enqueue, with its actual shape. The next enqueue may overwrite it, unless it is the present
  /// of one of Engine::caches() and belongs to a context that was never captured: that never changes while it is held.
  /// Binding it as the next past lets the cache grow in place. docs/generation.md says when.
  Tensor output(std::string_view name) const;

  /// Restarts the random operators' draws, so that the same runs follow whenever the seed is the same. Otherwise each
  /// run draws afresh, and only nodes with a `seed` attribute give one sequence in every new context.
  void seed(std::uint64_t seed);

  /// Runs once over the bound tensors, timing each step, and waits.
  std::vector<StepTiming> profile(const Stream& stream);
  /// Whether a CUDA graph of the caller's holds an enqueue. Such a graph may be launched while the context lives.
  bool was_captured() const;
  /// Bytes of activations and workspace that the context has allocated on its device.
  std::size_t memory_bytes() const;

  struct State;

 private:
  friend class Engine;
  explicit Context(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace ingot
