// What the interpreter runs: lists of steps, each of which works on a whole block of points at once.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "cpu/nest/schedule.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// One thread's state.
struct Frame {
  void** registers;    ///< Where each one's values are: at its home, or for a plain load still in the tensor.
  std::byte* storage;  ///< The registers' homes.
  const std::size_t* homes;
  void* const* buffers;
  Fault* fault;
  std::int64_t rows = 1, columns = 1;  ///< Of the current block.

  template <class T>
  T* values(int index) const {
    return static_cast<T*>(registers[index]);
  }
  std::int64_t rows_of(Variation variation) const { return variation & kByRow ? rows : 1; }
  std::int64_t columns_of(Variation variation) const { return variation & kByColumn ? columns : 1; }
  std::int64_t count(Variation variation) const { return rows_of(variation) * columns_of(variation); }
};

struct Program {
  using Steps = std::vector<std::function<void(Frame&)>>;
  struct Counter {
    int origin;  ///< The register that holds the axis's first index in the block.
    Role role;
    std::int64_t extent, step, trips;
  };
  struct Stage {
    Steps before;  ///< Starts the reductions.
    std::vector<Counter> counters;
    Steps body;
  };

  Steps prologue;  ///< Fills the constants, once for each thread.
  std::vector<Counter> counters;
  std::vector<Stage> stages;
  std::vector<std::size_t> homes;  ///< Of each register, in bytes. Those never live together may share one.
  std::size_t storage_bytes = 0;
};

/// The last step in binding a Nest. `task` gives only the types of the operands.
Program make_program(const Task& task, const Nest& flattened, const Schedule& schedule);

}  // namespace ingot::cpu
