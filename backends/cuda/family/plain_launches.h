#pragma once

#include "cuda/family/packing.h"

namespace ingot::cuda {

/// A step that always launches the same functions, whose only parameter is the Arguments of emit/body.h.
struct PlainLaunches {
  struct One {
    Expr blocks;
    std::int64_t threads = 0, shared_bytes = 0;
    std::int64_t parts = 1;  ///< The grid's height.
    std::string function = "run";
  };
  std::vector<One> launches;
  std::vector<Packing> packings;
  Expr workspace_bytes;
};

/// `printed` is the task whose Arguments the source has.
std::unique_ptr<Kernel> load_plain(const Loading& loading, const Task& printed, const PlainLaunches& step);

}  // namespace ingot::cuda
