// Checks one folder in ONNX's test layout: model.onnx, and test_data_set_*/ with input_N.pb and output_N.pb.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "ingot/options.h"

namespace ingot::conformance {

enum class Mode {
  engine,     ///< Builds, saves, loads and runs an engine.
  reference,  ///< Runs the imported graph on the reference evaluator.
  compile,    ///< Plans for an H100 and compiles the kernels, which needs no GPU. Nothing is run.
};

struct Settings {
  Mode mode = Mode::engine;
  std::string device;  ///< Empty for the default.
  Precision precision = Precision::as_model;
  int effort = 0, threads = 0;
  double rtol = 1e-3, atol = 1e-7;  ///< ONNX's own.
  /// If given, floats are compared by the norm of their difference over the norm of what was expected.
  std::optional<double> norm;
};

enum class Outcome { passed, refused, wrong, failed };

struct Result {
  Outcome outcome = Outcome::failed;
  std::string detail;
};

Result check(const std::filesystem::path& folder, const Settings& settings);

}  // namespace ingot::conformance
