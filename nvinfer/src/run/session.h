#pragma once

#include <optional>
#include <vector>

#include "run/engine.h"

namespace ingot::nv {

/// An ingot::Context, with the shapes and raw addresses that the user has set so far. Indices are those of bindings.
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
  std::int64_t most_bytes(int index) const;

  void set_address(int index, void* address);
  void* address(int index) const { return slots_[index].address; }
  void set_allocator(int index, IOutputAllocator* allocator);
  IOutputAllocator* allocator(int index) const { return slots_[index].allocator; }

  /// Also fills `timings`, if it is given, and then waits.
  void enqueue(cudaStream_t stream, std::vector<StepTiming>* timings);
  void wait() { context_->wait(); }

 private:
  struct Slot {
    mutable Extents shape, most;  // Those of an output follow from the inputs'.
    mutable bool is_copied = false;
    void* address = nullptr;
    IOutputAllocator* allocator = nullptr;
    bool is_bound = false;
  };

  void open();
  void infer_outputs() const;
  void allocate(int index, std::size_t bytes, cudaStream_t stream);
  void bind(int index, cudaStream_t stream);
  void deliver(int index, cudaStream_t stream);

  CudaEngine engine_;
  Device device_;
  std::vector<Slot> slots_;
  mutable bool outputs_are_inferred_ = false;
  int profile_ = 0, generation_ = 0;
  std::optional<Stream> stream_;
  std::optional<Context> context_;
};

}  // namespace ingot::nv
