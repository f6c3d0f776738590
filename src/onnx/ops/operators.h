// The table of operators. Each family keeps its rows beside its rules, in one file of ops/.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// Builds a node's outputs, in order. It may leave out those that the node does not want.
using Rule = Items (*)(NodeContext&);

struct Operator {
  std::string_view name;  ///< Such as "Conv", or "com.microsoft.Gelu" outside the default domain.
  Rule rule;
  std::string_view note = {};  ///< For docs/operators.md: a limit, or a choice that the specification leaves open.
};
using Operators = std::vector<Operator>;

/// Every row, by name.
const Operators& all_operators();
/// Null if there is no such row.
const Operator* find_operator(std::string_view name);

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators cast_operators();
Operators control_operators();
Operators convolution_operators();
Operators generator_operators();
Operators random_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators microsoft_operators();
Operators movement_operators();
Operators ngram_operators();
Operators normalisation_operators();
Operators quantisation_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators tensorrt_operators();

}  // namespace ingot::importer
