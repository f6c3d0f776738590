#include "onnx/ops/operators.h"

#include <algorithm>

namespace ingot::importer {

const Operators& all_operators() {
  static const Operators table = [] {
    Operators rows;
    for (const auto family :
         {activation_operators,    arithmetic_operators,   attention_operators, cast_operators,
          control_operators,       convolution_operators,  generator_operators, indexing_operators,
          matrix_operators,        microsoft_operators,    movement_operators,  ngram_operators,
          normalisation_operators, quantisation_operators, random_operators,    recurrent_operators,
          reduction_operators,     resize_operators,       sampling_operators,  selection_operators,
          sequence_operators,      shape_operators,        signal_operators,    tensorrt_operators}) {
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

}  // namespace ingot::importer
