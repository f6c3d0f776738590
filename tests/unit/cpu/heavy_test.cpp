// Every kernel that can run a heavy operation, against the reference evaluator, with random shapes and epilogues.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "cpu/heavy/chain.h"
#include "cpu/kernels.h"
#include "harness.h"
#include "ir/nest_builder.h"

namespace ingot::cpu {
namespace {

/// Those before `unmatched` are chains of post-ops.
enum class Tail { none, relu, leaky, clip, gelu, swish, hardswish, residual, scaled, unmatched };

/// Usually dense with `column_axis` last, as the scheduler would have it.
Operand activation(const Shape& shape, int column_axis, Dice& dice) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + column_axis, order.begin() + column_axis + 1, order.end());
  return dice.one_in(4) ? any_layout(DType::f32, shape, dice) : laid_out(DType::f32, shape, order);
}

Operand weights(const Shape& shape, Dice& dice) {
  Operand operand = any_layout(dice.pick({DType::f32, DType::f32, DType::f16, DType::bf16}), shape, dice);
  operand.constant = operand.dtype != DType::f32 || !dice.one_in(3);
  return operand;
}

Task with_tail(const Op& anchor, std::vector<Operand> inputs, const Operand& result, int column_axis, Tail tail) {
  Task task{.anchor = anchor,
            .anchor_inputs = static_cast<int>(inputs.size()),
            .inputs = std::move(inputs),
            .outputs = {result}};
  NestBuilder nest(result.shape);
  const auto load = [&](const Operand& operand, const Coords& at) {
    task.inputs.push_back(operand);
    return nest.load(static_cast<int>(task.inputs.size()) - 1, DType::f32, at);
  };
  const auto by_column = [&] {
    return load(dense(DType::f32, {result.shape[column_axis]}), {nest.axes()[column_axis]});
  };
  const auto constant = [&](double value) { return nest.constant(DType::f32, value); };
  const auto clip = [&](Scalar x, double low, double high) {
    return nest.apply(Fn::min, {nest.apply(Fn::max, {x, constant(low)}), constant(high)});
  };
  Scalar x = nest.anchor(DType::f32);
  if (tail != Tail::none) x = x + by_column();
  if (tail == Tail::residual) x = load(result, nest.axes()) + x;
  if (tail == Tail::relu || tail == Tail::residual) x = nest.apply(Fn::max, {x, constant(0)});
  if (tail == Tail::leaky) x = select(nest.apply(Fn::less, {x, constant(0)}), x * 0.1, x);
  if (tail == Tail::clip) x = clip(x, -1, 2);
  if (tail == Tail::gelu) x = nest.apply(Fn::gelu, {x});
  if (tail == Tail::swish) x = x * nest.apply(Fn::sigmoid, {x});
  if (tail == Tail::hardswish) x = x * clip(x * (1.0 / 6) + 0.5, 0, 1);
  if (tail == Tail::scaled) x = x * by_column() / 3 - 1;
  if (tail == Tail::unmatched) x = load(dense(DType::f16, result.shape), nest.axes()) - nest.apply(Fn::abs, {x});
  nest.store(0, nest.axes(), x);
  task.nest = nest.finish();
  return task;
}

Task with_any_tail(const Op& anchor, std::vector<Operand> inputs, const Shape& result, int column_axis, Dice& dice) {
  return with_tail(anchor, std::move(inputs), activation(result, column_axis, dice), column_axis,
                   static_cast<Tail>(dice.between(0, static_cast<int>(Tail::unmatched))));
}

