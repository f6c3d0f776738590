#include "support/blocks.h"

#include <cmath>

#include "ir/builder.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

class Network {
 public:
  Value input(Shape shape) {
    shape.insert(shape.begin(), Expr::symbol(0));
    return b.input("x", {DType::f32, shape});
  }
  Block finish(std::string name, Value result) {
    b.output("y", result);
    return {std::move(name), graph_};
  }

  Value weights(const Extents& shape, std::int64_t fan_in = 3) {
    const Tensor values = floats(shape, ++seed_);
    for (float& value : values.values<float>()) value *= std::sqrt(3.0F / static_cast<float>(fan_in));
    return b.constant(values);
  }
  Value relu(Value x) { return b.map(Fn::max, {x, b.scalar(DType::f32, 0)}); }
  Value normalised_conv(Value x, std::int64_t filters, std::int64_t size, std::int64_t stride = 1) {
    const std::int64_t channels = x.dim(1).offset();
    const Value sums = b.conv(x, weights({filters, channels, size, size}, channels * size * size),
                              {window(size, stride, size / 2)});
    return sums * weights({filters, 1, 1}) + weights({filters, 1, 1});
  }
  Value max_pool(Value x, std::int64_t size) { return b.pool(x, {op::Pool::Mode::max, window(size, 2, size % 2)}); }
  Value linear(Value x, std::int64_t columns) {
    const std::int64_t rows = x.dim(-1).offset();
    return b.matmul(x, weights({rows, columns}, rows)) + weights({columns});
  }
  Value layer_norm(Value x) {
    const Extents row{x.dim(-1).offset()};
    return b.norm(x, {{x.rank() - 1}, 1e-5}) * weights(row) + weights(row);
  }
  static op::Window window(std::int64_t size, std::int64_t stride, std::int64_t pad) {
    return {{size, size}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
  }

 private:
  Graph graph_;
  unsigned seed_ = 0;

 public:
  Builder b{graph_};
};

Block residual() {
  Network n;
  Value x = n.max_pool(n.relu(n.normalised_conv(n.input({3, 12, 12}), 64, 7, 2)), 3);
  const auto branch = [&](Value from) {
    return n.normalised_conv(n.relu(n.normalised_conv(n.relu(n.normalised_conv(from, 64, 1)), 64, 3)), 128, 1);
  };
  x = n.relu(branch(x) + n.normalised_conv(x, 128, 1));
  x = n.relu(branch(x) + x);
  const Value pooled = n.b.reduce(x, {Reduction::sum, {2, 3}, true});
  return n.finish("residual", n.linear(n.b.reshape(pooled, {x.dim(0), 128}), 10));
}

Block encoder_decoder() {
  Network n;
  const Value skip = n.relu(n.normalised_conv(n.relu(n.normalised_conv(n.input({4, 8, 8}), 16, 3)), 16, 3));
  const Value low = n.relu(n.normalised_conv(n.max_pool(skip, 2), 32, 3));
  const Value grown =
      n.b.conv(low, n.weights({32, 16, 2, 2}, 32), {Network::window(2, 2, 0), 1, true}) + n.weights({16, 1, 1});
  return n.finish("encoder_decoder", n.normalised_conv(n.relu(n.normalised_conv(n.b.concat({grown, skip}, 1), 16, 3)), 1, 1));
}

Block transformer() {
  Network n;
  Value x = n.linear(n.input({5, 16}), 64);
  const Value normed = n.layer_norm(x);
  const auto heads = [&] { return n.b.transpose(n.b.reshape(n.linear(normed, 64), {x.dim(0), 5, 2, 32}), {0, 2, 1, 3}); };
  const Value q = heads(), k = heads(), v = heads();
  const Value scores = n.b.matmul(q, n.b.transpose(k, {0, 1, 3, 2})) / std::sqrt(32.0);
  const Value mixed = n.b.transpose(n.b.matmul(n.b.softmax(scores, {3}), v), {0, 2, 1, 3});
  x = x + n.linear(n.b.reshape(mixed, x.shape()), 64);
  const Value wide = n.linear(n.layer_norm(x), 128);
  const Value gelu = wide * (n.b.map(Fn::erf, {wide / std::sqrt(2.0)}) + 1) * 0.5;
  return n.finish("transformer", n.layer_norm(x + n.linear(gelu, 64)));
}

}  // namespace

std::vector<Tensor> Block::inputs(int batch) const {
  std::vector<Tensor> all;
  for (const Port& input : graph.inputs) all.push_back(floats(evaluate(graph.type(input.value).shape, {{0, batch}})));
  return all;
}

std::vector<Block> blocks() { return {residual(), encoder_decoder(), transformer()}; }

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const auto found = actual.values<float>(), wanted = expected.values<float>();
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    difference += std::pow(found[i] - wanted[i], 2);
    size += std::pow(wanted[i], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace ingot::test
