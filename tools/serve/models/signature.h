// A model's inputs and outputs as its clients see them.
#pragma once

#include "ingot/engine.h"
#include "serve/models/config.h"

namespace ingot_tools::serve {

struct Port {
  std::string name;
  ingot::DType dtype;
  ingot::Extents shape;         ///< With the batch, and -1 where any size will do.
  ingot::Extents engine_shape;  ///< It differs only if the configuration reshapes the tensor.
  std::vector<std::string> labels;

  ingot::Extents to_engine(const ingot::Extents& given) const;
  ingot::Extents from_engine(const ingot::Extents& made) const;
};

struct Signature {
  std::vector<Port> inputs, outputs;
  std::int64_t max_batch_size = 0;  ///< The most rows in one request, or 0 if the first axis is like any other.

  /// Fails where the configuration contradicts the engine, and adds to it the tensors that it leaves out. Files of
  /// labels lie in `folder`.
  static Signature of(const ingot::Engine& engine, ModelConfig& config, const std::filesystem::path& folder);

  /// Their places. These fail for a name that is not there.
  std::size_t input(std::string_view name) const;
  std::size_t output(std::string_view name) const;
};

}  // namespace ingot_tools::serve
