#pragma once

#include "cpu/heavy/view.h"

namespace ingot::cpu {

/// Constant weights as GemmKernels reads them: [panels, depth, panel width], in FP32.
class Panels {
 public:
  /// The last axis of `view` is the columns, and the others in row-major order are the depth.
  Panels(const View& view, const void* data);

  std::int64_t count() const { return count_; }
  std::int64_t depth() const { return depth_; }
  const float* at(std::int64_t panel, std::int64_t k) const { return data_.get() + (panel * depth_ + k) * width_; }

 private:
  std::int64_t width_, count_, depth_;
  std::shared_ptr<float> data_;
};

/// Whether input 1 of an anchor can become Panels and then be done without.
bool has_fixed_weights(const Task& task);

}  // namespace ingot::cpu
