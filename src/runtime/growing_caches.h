#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/present.h"
#include "runtime/program.h"

namespace ingot {

/// Makes one context's caches grow in place when their presents come back as pasts. A plan's caches have one capacity,
/// so in each run either all do or none.
class GrowingCaches {
 public:
  /// What to run in place of the caller's own arguments.
  struct Arguments {
    std::vector<Tensor> inputs, destinations;
    std::int64_t capacity = 0;
  };

  /// `finished` is the event that is recorded after each run.
  GrowingCaches(const Program& program, RunState& state, std::shared_ptr<void> finished);

  /// Must come before each run, on the state's stream. Null if the caches stay dense in this one.
  const Arguments* arrange(std::span<const Tensor> inputs, std::span<const Tensor> destinations);
  /// An output of the last run, if that grew it in place.
  std::optional<Tensor> grown(std::size_t output);
  /// The same tensor, but if it is a present, one that can be recognised when it comes back.
  Tensor marked(std::size_t output, const Tensor& dense) const;

 private:
  /// Moving a cache into a room and out again costs as much as many runs that copy it.
  static constexpr int kDenseRunsAfterAReading = 32;

  struct Slot {
    const Cache& cache;
    Present::Contents past;                   // Of the last run.
    Extents shape;                            // Of its present.
    std::shared_ptr<Room> room;               // Where that lies, if it grew in place.
    std::vector<std::shared_ptr<Room>> made;  // The latest, to be used again when nobody holds them.
    // A pointer from data() lasts without its tensor, and may be the next run's input.
    std::shared_ptr<Present> present, earlier_copy;
  };

  bool are_fed_back(std::span<const Tensor> inputs, std::span<const Tensor> destinations);
  void forget_present(Slot& slot);
  std::int64_t choose_capacity() const;
  void place(Slot& slot, const Tensor& past);
  std::shared_ptr<Room> empty_room(Slot& slot);

  const Program& program_;
  RunState& state_;
  std::shared_ptr<void> finished_;
  std::vector<Slot> slots_;  // None unless all the caches can grow like this.
  std::vector<Slot*> slot_of_output_;
  int dense_runs_left_ = 0;
  Arguments arguments_;
};

}  // namespace ingot
