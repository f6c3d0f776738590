// A summary of what each step of a run wrote, from which verification finds the first that went wrong.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/observer.h"

namespace ingot {

struct TracedStep {
  std::vector<std::string> origins;
  std::string tactic;
  std::vector<std::size_t> producers;  ///< The earlier steps whose results it reads.
  bool is_on_host = false;             ///< Then its results are not summarised.
  bool rounds = false;                 ///< It may work in 16 bits, so that FP32 would change its result.
  bool chooses = false;                ///< It gives indices or truths, which the least error can change entirely.

  // Of its first result. A step that skips padding has only the type and shape.
  DType dtype = DType::f32;
  Extents shape;
  std::vector<double> samples;  ///< At places that depend only on the shape, not on the layout.
  double largest = 0;           ///< The greatest finite magnitude.
  std::int64_t non_finite = 0;

  /// The greatest finite magnitude among the operands that it rounds to FP16 itself.
  double largest_rounded = 0;
  /// The relative error against the reference evaluator, given the very same inputs, and what its types allow.
  double kernel_error = 0, kernel_tolerance = 0;
};

class Trace final : public Observer {
 public:
  explicit Trace(bool checks_kernels) : checks_kernels_(checks_kernels) {}
  void run(const ReadyStep& ready) override;
  void host_step_took(const Plan& plan, const Step& step, double milliseconds) override;

  std::vector<TracedStep> steps;

 private:
  TracedStep& add(const Plan& plan, const Step& step);

  bool checks_kernels_;
  std::multimap<std::pair<const Plan*, int>, std::size_t> writers_;  // Of each buffer.
};

}  // namespace ingot
