#include "onnx/rule/operators.h"

#include <algorithm>
#include "onnx/rule/limits.h"

namespace ingot::importer {

const Operators& all_operators() {
  static const Operators table = [] {
    Operators rows;
    for (const auto family : {activation_operators,
                              arithmetic_operators,
                              attention_operators,
                              cast_operators,
                              control_operators,
                              convolution_operators,
                              dropped_operators,
                              dynamic_quantisation_operators,
                              feature_operators,
                              fusion_operators,
                              generator_operators,
                              indexing_operators,
                              linear_model_operators,
                              matrix_operators,
                              microsoft_attention_operators,
                              microsoft_tensor_operators,
                              movement_operators,
                              network_layer_operators,
                              ngram_operators,
                              normalisation_operators,
                              packed_weight_operators,
                              quantisation_operators,
                              random_operators,
                              recurrent_operators,
                              reduction_operators,
                              resize_operators,
                              sampling_operators,
                              selection_operators,
                              sequence_operators,
                              shape_operators,
                              signal_operators,
                              stock_detection_operators,
                              stock_plugin_operators,
                              svm_operators,
                              tree_operators}) {
      std::ranges::copy(family(), std::back_inserter(rows));
    }
    std::ranges::sort(rows, {}, &Operator::name);
    return rows;
  }();
  return table;
}

const Operator* find_operator(std::string_view name) {
  const auto row = std::ranges::lower_bound(all_operators(), name, {}, &Operator::name);
  return row != all_operators().end() && row->name == name ? &*row : nullptr;
}

Items go_on_as(NodeContext& n, std::string_view name, Items inputs) {
  n.replace_inputs(std::move(inputs));
  return find_operator(name)->rule(n);
}

Items apply_operator(NodeContext& n, std::string_view name, Items inputs, Attributes attributes) {
  NodeContext other(n.region, {n.name(), kNewestOpset, std::move(inputs), {true}, std::move(attributes)});
  return find_operator(name)->rule(other);
}

}  // namespace ingot::importer
