#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

/// Where to find an ONNX model. A path converts to it.
struct Onnx {
  Onnx() = default;
  template <std::convertible_to<std::filesystem::path> Path>
  Onnx(const Path& path) : file(path) {}  // NOLINT(google-explicit-constructor)
  /// The bytes must outlive the call that they are given to. External weights are looked for beside `path`.
  explicit Onnx(std::span<const std::byte> contents, std::filesystem::path path = {})
      : file(std::move(path)), bytes(contents) {}

  std::filesystem::path file;
  std::span<const std::byte> bytes;  ///< Read in place of the file, unless they are null.
  /// Initialisers that the model leaves out, on the host. An engine may share their memory, which must never change.
  /// One that has the name of an input fixes its value, so that an If on it keeps only one branch.
  Tensors weights;
};

/// A tensor of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::f32;
  Extents shape;  ///< -1 where a dimension is dynamic.

  /// The whole shape of an input that its model declares none for. A build's profile must give it one.
  static constexpr std::int64_t kAnyRank = -2;
  bool has_rank() const { return shape != Extents{kAnyRank}; }
};

struct ModelInfo {
  std::vector<TensorInfo> inputs, outputs;
  std::vector<TensorInfo> tensors;  ///< All those of the main graph: inputs, weights and the results of nodes.
  std::vector<std::string> nodes;   ///< Those that compute something, and so may be in BuildOptions::fp32_nodes.
};

/// The inputs that a model declares. Nothing else in it is checked.
INGOT_API std::vector<TensorInfo> model_inputs(const Onnx& onnx);
/// The files that hold its external weights. They need not exist.
INGOT_API std::vector<std::filesystem::path> model_weight_files(const Onnx& onnx);
/// Imports a model without building it, and so throws for any node that a build would refuse.
INGOT_API ModelInfo model_info(const Onnx& onnx);
/// Whether Ingot or a plugin has this operator. A node may still be refused for its attributes or its types.
INGOT_API bool supports_operator(const std::string& op_type, const std::string& domain = {});

}  // namespace ingot
