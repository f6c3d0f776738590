#pragma once

#include <span>
#include <string>

#include "ingot/quantisation.h"
#include "plan/plan.h"

namespace ingot {

/// Engine::layer_info() for a plan with these inputs and outputs, at these sizes.
std::string layer_info(const Plan& plan, Device device, const Bindings& symbols, std::span<const TensorInfo> inputs,
                       std::span<const TensorInfo> outputs, const QuantisationInfo& quantisation);

}  // namespace ingot
