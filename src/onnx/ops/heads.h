// The parts of attention that ONNX's operators and Microsoft's have in common.
#pragma once

#include "onnx/rule/node_context.h"

namespace ingot::importer {

/// [batch, tokens, heads * size] as [batch, heads, tokens, size], and back.
Value split_heads(Value x, const Expr& heads);
Value merge_heads(Value x);

/// The keys or values of input `past`, if the node has it, followed by the new ones.
Value after_past(NodeContext& n, int past, Value x);

/// Whether a score is minus infinity.
Value is_hidden(Value score);

/// The sum of everything that is added to the scores.
class ScoreBias {
 public:
  void add(Value bias);
  /// Adds `penalty` where `allowed` is false.
  void allow(Value allowed, double penalty);
  /// Lets query i see the keys up to i + `offset`.
  void make_causal(Value q, Value k, Value offset);

  /// Makes the last of one more than `keys` a key with this score, for each head.
  void add_sink(Value scores, const Expr& keys);

  /// Attends, with the node's attribute "scale" if it is there and not 0.
  Value attend(NodeContext& n, Value q, Value k, Value v) const;

  struct Stages {
    Value scores, capped, biased, shares, result;
  };
  /// For a node that has the attribute "softcap" or gives its scores, which a fused kernel never stores.
  Stages attend_in_stages(NodeContext& n, Value q, Value k, Value v) const;

 private:
  /// The biased scores. Where the bias is minus infinity so are they, whatever the key holds.
  Value added_to(Value scores) const;

  std::optional<Value> sum_;
};

/// Rotates pairs of the first features of each head of [batch, heads, tokens, size]. The pairs are neighbours if
/// `interleaved`, and otherwise half the rotated width apart. The angles are given as [batch, tokens, pairs].
Value rotate(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace ingot::importer
