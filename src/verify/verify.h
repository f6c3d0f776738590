#pragma once

#include <span>

#include "format/codec.h"
#include "ingot/engine.h"
#include "runtime/program.h"

namespace ingot {

/// Compares `program`, which was made from `model` and is loaded on `device`, with the graph `original` in its own
/// types and with no pass applied. The inputs are on the host, in order, and have been checked.
Verification verify_program(const Program& program, Device device, const Model& model, const Graph& original,
                            std::span<const Tensor> inputs);

}  // namespace ingot
