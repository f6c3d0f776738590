// Quantised tasks against the reference evaluator. Every scale is a power of two, so results must be identical.
#include <cmath>
#include <numeric>
#include <set>

#include "cpu/heavy/epilogue.h"
#include "cpu/kernels.h"
#include "cpu/simd/word_gemm.h"
#include "harness.h"
#include "ir/saturation.h"
#include "ir/scalar.h"
#include "lower/lower.h"

namespace ingot::cpu {
namespace {

/// Those before `bounded` are chains of post-ops, and it becomes one when its constants are loaded.
enum class Ending { sums, scaled, clamped, leaky, residual, requantised, table, gated, bounded, absolute };

DType any_codes(Dice& dice) { return dice.pick({DType::u8, DType::i8}); }

Operand columns_last(DType dtype, const Shape& shape, int column_axis) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + column_axis, order.begin() + column_axis + 1, order.end());
  return laid_out(dtype, shape, order);
}

struct Layer {
  Op anchor;
  Shape x, weights, result;
};

Task quantised_task(const Layer& layer, DType operands, Ending ending, Dice& dice) {
  const int axis = is<op::Conv>(layer.anchor) ? 1 : static_cast<int>(layer.result.size()) - 1;
  const DType stored = operands == DType::f32 && dice.one_in(2) ? operands
                       : is_float(operands)                     ? any_codes(dice)
                                                                : operands;
  Task task{.anchor = layer.anchor, .anchor_inputs = 2, .operand_type = operands};
  task.inputs = {dice.one_in(4) ? any_layout(stored, layer.x, dice) : columns_last(stored, layer.x, axis),
                 any_layout(is_float(operands) ? operands : DType::i8, layer.weights, dice)};
  task.inputs[1].constant = true;

  NestBuilder nest(layer.result);
  const Coords& at = nest.axes();
  const Expr columns = layer.result[axis];
  const auto load = [&](const Operand& operand, const Coords& where) {
    task.inputs.push_back(operand);
    return nest.cast(nest.load(static_cast<int>(task.inputs.size()) - 1, operand.dtype, where), DType::f32);
  };
  const auto by_column = [&] { return load(dense(DType::f32, {columns}), {at[axis]}); };
  const auto codes = [&] { return load(columns_last(any_codes(dice), layer.result, axis), at); };
  const auto constant = [&](double value) { return nest.constant(DType::f32, value); };
  Scalar x = nest.anchor(DType::f32);
  if (ending != Ending::sums) x = x * by_column() / (is_float(operands) ? 4 : 256) + by_column();
  if (ending == Ending::clamped) x = nest.apply(Fn::min, {nest.apply(Fn::max, {x, constant(2.5)}), constant(90)});
  if (ending == Ending::bounded) {
    const auto bound = [&] { return load({.offset = dice.between(0, 2), .constant = true}, {}); };
    x = nest.apply(Fn::max, {x, bound()});
    x = nest.apply(Fn::min, {x * 0.125, bound()});
  }
  if (ending == Ending::leaky)
    x = select(nest.apply(Fn::less, {x, constant(0)}), x * (dice.one_in(2) ? by_column() : constant(0.25)), x);
  if (ending == Ending::requantised) x = nest.cast(saturate(x, any_codes(dice)), DType::f32) * 0.5 - 3;
  if (ending == Ending::residual || ending == Ending::requantised) x = (codes() - 7) * 0.25 + x;
  if (ending == Ending::table) {
    const Expr kind = min(at[is<op::Conv>(layer.anchor) ? at.size() - 1 : 0], 1) + min(at[0], 1) * 2;
    x = x - load(dense(DType::f32, {4, columns}), {kind, at[axis]}) * by_column();
  }
  if (ending == Ending::gated) x = nest.cast(saturate(x, DType::i8), DType::f32) * (codes() / 64 + 1);
  if (ending == Ending::absolute) x = nest.apply(Fn::abs, {x});
  if (ending != Ending::sums && !dice.one_in(5)) x = saturate(x, any_codes(dice));
  nest.store(0, at, x);
  task.nest = nest.finish();
  task.outputs = {columns_last(x.dtype, layer.result, axis)};
  return task;
}