Task matmul(const Shape& batch, std::int64_t m, std::int64_t n, std::int64_t k, Dice& dice) {
  Shape a, b, result = batch;
  const bool shared = dice.one_in(2);
  for (const Expr& extent : batch) {
    const bool only_b = !shared && dice.one_in(3);
    a.push_back(only_b ? 1 : extent);
    if (!shared) b.push_back(only_b || dice.one_in(2) ? extent : 1);
  }
  a.insert(a.end(), {m, k});
  b.insert(b.end(), {k, n});
  result.insert(result.end(), {m, n});
  const int last = static_cast<int>(result.size()) - 1;
  return with_any_tail(op::MatMul{}, {activation(a, last, dice), weights(b, dice)}, result, last, dice);
}

Task convolution(const op::Conv& conv, const Shape& x, std::int64_t filters, Dice& dice) {
  const op::Window& window = conv.window;
  Shape w = conv.transposed ? Shape{x[1], filters / conv.groups} : Shape{filters, x[1] / conv.groups};
  Shape result{x[0], filters};
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    const Expr reach = (window.size[i] - 1) * window.dilations[i] + 1 - window.pads_before[i] - window.pads_after[i];
    const std::int64_t stride = window.strides[i];
    w.push_back(window.size[i]);
    result.push_back(max(conv.transposed ? (x[i + 2] - 1) * stride + reach + dice.between(0, stride - 1)
                                         : (x[i + 2] - reach) / stride + 1,
                         0));
  }
  return with_any_tail(conv, {activation(x, 1, dice), weights(w, dice)}, result, 1, dice);
}

Task any_convolution(Dice& dice) {
  op::Conv conv{.groups = dice.pick({1, 1, 1, 2, 9}), .transposed = dice.one_in(3)};
  const int most = conv.groups == 1 ? 19 : 2;
  Shape x{dice.between(1, 2), conv.groups * dice.between(1, most)};
  const std::int64_t rank = dice.between(1, 3);
  for (int axis = 0; axis < rank; ++axis) {
    x.push_back(dice.between(1, rank == 3 ? 3 : 12 / rank));
    conv.window.size.push_back(dice.between(1, rank == 3 ? 2 : 3));
    conv.window.strides.push_back(dice.pick({1, 1, 2, rank == 3 ? 1 : 3}));
    conv.window.dilations.push_back(dice.pick({1, 1, 1, 2}));
    conv.window.pads_before.emplace_back(dice.pick({0, 0, 1, 2}));
    conv.window.pads_after.emplace_back(dice.pick({0, 1}));
  }
  return convolution(conv, x, conv.groups * dice.between(1, most), dice);
}

Task three_by_three(const Shape& x, std::int64_t filters, Dice& dice) {
  const auto pads = [&] { return Coords{dice.pick({1, 1, 0, 2}), dice.pick({1, 1, 0})}; };
  Task task = convolution({{{3, 3}, {1, 1}, {1, 1}, pads(), pads()}}, x, filters, dice);
  task.inputs[1].constant = true;
  return task;
}

Task any_attention(Dice& dice) {
  const std::int64_t batch = dice.between(1, 2), groups = dice.between(1, 2), heads = groups * dice.between(1, 2);
  const std::int64_t queries = dice.pick({1, 5, 53}), keys = dice.pick({1, 7, 32, 41});
  const std::int64_t size = dice.pick({1, 8, 13}), value_size = dice.pick({1, 16, 35});
  std::vector<Operand> inputs{activation({batch, heads, queries, size}, 3, dice),
                              weights({batch, groups, keys, size}, dice),
                              activation({batch, groups, keys, value_size}, 3, dice)};
  if (!dice.one_in(3)) {
    const auto or_one = [&](std::int64_t extent) { return dice.one_in(3) ? 1 : extent; };
    inputs.push_back(weights({or_one(batch), or_one(heads), or_one(queries), or_one(keys)}, dice));
  }
  return with_tail(op::Attention{0.7, dice.one_in(2)}, inputs, activation({batch, heads, queries, value_size}, 3, dice),
                   3, Tail::none);
}

