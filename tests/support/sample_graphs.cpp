#include "support/sample_graphs.h"

#include <gmock/gmock.h>

#include <random>

#include "compile/compile.h"
#include "format/engine_file.h"
#include "ir/builder.h"
#include "reference/evaluate.h"

namespace ingot::test {
namespace {

template <class Fill>
std::shared_ptr<Graph> make_graph(Fill fill) {
  auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  fill(builder);
  return graph;
}

Type vector_of(int symbol, DType dtype = DType::f32) { return {dtype, {Expr::symbol(symbol)}}; }

}  // namespace

Graph layer_graph() {
  return *make_graph([](Builder& b) {
    const Value x = b.input("x", {DType::f32, {Expr::symbol(0), 32}});
    b.set_origins({"dense"});
    const Value hidden = b.map(Fn::tanh, {b.matmul(x, b.constant(floats({32, 32}, 7)))});
    b.set_origins({"norm"});
    b.output("y", b.norm(hidden, {.axes = {1}, .epsilon = 1e-5, .centred = false}) + x);
  });
}

Graph lookup_graph() {
  return *make_graph([](Builder& b) {
    const Value ids = b.input("ids", vector_of(0, DType::i64));
    b.set_origins({"lookup"});
    b.output("y", b.gather(b.constant(floats({10, 4})), ids, 0));
  });
}

Graph filter_graph() {
  return *make_graph([](Builder& b) {
    const Value x = b.input("x", vector_of(0));
    b.set_origins({"positive"});
    const Value mask = b.map(Fn::less, {b.scalar(DType::f32, 0), x});
    const std::vector<Value> found = b.add(op::Compact{}, {mask}, {vector_of(0, DType::i64), {DType::i64, {1}}});
    const Expr count = Expr::symbol(1);
    b.add(op::BindDims{{count}}, {found[1]}, {});
    b.output("y", b.gather(x, b.slice(found[0], 0, 0, count), 0) * 2.0);
  });
}

Graph branch_graph() {
  const auto then_branch = make_graph([](Builder& b) { b.output("y", b.input("x", vector_of(0)) + 1.0); });
  const auto else_branch = make_graph([](Builder& b) {
    const Value x = b.input("x", vector_of(0));
    b.output("y", b.concat({x, x}, 0));
  });
  return *make_graph([&](Builder& b) {
    const Value flag = b.input("flag", {DType::boolean, {}});
    b.output("y", b.add(op::If{then_branch, else_branch}, {flag, b.input("x", vector_of(0))}, {vector_of(1)})[0]);
  });
}

Graph loop_graph() {
  const auto body = make_graph([](Builder& b) {
    const Value trip = b.input("trip", {DType::i64, {}});
    b.output("going", b.input("going", {DType::boolean, {}}));
    const Value longer = b.concat({b.input("so_far", vector_of(1)), b.reshape(b.cast(trip, DType::f32), {1})}, 0);
    b.output("longer", longer);
    b.output("sum", b.reduce(longer, {.axes = {0}}));
  });
  return *make_graph([&](Builder& b) {
    const Value trips = b.input("trips", {DType::i64, {}});
    const std::vector<Value> inputs{trips, b.scalar(DType::boolean, 1), b.input("x", vector_of(0))};
    const auto results = b.add(op::Loop{body, 1}, inputs, {vector_of(2), {DType::f32, {Expr::symbol(3), 1}}});
    b.output("y", results[0] * 2.0);
    b.output("sums", results[1]);
  });
}

Graph draws_graph() {
  return *make_graph(
      [](Builder& b) { b.output("y", b.cast(b.add(op::Draws{}, {}, {{DType::u64, {2}}})[0], DType::f32)); });
}

Tensor floats(const Extents& shape, unsigned seed) {
  std::mt19937 random(seed);
  Tensor tensor(DType::f32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return tensor;
}

Tensor integers(const Extents& shape, const std::vector<std::int64_t>& values, DType dtype) {
  const Tensor tensor(DType::i64, shape);
  std::ranges::copy(values, tensor.values<std::int64_t>().begin());
  return tensor.to(dtype);
}

std::vector<float> elements(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  return {host.values<float>().begin(), host.values<float>().end()};
}

void expect_outputs(const Graph& graph, const std::vector<Tensor>& inputs, const std::vector<Tensor>& actual) {
  const std::vector<Tensor> expected = reference::evaluate(graph, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    EXPECT_THAT(elements(actual[i]), testing::Pointwise(testing::FloatNear(1e-3F), elements(expected[i])));
  }
}

std::vector<std::byte> foreign_engine(const Graph& graph, const std::vector<Profile>& profiles,
                                      const std::string& backend) {
  const Model model{.graph = make_portable(graph, Precision::as_model),
                    .options = {.device = Device::cpu(), .tf32 = false, .profiles = profiles, .effort = 0},
                    .target = {backend, "Elsewhere"}};
  return join_pieces(write_engine(model, {}));
}

Engine engine_of(const Graph& graph, Device device, const std::vector<Profile>& profiles) {
  return Engine::load(foreign_engine(graph, profiles), {.device = device, .ignore_plans = true});
}

}  // namespace ingot::test
