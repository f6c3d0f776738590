#include "passes/quantise/quantise.h"
#include "passes/simplify/simplify.h"
#include "passes/target/target.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "compile/compile.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "reference/evaluate.h"
#include "support/blocks.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

template <class Kind>
std::ptrdiff_t count(const Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const Node& node) { return is<Kind>(node.op); });
}

double change_in(const Block& block, const Graph& rewritten, int batch) {
  const std::vector<Tensor> inputs = block.inputs(batch);
  return relative_error(reference::evaluate(rewritten, inputs)[0], reference::evaluate(block.graph, inputs)[0]);
}

TEST(RandomGraphs, KeepTheirMeaningWhenSimplifiedAndCompiled) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Block block = random_block(seed);
    const Graph portable = make_portable(block.graph, Precision::as_model);
    verify(portable);
    Context context = engine_of(portable, Device::cpu()).context();
    for (const int batch : {1, 3}) {
      const std::vector<Tensor> inputs = block.inputs(batch);
      const Tensor expected = reference::evaluate(block.graph, inputs)[0];
      ASSERT_LT(relative_error(context.run({{"x", inputs[0]}}).at("y"), expected), 1e-4) << seed << "\n"
                                                                                         << text(block.graph);
    }
  }
}

TEST(Slices, ThatMeetAgainInAConcatAreOne) {
  Graph graph;
  Builder b(graph);
  const Value x = b.input("x", {DType::f32, {2, 6}});
  const auto columns = [&](int first, int count) { return b.slice(x, {0, first}, {1, 1}, {2, count}); };
  b.output("y", b.concat({columns(0, 1), columns(1, 5), columns(3, 2), columns(0, 3)}, 1));
  const Graph simple = simplify(graph);
  EXPECT_EQ(count<op::Slice>(simple), 2);
  const std::vector<Tensor> inputs{floats({2, 6})};
  EXPECT_EQ(relative_error(reference::evaluate(simple, inputs)[0], reference::evaluate(graph, inputs)[0]), 0);
}

/// Each sequence's queries come after so many keys, as `lengths` makes of an input.
Graph attention_after(const std::function<Value(Value)>& lengths) {
  Graph graph;
  Builder b(graph);
  const Value q = b.input("q", {DType::f32, {2, 1, 3, 4}}), k = b.input("k", {DType::f32, {2, 1, 9, 4}});
  const auto positions = [&](int axis, const Shape& shape) {
    return b.generate(shape, [axis](CustomBuilder& nest, const Coords& at) { return nest.index(at[axis]); });
  };
  const Value last = positions(0, {3, 1}) + lengths(b.input("lengths", {DType::i64, {2, 1, 1, 1}}));
  const Value sees = b.map(Fn::less_equal, {positions(0, {9}), last});
  const Value bias = b.map(Fn::select, {sees, b.scalar(DType::f32, 0), b.scalar(DType::f32, -INFINITY)});
  b.output("y", b.attention(q, k, k, bias, {.scale = 0.5, .zero_empty_rows = true}));
  return graph;
}

TEST(Horizons, MayComeFromDataThatIsNeverNegative) {
  const Graph clamped =
      attention_after([](Value x) { return x.builder->map(Fn::max, {x, x.builder->scalar(DType::i64, 0)}); });
  const Graph found = find_horizons(simplify(clamped));
  EXPECT_EQ(found.type(found.producer(found.outputs[0].value).inputs[3]), (Type{DType::i64, {2, 1, 1, 1}}));
  for (const Extents& lengths : {Extents{0, 4}, {-2, 50}}) {
    const std::vector inputs{floats({2, 1, 3, 4}), floats({2, 1, 9, 4}, 1), integers({2, 1, 1, 1}, lengths)};
    EXPECT_LT(relative_error(reference::evaluate(found, inputs)[0], reference::evaluate(clamped, inputs)[0]), 1e-6);
  }
  const Graph kept = find_horizons(simplify(attention_after([](Value x) { return x; })));
  EXPECT_EQ(kept.type(kept.producer(kept.outputs[0].value).inputs[3]).dtype, DType::f32);
}

TEST(Norms, BetweenProductsAreDeferredWithoutChangingTheResult) {
  const Block block = blocks().back();
  const Graph simple = simplify(block.graph), deferred = defer_norms(fold_norms(simple), {});
  EXPECT_EQ(count<op::Attention>(simple), 1);
  EXPECT_EQ(count<op::Norm>(simple), 3);
  EXPECT_EQ(count<op::Moments>(deferred), 2);
  EXPECT_EQ(count<op::Norm>(deferred), 1);
  EXPECT_LT(change_in(block, deferred, 2), 1e-5);
}

TEST(Norms, StayWhereTheWeightsAfterThemAreNotCentred) {
  Graph graph;
  Builder b(graph);
  const Value x = b.matmul(b.input("x", {DType::f32, {4, 32}}), b.constant(floats({32, 32})));
  b.output("y", b.matmul(b.norm(x, {{1}, 1e-5}), b.constant(floats({32, 8}))));
  EXPECT_EQ(count<op::Moments>(defer_norms(graph, {})), 0);
  EXPECT_EQ(count<op::Moments>(defer_norms(fold_norms(graph), {})), 1);
}

class NarrowWeights : public testing::Test {
 protected:
  static constexpr std::int64_t kFilters = 16, kSize = 64 * 9;

  Tensor stored(std::span<const std::string> fp32_nodes) const {
    Graph graph;
    Builder b(graph);
    b.set_origins({"conv"});
    b.output("y", b.conv(b.input("x", {DType::f32, {1, 64, 3, 3}}), b.constant(exact_),
                         {{{3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}}));
    const Graph narrow = narrow_weights(graph, DType::f16, fp32_nodes);
    return std::get<op::Constant>(
               std::ranges::find_if(narrow.nodes, [](const Node& node) { return is<op::Constant>(node.op); })->op)
        .value;
  }

  /// The total, over the filters, of how far each one's sum has moved.
  double drift_of(const Tensor& rounded) const {
    const Tensor wide = rounded.to(DType::f32);
    double total = 0;
    for (std::int64_t filter = 0; filter < kFilters; ++filter) {
      const auto sum_of = [&](const Tensor& tensor) {
        const std::span<float> values = tensor.values<float>().subspan(filter * kSize, kSize);
        return std::accumulate(values.begin(), values.end(), 0.0);
      };
      total += std::abs(sum_of(wide) - sum_of(exact_));
    }
    return total;
  }

  const Tensor exact_ = floats({kFilters, 64, 3, 3});
};

TEST_F(NarrowWeights, HaveRoundingErrorsThatCancel) {
  const Tensor rounded = stored({});
  ASSERT_EQ(rounded.dtype(), DType::f16);
  EXPECT_LT(relative_error(rounded.to(DType::f32), exact_), 2.2e-4);
  EXPECT_LT(drift_of(rounded), drift_of(exact_.to(DType::f16)) / 4);
}

TEST_F(NarrowWeights, SpareTheNodesThatAreKeptInFp32) {
  EXPECT_EQ(stored(std::array<std::string, 1>{"conv"}).dtype(), DType::f32);
}

}  // namespace
}  // namespace ingot::test