class Heavy : public EachInstructionSet {
 protected:
  /// Returns the kernels that it tried.
  template <class Make>
  static std::set<std::string> check_kernels(unsigned seeds, double tolerance, const Make& make) {
    std::set<std::string> tried;
    for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
      Dice dice(seed);
      const Task task = make(dice);
      const Buffers buffers(task, dice);
      for (const Tactic& tactic : all_tactics(task, {})) {
        if (tactic.kernel == "nest" && seed % 8 != 7) continue;
        tried.insert(tactic.kernel);
        EXPECT_TRUE(matches_reference(task, buffers, {tactic.kernel, {}, dice.pick({1, 1, 2}), 1e-5, tolerance}))
            << "\nseed " << seed;
      }
    }
    return tried;
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, Heavy, testing::ValuesIn(Heavy::available()), Heavy::name);

TEST_P(Heavy, MatrixProducts) {
  const auto make = [](Dice& dice) {
    return matmul(dice.pick<Shape>({{}, {}, {3}, {2, 2}}), dice.between(0, 20), dice.pick({1, 5, 16, 37}),
                  dice.pick({0, 1, 4, 9, 30}), dice);
  };
  EXPECT_EQ(check_kernels(100, 1e-5, make), with_onednn({"direct", "nest"}));
}

TEST_P(Heavy, ProductsLargeEnoughToBeCutIntoBlocks) {
  const auto make = [](Dice& dice) {
    const Ints sizes = dice.pick<Ints>({{7, 70, 900}, {150, 20, 40}, {140, 3, 1600}});
    Task task = matmul({}, sizes[0], sizes[1], sizes[2], dice);
    task.inputs[1].constant = true;
    return task;
  };
  EXPECT_EQ(check_kernels(6, 1e-4, make), with_onednn({"direct"}));
}

TEST_P(Heavy, Convolutions) {
  EXPECT_EQ(check_kernels(160, 2e-5, any_convolution), with_onednn({"image", "direct", "nest"}));
}

TEST_P(Heavy, ThreeByThreeConvolutions) {
  const auto make = [](Dice& dice) {
    return three_by_three({dice.between(1, 2), 16, dice.between(1, 9), dice.between(3, 9)}, dice.pick({3, 17}), dice);
  };
  EXPECT_TRUE(check_kernels(16, 1e-4, make).contains("winograd"));
}

TEST_P(Heavy, WinogradWithManyTilesOrManyWeights) {
  Dice dice(1);
  for (const Task& task : {three_by_three({1, 16, 6, 400}, 1, dice), three_by_three({1, 208, 3, 4}, 81, dice)}) {
    EXPECT_TRUE(matches_reference(task, Buffers(task, dice), {"winograd", {}, 2, 1e-5, 5e-4}));
  }
}

TEST_P(Heavy, Attention) { EXPECT_TRUE(check_kernels(30, 1e-5, any_attention).contains("attention")); }

TEST_P(Heavy, AttentionWithEveryKeyMasked) {
  for (const bool zero_empty_rows : {false, true}) {
    const Operand x = dense(DType::f32, {1, 1, 3, 3});
    const Task task = with_tail(op::Attention{1, zero_empty_rows}, {x, x, x, x}, x, 3, Tail::none);
    Dice dice(1);
    Buffers buffers(task, dice);
    for (const int element : {0, 1, 2, 4}) buffers.set(3, element, {.real = -INFINITY});
    EXPECT_TRUE(matches_reference(task, buffers, {"attention"}));
  }
}

TEST(Chain, CommonEpiloguesBecomePostOps) {
  const Operand square = dense(DType::f32, {8, 8});
  for (int tail = 0; tail <= static_cast<int>(Tail::unmatched); ++tail) {
    const Task task = with_tail(op::MatMul{}, {square, square}, square, 1, static_cast<Tail>(tail));
    EXPECT_EQ(match_chain(task, {}, -1).has_value(), static_cast<Tail>(tail) != Tail::unmatched) << text(task);
  }
}

}  // namespace
}  // namespace ingot::cpu
