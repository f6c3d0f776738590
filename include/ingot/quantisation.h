// Running a float model in 8 bits. docs/quantisation.md is the guide.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/model.h"

namespace ingot {

/// By ONNX tensor name: the largest magnitude that 8 bits are to hold. Calibration adds those of some single channels.
using Ranges = std::map<std::string, double>;

/// Calls `use` with each batch of inputs in turn, or each single sample, which may lack the batch axis. The tensors
/// need only last for that call. A build goes through them once, or several times if it has a max_error.
using Samples = std::function<void(const std::function<void(const Tensors&)>& use)>;

/// How a tensor's range is chosen from the values that it takes.
enum class Calibration { entropy, min_max, percentile };

/// A layer that gets no range from `ranges`, `samples` or `cache` stays in floats.
struct Quantisation {
  /// Or f8e4m3. Or i4, which rounds only the weights of dense layers, in blocks of 32, and needs no ranges.
  DType dtype = DType::i8;
  Ranges ranges;  ///< These take the place of what the samples or the cache say.
  Samples samples;
  /// A calibration cache in TensorRT's format. It is read if it exists, and otherwise written from the samples.
  std::filesystem::path cache;
  Calibration method = Calibration::min_max;
  double percentile = 99.999;
  /// Layers go back to floats, the most sensitive first, until Verification::error over the samples is within this.
  std::optional<double> max_error;
  /// ONNX nodes that are left to BuildOptions::precision. A * in a name stands for any text.
  std::vector<std::string> float_nodes;
  /// With no ranges, samples or cache, makes ranges up. The engine's outputs are then wrong: it is good only for
  /// timing.
  bool placeholder_scales = false;
};

/// How an engine was quantised.
struct QuantisationInfo {
  struct Layer {
    std::string node;
    DType dtype = DType::f32;     ///< Of its activations, i4 for such weights, or the floats that it was left in.
    std::optional<double> error;  ///< Of the outputs, if it alone is quantised. Measured for a max_error.
  };
  /// An element stands for (code - zero_point) * scale. Only a model's own QuantizeLinear can have a zero point.
  struct Codes {
    double scale = 1;
    int zero_point = 0;
  };
  std::vector<Layer> layers;  ///< Those that the build could quantise. None if the model quantises itself.
  Ranges ranges;
  bool has_placeholders = false;
  std::optional<double> error;         ///< Over the samples. Measured for a max_error.
  std::map<std::string, Codes> codes;  ///< Of the inputs and outputs of floats that io_types made i8.
};

/// The .npy files in `folder`, or for a model of several inputs those in a subfolder named after each.
INGOT_API Samples npy_samples(const std::filesystem::path& folder, std::span<const TensorInfo> inputs);

/// The text of a calibration cache in TensorRT's format, to ranges and back.
INGOT_API Ranges parse_calibration_cache(std::string_view text);
INGOT_API std::string calibration_cache_text(const Ranges& ranges, Calibration method);

}  // namespace ingot
