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
  std::string_view
      name;  ///< Such as "Conv", or "com.microsoft.Gelu" outside the default domain. "trt." stands for any.
  Rule rule;
  std::string_view note = {};  ///< For docs/operators.md: a limit, or a choice that the specification leaves open.
};
using Operators = std::vector<Operator>;

/// Every row, by name.
const Operators& all_operators();
/// Null if there is no such row.
const Operator* find_operator(std::string_view name);

/// Applies another operator's rule to these inputs, with the node's own attributes.
Items go_on_as(NodeContext& n, std::string_view name, Items inputs);
/// The same with these attributes, as the newest opset defines it.
Items apply_operator(NodeContext& n, std::string_view name, Items inputs, Attributes attributes = {});

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators cast_operators();
Operators control_operators();
Operators convolution_operators();
Operators dropped_operators();
Operators dynamic_quantisation_operators();
Operators feature_operators();
Operators fusion_operators();
Operators generator_operators();
Operators indexing_operators();
Operators linear_model_operators();
Operators matrix_operators();
Operators microsoft_attention_operators();
Operators microsoft_tensor_operators();
Operators movement_operators();
Operators network_layer_operators();
Operators ngram_operators();
Operators normalisation_operators();
Operators packed_weight_operators();
Operators quantisation_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators stock_detection_operators();
Operators stock_plugin_operators();
Operators svm_operators();
Operators tree_operators();

}  // namespace ingot::importer
