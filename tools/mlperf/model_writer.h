#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ingot/engine.h"

namespace ingot_tools::harness {

/// Writes the small ONNX models, of opset 13, that move samples about on a device. Values go by their names.
class ModelWriter {
 public:
  using Attributes = std::map<std::string, std::variant<std::int64_t, ingot::Extents>>;

  /// A dimension of -1 is dynamic.
  std::string input(const std::string& name, ingot::DType dtype, const ingot::Extents& shape);
  std::string constant(const ingot::Tensor& tensor);
  std::string integers(ingot::Extents values);
  std::string node(const std::string& op_type, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});

  /// An untuned engine, whose one output is `value` under the name "result".
  ingot::Engine build(const std::string& value, ingot::Device device, std::vector<ingot::Profile> profiles = {}) const;

 private:
  std::string new_name() { return "value" + std::to_string(values_++); }

  std::string graph_;
  int values_ = 0;
};

}  // namespace ingot_tools::harness
