#pragma once

#include "cuda/device/gpu.h"
#include "cuda/family/packing.h"

namespace ingot::cuda {

/// A step that is one launch of the function `run`, whose only parameter is the Arguments of emit/body.h.
struct SingleKernel {
  Expr blocks;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  std::vector<Packing> packings;
};

/// `task` is the one whose Arguments were printed.
std::unique_ptr<Kernel> load_single_kernel(const Loading& loading, const Task& task, const SingleKernel& kernel);

}  // namespace ingot::cuda
