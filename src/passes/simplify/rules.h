// The rules that simplify() and specialise() are made of. Those in constants.h are the rest.
#pragma once

#include "passes/rewrite.h"

namespace ingot::passes {

// ---- Tidying. These bring equal things to one spelling, and make no large constant.

/// Drops identities, puts constants on the right and moves Broadcasts after Maps.
Replacement tidy_arithmetic(Value value, const Sweep& sweep);
/// Shortens chains of views.
Replacement tidy_views(Value value, const Sweep& sweep);
/// Decides conditions on positions, and turns a Gather of evenly spaced positions into views.
Replacement resolve_positions(Value value, const Sweep& sweep);
/// The element `at` of an integer or boolean value that follows from positions alone.
/// `stand_in` is asked first about each value on the way, and may give an Expr for it.
using StandIn = std::function<std::optional<Expr>(Value, const Coords&)>;
std::optional<Expr> formula_of(Value value, const Coords& at, const StandIn& stand_in = {});
/// Makes one read of the two Slices and the Concat that rotate an axis.
Replacement recognise_rotation(Value value, const Sweep& sweep);
/// Makes one Slice of a Concat's neighbours that were neighbours in their source too.
Replacement join_slices(Value value, const Sweep& sweep);
Replacement fold_padding(Value value, const Sweep& sweep);
/// A nearest-neighbour upsampling into the convolution that follows.
Replacement fold_upsampling(Value value, const Sweep& sweep);
/// The part of a 1x1 convolution that reads such an upsampling, through a concatenation, moves before it.
Replacement mix_before_upsampling(Value value, const Sweep& sweep);

// ---- Recognition

Replacement recognise_norm(Value value, const Sweep& sweep);
Replacement recognise_softmax(Value value, const Sweep& sweep);
/// Weights of 4 or 8 bits that are dequantised in blocks along the depth of a MatMul.
Replacement recognise_packed_weights(Value value, const Sweep& sweep);
Replacement recognise_gelu(Value value, const Sweep& sweep);
Replacement recognise_attention(Value value, const Sweep& sweep);
/// Takes scales, repeated heads and needless biases out of an Attention's operands.
Replacement tidy_attention(Value value, const Sweep& sweep);

// ---- Restructuring

/// Moves constant scales after a Conv or MatMul into its weights, and sums its biases.
Replacement fold_into_weights(Value value, const Sweep& sweep);
/// Gives a dense layer the rows that it had before they were flattened, as they are for a Gemm.
Replacement unflatten_rows(Value value, const Sweep& sweep);
/// Computes only the rows that a Slice keeps.
Replacement push_slice(Value value, const Sweep& sweep);
/// Turns transposed convolutions into plain ones, and those over the patches of an image into MatMuls.
Graph rewrite_convolutions(Graph graph);
/// Makes one product of the MatMuls that multiply one value by constant weights.
Graph merge_siblings(const Graph& graph);

}  // namespace ingot::passes
