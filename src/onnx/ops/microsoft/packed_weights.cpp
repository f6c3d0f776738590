// Weights of a few bits each, with a scale for each block of them.
#include <cmath>
#include "onnx/ops/products.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// Element `at` of a table whose last axis is packed into bytes, the first in the lowest bits.
Scalar read_code(CustomBuilder& nest, Value table, Coords at, std::int64_t bits) {
  if (table.dtype() != DType::u8 || bits == 8) return cast(nest.read(table, at), DType::f32);
  const Expr first_bit = at.back() * bits;
  at.back() = first_bit / 8;
  const Scalar byte = cast(nest.read(table, at), DType::i32);
  const Scalar shifted = call(Fn::shift_right, byte, real_index(nest, first_bit % 8, DType::i32));
  return cast(call(Fn::bit_and, shifted, like(byte, (1 << bits) - 1)), DType::f32);
}

std::int64_t bits_of(NodeContext& n) {
  const std::int64_t bits = n.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("weights of {} bits are not supported", bits);
  return bits;
}

Items matmul_n_bits(NodeContext& n) {
  n.ignore({"accuracy_level"});  // It only permits less precision.
  const std::int64_t bits = bits_of(n), block = n.positive("block_size");
  const Expr depth = n.positive("K"), columns = n.positive("N"), blocks = ceil_div(depth, block);
  const Value codes = n.b.reshape(cast(n.input(1), DType::u8), {columns, ceil_div(blocks * block * bits, 8)});
  const Value scales = n.b.reshape(n.input(2), {columns, blocks});
  std::optional<Value> zeros = n.optional(3);
  if (zeros) zeros = n.b.reshape(*zeros, {columns, is_float(zeros->dtype()) ? blocks : ceil_div(blocks * bits, 8)});
  const op::Coding coding{bits, block, 1 << (bits - 1)};
  if (zeros && !is_float(zeros->dtype())) {
    zeros = n.b.generate(scales.shape(), [&](CustomBuilder& nest, const Coords& at) {
      return cast(read_code(nest, *zeros, at, bits), DType::f16);
    });
  }
  Value x = n.input(0, 1, kMaxRank);
  if (n.has(4) || block % op::Coding::kLeastBlock != 0) {
    const Value weights = n.b.generate({depth, columns}, [&](CustomBuilder& nest, const Coords& at) {
      const Coords group{at[1], n.has(4) ? clamped_index(nest.read(n.input(4, 1, 1), {at[0]}), blocks) : at[0] / block};
      const Scalar code = read_code(nest, codes, {at[1], at[0]}, bits);
      const Scalar zero =
          zeros ? cast(nest.read(*zeros, group), DType::f32) : like(code, static_cast<double>(coding.zero));
      return cast((code - zero) * cast(nest.read(scales, group), DType::f32), scales.dtype());
    });
    return {plus_optional(n, matrix_product(x, weights), 5)};
  }
  const Coords none(x.rank(), 0);
  if (depth != blocks * block) x = n.b.pad(x, like(x, 0), none, with(none, x.rank() - 1, blocks * block - depth));
  std::vector<Value> stored{codes, scales};
  if (zeros) stored.push_back(*zeros);
  const Value weights = n.b.add(op::Unpack{coding}, stored, {{scales.dtype(), {blocks * block, columns}}})[0];
  return {plus_optional(n, matrix_product(x, weights), 5)};
}

/// What each of the sixteen codes stands for, as a share of its block's largest magnitude.
std::vector<double> bnb_levels(bool is_normal) {
  if (!is_normal) {  // A sign, two bits of exponent and one of mantissa.
    std::vector<double> levels{0, 0.0625 / 12, 8.0 / 12, 1, 4.0 / 12, 6.0 / 12, 2.0 / 12, 3.0 / 12};
    for (int code = 0; code < 8; ++code) levels.push_back(-levels[code]);
    return levels;
  }
  // Quantiles of the normal distribution, from "QLoRA" (Dettmers and others, 2023), appendix E.
  return {-1,
          -0.6961928009986877,
          -0.5250730514526367,
          -0.39491748809814453,
          -0.28444138169288635,
          -0.18477343022823334,
          -0.09105003625154495,
          0,
          0.07958029955625534,
          0.16093020141124725,
          0.24611230194568634,
          0.33791524171829224,
          0.44070982933044434,
          0.5626170039176941,
          0.7229568362236023,
          1};
}

Items matmul_bnb4(NodeContext& n) {
  n.ignore({"training_mode"});
  const Expr depth = n.positive("K"), columns = n.positive("N"), block = n.positive("block_size");
  const Value codes = n.b.reshape(n.input(1), {ceil_div(columns * depth, 2)});
  const Value scales = n.b.reshape(n.input(2), {ceil_div(columns * depth, block)});
  const Value levels = list_constant(n.b, bnb_levels(n.flag("quant_type")));
  const Value weights = n.b.generate({columns, depth}, [&](CustomBuilder& nest, const Coords& at) {
    const Expr i = at[0] * depth + at[1];
    const Scalar code = read_code(nest, codes, {i + 1 - 2 * (i % 2)}, 4);  // The high half of a byte comes first.
    return cast(nest.read(levels, {clamped_index(code, 16)}) * cast(nest.read(scales, {i / block}), DType::f32),
                scales.dtype());
  });
  return {matrix_product(n.input(0), n.flag("transB", true) ? transposed(weights) : weights)};
}

Items gather_block_quantised(NodeContext& n) {
  const Value table = n.input(0, 1, kMaxRank), indices = n.input(1), scales = n.input(2, table.rank(), table.rank());
  const int axis = checked_axis(n.integer("gather_axis", 0), table.rank()), last = table.rank() - 1;
  const int blocked = checked_axis(n.integer("quantize_axis", 1), table.rank());
  const std::int64_t bits = bits_of(n), block = n.integer("block_size", 128);
  const bool is_packed = table.dtype() == DType::u8;
  const Shape whole = with(table.shape(), last, table.dim(last) * (is_packed ? 8 / bits : 1));
  const Shape blocks = with(whole, blocked, ceil_div(whole[blocked], std::max<std::int64_t>(block, 1)));
  const Value factors = n.b.reshape(scales, blocks);
  std::optional<Value> zeros = n.optional(3);
  if (zeros) zeros = n.b.reshape(*zeros, is_packed ? with(blocks, last, ceil_div(blocks[last] * bits, 8)) : blocks);
  const Shape shape = joined(joined(part(whole, 0, axis), indices.shape()), part(whole, axis + 1));
  return {n.b.generate(shape, [&](CustomBuilder& nest, const Coords& at) {
    const Expr row = wrapped_index(nest.read(indices, part(at, axis, axis + indices.rank())), whole[axis]);
    const Coords source = joined(joined(part(at, 0, axis), {row}), part(at, axis + indices.rank()));
    const Coords group = with(source, blocked, source[blocked] / block);
    const Scalar code = read_code(nest, table, source, bits);
    const Scalar zero = zeros ? read_code(nest, *zeros, group, bits) : like(code, is_packed ? 1 << (bits - 1) : 0);
    return cast((code - zero) * cast(nest.read(factors, group), DType::f32), scales.dtype());
  })};
}

}  // namespace

Operators packed_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", gather_block_quantised},
      {"com.microsoft.MatMulBnb4", matmul_bnb4},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
  };
}

}  // namespace ingot::importer
