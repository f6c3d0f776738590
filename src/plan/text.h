// Short descriptions, for logs, errors and profiles. The complete forms are text() in plan.h and ir/.
#pragma once

#include <span>
#include <string>

#include "ir/origins.h"
#include "plan/plan.h"

namespace ingot {

/// Such as "3", "1 to 8" or "1 or more".
std::string range_text(Interval range);
/// Such as "NVIDIA H100 80GB HBM3 (cuda, architecture 90, 132 processors, 232448 shared bytes)". It is complete.
std::string text(const Target& target);
/// Such as "conv f16[1, 64, 56, 56], f16[64, 64, 3, 3] -> f16[1, 64, 56, 56]".
std::string summary(const Task& task, const Bindings& symbols = {});
/// Its task and tactic, or its host op.
std::string summary(const Plan& plan, const Step& step, const Bindings& symbols = {});
/// Such as "conv" or "elementwise".
std::string_view kind_of(const Plan& plan, const Step& step);
/// Its kind, its position among the steps of `plan`, and its ONNX nodes. It is the same at any shape.
std::string name_of(const Plan& plan, const Step& step);

}  // namespace ingot