/// Codes take their whole range, and floats are signed powers of two.
Buffers exact_buffers(const Task& task, Dice& dice, const Bindings& symbols = {}) {
  Buffers buffers(task, dice, symbols);
  for (int input = 0; input < std::ssize(task.inputs); ++input) {
    const DType dtype = task.inputs[input].dtype;
    for (std::int64_t i = 0, count = buffers.tensor(input).count(); i < count; ++i) {
      const std::int64_t code = dice.between(0, 255) - (dtype == DType::i8 ? 128 : 0);
      buffers.set(input, i,
                  is_float(dtype) ? Number{.real = dice.pick({-1.0, 0.5, 1.0, 2.0})} : Number{.integer = code});
    }
  }
  return buffers;
}

Layer any_product(Dice& dice) {
  Shape x = dice.pick<Shape>({{}, {}, {2}});
  x.emplace_back(dice.pick({1, 3, 9, 13, 16, 25}));
  Shape result = x;
  x.emplace_back(dice.pick({1, 4, 7, 16}));
  result.emplace_back(dice.pick({1, 5, 32, 37}));
  return {op::MatMul{}, x, {x.back(), result.back()}, result};
}

/// `channels` and `filters` are those of one group.
Layer any_filtering(std::int64_t groups, std::int64_t channels, std::int64_t filters, bool transposed, Dice& dice) {
  op::Conv conv{.groups = groups, .transposed = transposed};
  Layer layer{.x = {dice.between(1, 2), groups * channels}};
  layer.weights = transposed ? Shape{channels, filters} : Shape{groups * filters, channels};
  layer.result = {layer.x[0], groups * filters};
  for (std::int64_t rank = dice.pick({1, 2, 2}), axis = 0; axis < rank; ++axis) {
    const std::int64_t size = dice.between(1, 3), stride = dice.pick({1, 1, 2}), dilation = dice.pick({1, 1, 2});
    const std::int64_t before = dice.pick({0, 0, 1, 2}), after = dice.between(0, 1), extent = dice.between(2, 8 / rank);
    const Expr reach = (size - 1) * dilation + 1 - before - after;
    conv.window.size.push_back(size);
    conv.window.strides.push_back(stride);
    conv.window.dilations.push_back(dilation);
    conv.window.pads_before.emplace_back(before);
    conv.window.pads_after.emplace_back(after);
    layer.x.emplace_back(extent);
    layer.weights.emplace_back(size);
    layer.result.push_back(max(transposed ? (extent - 1) * stride + reach : (extent - reach) / stride + 1, 0));
  }
  layer.anchor = conv;
  return layer;
}

Layer any_ungrouped(Dice& dice) {
  const std::int64_t channels = dice.pick({1, 3, 4, 8}), filters = dice.pick({2, 8, 35});
  return any_filtering(1, channels, filters, dice.one_in(4), dice);
}

Ending any_ending(Dice& dice) { return static_cast<Ending>(dice.between(0, static_cast<int>(Ending::absolute))); }

class Quantised : public EachInstructionSet {
 protected:
  void TearDown() override {
    allow_vnni(true);
    EachInstructionSet::TearDown();
  }

  static void check(const Task& task, const Buffers& buffers, const Bindings& symbols = {}) {
    ASSERT_EQ(all_tactics(task, symbols)[0].kernel, "integer");
    for (const bool vnni : {false, true}) {
      allow_vnni(vnni);
      EXPECT_TRUE(matches_reference(task, buffers, {"integer", symbols, vnni ? 2 : 1, 0, 0})) << "VNNI " << vnni;
    }
  }

