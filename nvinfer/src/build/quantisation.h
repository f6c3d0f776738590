// Calibrators and dynamic ranges.
#pragma once

#include "build/config.h"
#include "build/graph.h"

namespace ingot::nv {

/// Null unless the flags ask for 8 bits, and a calibrator or dynamic ranges give the scales. It has samples only if
/// the calibrator has no cache.
std::optional<Quantisation> quantisation_of(const Graph& graph, const Config& config,
                                            const std::map<std::string, DType>& io_types);

/// Gives the calibrator the ranges that the build found, if it calibrated.
void write_calibration(const Graph& graph, IInt8Calibrator& calibrator, Calibration method, const Engine& engine);

}  // namespace ingot::nv
