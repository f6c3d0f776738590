// What the models of ai.onnx.ml have in common.
#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// Input 0 as [samples, features]. A vector is one sample.
Value samples_of(NodeContext& n, DType dtype = DType::f32);
/// An attribute's numbers as a matrix with this many rows.
Value matrix_of(NodeContext& n, std::string_view attribute, std::int64_t rows);

enum class Transform : std::uint8_t { none, softmax, logistic, softmax_of_nonzero, probit };
Transform transform_of(NodeContext& n);
/// Of [samples, scores].
Value transformed(Value scores, Transform transform);

/// The classes' labels, which must be integers.
Value labels_of(NodeContext& n, std::string_view attribute);
/// The label of each sample's highest score.
Value best_label(Value labels, Value scores);

}  // namespace ingot::importer