  template <class Make>
  static void check_layers(unsigned seeds, const Make& make) {
    for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      Dice dice(seed);
      const Layer layer = make(dice);
      const DType operands = any_codes(dice);
      const Task task = quantised_task(layer, operands, any_ending(dice), dice);
      check(task, exact_buffers(task, dice));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, Quantised, testing::ValuesIn(Quantised::available()), Quantised::name);

TEST_P(Quantised, MatrixProducts) { check_layers(60, any_product); }

TEST_P(Quantised, Convolutions) { check_layers(70, any_ungrouped); }

TEST_P(Quantised, GroupedAndDepthwiseConvolutions) {
  check_layers(50, [](Dice& dice) {
    const Ints sizes = dice.pick<Ints>({{5, 1, 1}, {32, 1, 1}, {41, 1, 1}, {12, 1, 3}, {10, 4, 4}, {2, 3, 19}});
    return any_filtering(sizes[0], sizes[1], sizes[2], false, dice);
  });
}

TEST_P(Quantised, ProductsCutIntoBlocks) {
  check_layers(2, [](Dice& dice) {
    return dice.one_in(2) ? Layer{op::MatMul{}, {150, 12}, {12, 70}, {150, 70}}
                          : Layer{op::MatMul{}, {2, 600}, {600, 260}, {2, 260}};
  });
}

TEST_P(Quantised, OneKernelServesEverySize) {
  const Expr rows = Expr::symbol(0, {0, 40});
  Dice dice(1);
  const Task task = quantised_task({op::MatMul{}, {rows, 6}, {6, 9}, {rows, 9}}, DType::i8, Ending::residual, dice);
  for (const std::int64_t size : {1, 2, 40}) check(task, exact_buffers(task, dice, {{0, size}}), {{0, size}});
}

TEST_P(Quantised, TheLargestCodesDoNotSaturate) {
  for (const auto& [dtype, code] : {std::pair(DType::u8, 255), std::pair(DType::i8, -128), std::pair(DType::i8, 127)}) {
    Dice dice(1);
    const Task task = quantised_task({op::MatMul{}, {1, 500}, {500, 2}, {1, 2}}, dtype, Ending::sums, dice);
    Buffers buffers(task, dice);
    for (std::int64_t i = 0; i < buffers.tensor(0).count(); ++i) buffers.set(0, i, {.integer = code});
    for (std::int64_t i = 0; i < buffers.tensor(1).count(); ++i) buffers.set(1, i, {.integer = -128});
    check(task, buffers);
  }
}

TEST_P(Quantised, FloatConvolutionsReadAndWriteCodes) {
  std::set<std::string> tried;
  for (unsigned seed = 0; seed < 30 && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Layer layer = any_ungrouped(dice);
    const Task task = quantised_task(layer, DType::f32, any_ending(dice), dice);
    const Buffers buffers = exact_buffers(task, dice);
    for (const Tactic& tactic : all_tactics(task, {})) {
      tried.insert(tactic.kernel);
      EXPECT_TRUE(matches_reference(task, buffers, {tactic.kernel, {}, 1, 0, 0})) << "\nseed " << seed;
    }
  }
  EXPECT_EQ(tried, with_onednn({"image", "direct", "nest"}));
}

TEST(QuantisedChain, CommonEpiloguesBecomePostOps) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Ending ending = any_ending(dice);
    const Task task = quantised_task({op::MatMul{}, {8, 8}, {8, 8}, {8, 8}}, DType::u8, ending, dice);
    EXPECT_EQ(match_chain(task, {}, -1).has_value(), ending < Ending::bounded) << text(task);
  }
}

TEST(QuantisedPool, MatchesTheReference) {
  for (unsigned seed = 0; seed < 40 && !HasFailure(); ++seed) {
    Dice dice(seed);
    Layer layer = any_filtering(dice.pick({2, 16, 37}), 1, 1, false, dice);
    if (layer.x.size() != 4) continue;
    const DType dtype = any_codes(dice);
    const op::Pool pool{.window = std::get<op::Conv>(layer.anchor).window};
    const Task task{.nest = lower(pool, std::vector<Type>{{dtype, layer.x}}, std::vector<Type>{{dtype, layer.result}}),
                    .inputs = {columns_last(dtype, layer.x, 1)},
                    .outputs = {columns_last(dtype, layer.result, 1)},
                    .meaning = pool};
    EXPECT_TRUE(matches_reference(task, exact_buffers(task, dice), {"pool", {}, 2})) << "\nseed " << seed;
  }
}

}  // namespace
}  // namespace ingot::cpu
