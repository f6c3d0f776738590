// A stock plugin's fields. TensorRT takes them as raw numbers, so exporters write one as a number, a list or a tensor.
#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

class Fields {
 public:
  explicit Fields(NodeContext& n) : n_(n) { n.ignore({"plugin_version", "plugin_namespace", "name"}); }

  double real(std::string_view field, std::optional<double> otherwise = std::nullopt) const {
    const std::vector<double> numbers = n_.numbers(field);
    if (numbers.size() > 1 || (numbers.empty() && !otherwise)) invalid("attribute '{}' must hold one number", field);
    return numbers.empty() ? *otherwise : numbers[0];
  }
  std::int64_t integer(std::string_view field, std::optional<double> otherwise = std::nullopt) const {
    return static_cast<std::int64_t>(real(field, otherwise));
  }
  bool flag(std::string_view field, bool otherwise = false) const { return real(field, otherwise ? 1 : 0) != 0; }
  /// For the height and the width.
  Ints pair(std::string_view field, double otherwise) const {
    std::vector<double> numbers = n_.numbers(field);
    numbers.resize(2, numbers.empty() ? otherwise : numbers[0]);
    return {numbers.begin(), numbers.end()};
  }

 private:
  NodeContext& n_;
};

}  // namespace ingot::importer
