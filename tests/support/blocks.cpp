#include "support/blocks.h"

#include <algorithm>
#include <cmath>
#include <random>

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
    const Value sums =
        b.conv(x, weights({filters, channels, size, size}, channels * size * size), {window(size, stride, size / 2)});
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
  return n.finish("encoder_decoder",
                  n.normalised_conv(n.relu(n.normalised_conv(n.b.concat({grown, skip}, 1), 16, 3)), 1, 1));
}

Block transformer() {
  Network n;
  Value x = n.linear(n.input({5, 16}), 64);
  const Value normed = n.layer_norm(x);
  const auto heads = [&] {
    return n.b.transpose(n.b.reshape(n.linear(normed, 64), {x.dim(0), 5, 2, 32}), {0, 2, 1, 3});
  };
  const Value q = heads(), k = heads(), v = heads();
  const Value scores = n.b.matmul(q, n.b.transpose(k, {0, 1, 3, 2})) / std::sqrt(32.0);
  const Value mixed = n.b.transpose(n.b.matmul(n.b.softmax(scores, {3}), v), {0, 2, 1, 3});
  x = x + n.linear(n.b.reshape(mixed, x.shape()), 64);
  const Value wide = n.linear(n.layer_norm(x), 128);
  const Value gelu = wide * (n.b.map(Fn::erf, {wide / std::sqrt(2.0)}) + 1) * 0.5;
  return n.finish("transformer", n.layer_norm(x + n.linear(gelu, 64)));
}

/// Every value has rank 4, and the batch as its first axis.
class RandomNetwork : Network {
 public:
  explicit RandomNetwork(unsigned seed) : random_(seed) {}

  Block grow() && {
    values_.push_back(input({one_of<std::int64_t>({3, 8, 32}), 2 + below(4), one_of<std::int64_t>({4, 5, 32})}));
    for (int count = 4 + static_cast<int>(below(12)); count > 0; --count) {
      const Value x = values_[values_.size() - 1 - (below(4) == 0 ? below(std::ssize(values_)) : 0)];
      values_.push_back(below(3) == 0 ? layer(x) : below(2) == 0 ? arithmetic(x) : movement(x));
    }
    return finish("random", values_.back() + 0.5);
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  int inner_axis() { return 1 + static_cast<int>(below(3)); }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  /// The earliest value of the same shape, which may be `x` itself.
  Value partner_of(Value x) const { return *std::ranges::find(values_, x.shape(), &Value::shape); }

  Value layer(Value x) {
    const auto width = one_of<std::int64_t>({5, 8, 32, 64});
    const auto size = one_of<std::int64_t>({1, 1, 3}), stride = one_of<std::int64_t>({1, 1, 2});
    switch (below(7)) {
      case 0:
        return linear(x, width);
      case 1:
        return linear(layer_norm(linear(x, 32)), width);
      case 2: {
        const Value rows = b.reshape(x, {x.dim(0) * x.dim(1) * x.dim(2), x.dim(3)});
        return b.reshape(linear(rows, width), {x.dim(0), x.dim(1), x.dim(2), width});
      }
      case 3: {
        const Value scores =
            b.matmul(x, b.transpose(partner_of(x), {0, 1, 3, 2})) / static_cast<double>(x.dim(3).offset());
        return b.matmul(b.softmax(scores, {3}), x);
      }
      case 4:
        return max_pool(normalised_conv(x, width, size), 3);
      case 5: {
        const Value main = normalised_conv(x, width, size, stride);
        return main + normalised_conv(x, width, 1, stride);
      }
      default:
        return normalised_conv(x, width, size, stride);
    }
  }

  Value arithmetic(Value x) {
    const int axis = inner_axis();
    Extents along(4, 1);
    along[axis] = x.dim(axis).offset();
    switch (below(7)) {
      case 0:
        return relu(x);
      case 1:
        return b.map(one_of({Fn::tanh, Fn::sigmoid, Fn::abs, Fn::negate}), {x});
      case 2:
        return b.map(one_of({Fn::add, Fn::subtract, Fn::multiply}), {x, weights(along)});
      case 3:
        return b.map(one_of({Fn::add, Fn::max}), {x, partner_of(x)});
      case 4:
        return x * (b.map(Fn::erf, {x / std::sqrt(2.0)}) + 1) * 0.5;
      case 5: {
        const Value centred = x - b.reduce(x, {Reduction::sum, {axis}, true});
        return centred / b.map(Fn::sqrt, {b.reduce(centred * centred, {Reduction::sum, {axis}, true}) + 0.1});
      }
      default:
        return b.softmax(x, {axis});
    }
  }

  Value movement(Value x) {
    const int axis = inner_axis();
    const std::int64_t extent = x.dim(axis).offset(), cut = below(extent);
    Coords padding(4, 0);
    padding[axis] = 1;
    switch (below(6)) {
      case 0:
        return b.transpose(x, one_of<Ints>({{0, 2, 1, 3}, {0, 2, 3, 1}, {0, 3, 1, 2}}));
      case 1:
        return b.reshape(x, {x.dim(0), x.dim(2), x.dim(1), x.dim(3)});
      case 2:
        return b.slice(x, axis, cut, 1 + below(extent - cut));
      case 3:
        return cut == 0 ? x : b.concat({b.slice(x, axis, cut, extent - cut), b.slice(x, axis, 0, cut)}, axis);
      case 4:
        return b.concat({x, partner_of(x)}, axis);
      default:
        return b.pad(x, b.scalar(DType::f32, static_cast<double>(below(2))), padding, padding);
    }
  }

  std::mt19937 random_;
  std::vector<Value> values_;
};

}  // namespace

Block random_block(unsigned seed) { return RandomNetwork(seed).grow(); }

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
