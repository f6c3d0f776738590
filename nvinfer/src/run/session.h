#pragma once

#include <optional>
#include <vector>

#include "run/engine.h"

namespace ingot::nv {

/// An ingot::Context for each profile in use, with the shapes and raw addresses that the user has set so far. Indices
/// are those of bindings.
class Session {
 public:
  explicit Session(const CudaEngine& engine);

  const CudaEngine& engine() const { return engine_; }
  int profile() const { return profile_; }
  void set_profile(int profile);

  void set_shape(int index, const Extents& shape);
  /// With -1 for whatever is not known yet.
  const Extents& shape(int index) const;
  /// The inputs that still need a shape.
  std::vector<const char*> shapeless() const;
  /// The shape inputs that still need values.
  std::vector<const char*> valueless() const;
  std::int64_t most_bytes(int index) const;

  void set_address(int index, void* address);
  /// Of a shape input. They are copied, and last until it is given an address.
  void set_values(int index, const std::int32_t* values);
  bool has_own_values(int index) const { return slots_[index].own_values.has_value(); }
  void* address(int index) const { return slots_[index].address; }
  void set_allocator(int index, IOutputAllocator* allocator);
  IOutputAllocator* allocator(int index) const { return slots_[index].allocator; }

  /// For activations, in every profile.
  void set_memory(void* memory, std::int64_t bytes);
  /// How much of that the shapes that have been set need.
  std::size_t memory_needed() const { return engine_.engine().memory_bytes(profile_, known_shapes()); }

  /// Also fills `timings`, if it is given, and then waits.
  void enqueue(cudaStream_t stream, std::vector<StepTiming>* timings);
  void wait() { context().wait(); }
  /// As the last run left it.
  Tensor debug_tensor(const std::string& name) { return context().output(Facts::debug_port(name)); }

 private:
  struct Slot {
    mutable Extents shape, most;  // Those of an output follow from the inputs'.
    mutable bool is_copied = false;
    void* address = nullptr;
    IOutputAllocator* allocator = nullptr;
    bool is_bound = false;
    bool is_given = false;             // The user has set its shape.
    std::optional<Tensor> own_values;  // On the host.
    std::optional<Tensor> staged;      // The device's copy of an input that is on the host.
  };

  struct OpenProfile {
    int generation;
    std::shared_ptr<const Engine> engine;
    Context context;
  };

  void open();
  Context& context() { return contexts_.at(profile_).context; }
  void take_shapes_from_profile();
  void forget_bindings();
  std::map<std::string, Extents> known_shapes() const;
  void infer_outputs() const;
  void follow_shape_inputs() const;
  bool needs_staging(int index) const;
  void allocate(int index, std::size_t bytes, cudaStream_t stream);
  void bind(int index, cudaStream_t stream);
  void deliver(int index, cudaStream_t stream);

  CudaEngine engine_;
  Device device_;
  std::vector<Slot> slots_;
  mutable bool outputs_are_inferred_ = false;
  int profile_ = 0;
  std::optional<Tensor> memory_;
  std::optional<Stream> stream_;
  mutable std::optional<std::string>
      followed_values_;            // The bytes of the shape inputs, if the outputs follow from them.
  std::optional<Event> last_run_;  // Only where a context's own order of runs is not enough.
  // All are kept, because a graph that the caller captured on a profile refers to its context's memory.
  std::map<int, OpenProfile> contexts_;
  std::vector<OpenProfile> captured_;  // Those from before a refit, which such graphs still use.
};

}  // namespace ingot::nv
