// A DequantizeLinear in blocks arrives as (codes - spread zero points) * spread scales, with casts between them.
#include "passes/constants.h"
#include "passes/match.h"
#include "passes/packed_codes.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

bool is_floats(Value value) { return is_real(value.dtype()); }

Value before_widening(Value value) {
  const bool widens =
      is_map(value, Fn::cast) && is_floats(value) && size_of(value.input(0).dtype()) < size_of(value.dtype());
  return widens ? before_widening(value.input(0)) : value;
}

/// A constant with one number for each block along an axis of a matrix.
struct PerBlock {
  Value table;
  std::int64_t block;
};

std::optional<PerBlock> per_block(Value value, int axis) {
  const Value spread = before_widening(value);
  if (const auto* transpose = spread.as<op::Transpose>(); transpose != nullptr && spread.rank() == 2)
    return per_block(spread.input(0), static_cast<int>(transpose->order[axis]));
  const auto* custom = spread.as<op::Custom>();
  if (custom == nullptr || custom->nest.code.size() != 2 || spread.node().inputs.size() != 1) return std::nullopt;
  const Value table = spread.input(0);
  if (spread.rank() != 2 || table.rank() != 2 || !is_constant(table) || product(table.shape()) == 0)
    return std::nullopt;
  const std::int64_t block = spread.dim(axis).offset() / table.dim(axis).offset();
  if (block == 0 || block % op::Coding::kLeastBlock != 0 || spread.dim(axis) != block * table.dim(axis))
    return std::nullopt;
  const Nest& nest = custom->nest;
  if (extents_of(nest.axes) != spread.shape() || nest.code[1].at != nest.axes) return std::nullopt;
  Coords at = nest.axes;
  at[axis] = at[axis] / block;
  if (nest.code[0].opcode != Opcode::load || nest.code[0].guard != 1 || nest.code[0].at != at) return std::nullopt;
  return PerBlock{axis == 0 ? transposed(table) : table, block};
}

}  // namespace

Replacement recognise_packed_weights(Value value, const Sweep& /*sweep*/) {
  if (!value.as<op::MatMul>() || value.input(1).rank() != 2 || !static_extents(value.input(1).shape()))
    return std::nullopt;
  const Value weights = value.input(1);
  Value scaled = weights;
  int axis = 0;  // Along the depth.
  for (; scaled.as<op::Transpose>() || (is_map(scaled, Fn::cast) && is_floats(scaled.input(0)));
       scaled = scaled.input(0)) {
    if (const auto* transpose = scaled.as<op::Transpose>()) axis = static_cast<int>(transpose->order[axis]);
  }
  if (!is_map(scaled, Fn::multiply)) return std::nullopt;
  for (const auto& [steps, factor] : either_order(scaled)) {
    const std::optional<PerBlock> scales = per_block(factor, axis);
    const bool has_zeros = is_map(steps, Fn::subtract);
    const Value codes = before_widening(has_zeros ? steps.input(0) : steps);
    const std::optional<PerBlock> zeros = has_zeros ? per_block(steps.input(1), axis) : std::nullopt;
    if (!scales || !is_floats(scales->table) || (has_zeros && (!zeros || zeros->block != scales->block))) continue;
    if (!is_constant(codes) || codes.shape() != scaled.shape() || factor.shape() != scaled.shape()) continue;
    const DType dtype = codes.dtype();
    if (dtype != DType::i4 && dtype != DType::u4 && dtype != DType::i8 && dtype != DType::u8) continue;

    Builder& builder = *value.builder;
    const std::int64_t bits = dtype == DType::i4 || dtype == DType::u4 ? 4 : 8;
    const op::Coding coding{bits, scales->block, is_signed(dtype) ? 1 << (bits - 1) : 0};
    const std::int64_t depth = weights.dim(0).offset(), columns = weights.dim(1).offset();
    const Tensor given = contents(builder.graph(), codes.id);
    const auto code = [&, bytes = static_cast<const std::uint8_t*>(given.data())](std::int64_t k, std::int64_t column) {
      return static_cast<int>((bytes[axis == 0 ? k * columns + column : column * depth + k] + coding.zero) %
                              (1 << bits));
    };
    std::vector stored{builder.constant(packed_codes(depth, columns, bits, code)), folded(scales->table)};
    if (zeros) stored.push_back(folded(builder.cast(zeros->table, DType::f16) + static_cast<double>(coding.zero)));
    const Value unpacked = builder.add(op::Unpack{coding}, stored, {{stored[1].dtype(), weights.shape()}})[0];
    return builder.matmul(value.input(0), builder.cast(unpacked, weights.dtype()));
  }
  return std::nullopt;
}

}  // namespace ingot::passes
