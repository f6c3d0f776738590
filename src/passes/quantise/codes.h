// Quantising and dequantising, as the Maps that they are. *Codes* are the 8-bit values in between.
#pragma once

#include "passes/rewrite.h"

namespace ingot::passes {

/// saturate(round(x / scale) + zero), with one scale and zero for the whole tensor.
struct Quantised {
  Value x;
  DType dtype;
  double scale = 1, zero = 0;

  static std::optional<Quantised> of(Value codes);
  /// The codes of another value.
  Value applied_to(Value other) const;
};

/// (codes - zero) * scale. The zero and the scale broadcast, and need not be constant.
struct Dequantised {
  Value codes;
  std::optional<Value> zero, scale;

  /// Of an f32, or of an i32 that has no scale.
  static std::optional<Dequantised> of(Value value);
  bool is_per_tensor() const;
  /// What other codes stand for, in f32.
  Value applied_to(Value other) const;
};

/// An operand of a product as codes. A model in 16 bits rounds what it dequantises, which their product need not do.
std::optional<Dequantised> factor_of(Value operand);
/// The MatMul or Conv `layer`, on codes.
Value product_of_codes(Value layer, Value x, Value weights);

/// Whether anything in the graph, or in one nested in it, has a quantised type.
bool has_codes(const Graph& graph);

/// Has views, max pools, padding and concatenation work on codes: quantising moves before them, and dequantising after.
Replacement keep_codes(Value value, const Sweep& sweep);
/// Stores codes as i8 instead of u8, or the reverse, if that makes their zero 0.
Replacement remove_zero_point(Value value, const Sweep& sweep);
/// Has an 8-bit image convolved as it comes, with its normalisation moved into the weights and the bias.
Replacement fold_image_scaling(Value layer, const Sweep& sweep);

}  // namespace ingot::passes
