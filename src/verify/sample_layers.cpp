#include "verify/sample_layers.h"

#include <cmath>

#include "ir/builder.h"
#include "passes/pruning.h"
#include "passes/quantise/quantised_layers.h"

namespace ingot {
namespace {

/// Layers whose weights only have to survive simplification, since trials bring their own data.
class Sketch : public Builder {
 public:
  Sketch(Graph& graph, DType dtype) : Builder(graph), dtype_(dtype) {}

  Value given(const Shape& shape, std::optional<DType> dtype = {}) {
    return input("x" + std::to_string(graph().inputs.size()), {dtype.value_or(dtype_), shape});
  }
  Value learnt(const Extents& shape) {
    const Tensor values(DType::f32, shape);
    for (std::size_t i = graph().nodes.size(); float& value : values.values<float>())
      value = std::sin(static_cast<float>(++i % 97));
    return constant(values.to(dtype_));
  }
  Value relu(Value x) { return map(Fn::max, {x, scalar(dtype_, 0)}); }
  Value dense(Value x, std::int64_t columns) {
    return matmul(x, learnt({x.dim(-1).offset(), columns})) + learnt({columns});
  }
  Value filter(Value x, std::int64_t filters, std::int64_t size, std::int64_t stride = 1, std::int64_t groups = 1) {
    return relu(conv(x, learnt({filters, x.dim(1).offset() / groups, size, size}), {square(size, stride), groups}));
  }
  static op::Window square(std::int64_t size, std::int64_t stride) {
    return {{size, size}, {stride, stride}, {1, 1}, Coords(2, size / 2), Coords(2, size / 2)};
  }

 private:
  DType dtype_;
};

Value image_network(Sketch& s) {
  const Value pooled = s.pool(s.filter(s.given({2, 3, 45, 52}), 64, 7, 2), {op::Pool::Mode::max, Sketch::square(3, 2)});
  return s.filter(s.filter(s.filter(s.filter(pooled, 64, 3), 64, 1), 128, 1), 128, 3, 2, 128);
}

Value normed_products(Sketch& s) { return s.dense(s.norm(s.dense(s.given({200, 192}), 256), {{1}, 1e-5}), 72); }
Value small_product(Sketch& s) { return s.dense(s.given({70, 320}), 136); }
Value large_product(Sketch& s) { return s.dense(s.given({2100, 512}), 1024); }
Value large_filter(Sketch& s) { return s.filter(s.filter(s.given({4, 8, 56, 56}), 64, 1), 72, 3); }

template <int kQueries>
Value attention_of(Sketch& s) {
  const Value queries = s.relu(s.given({1, 2, kQueries, 64})), keys = s.given({1, 2, 200, 64});
  return s.attention(queries, keys, s.given(keys.shape()), std::nullopt, {0.125});
}

Value four_bit_product(Sketch& s) {
  const Tensor codes(DType::u8, {72, 128});
  std::ranges::fill(codes.values<std::uint8_t>(), 0x5a);
  const Value x = s.given({4, 256}), scales = s.learnt({72, 8});
  return s.matmul(x, s.add(op::Unpack{{4, 32, 8}}, {s.constant(codes), scales}, {{x.dtype(), {256, 72}}})[0]);
}

Value algorithms(Sketch& s) {
  const auto add = [&](const Op& op, const std::vector<Value>& inputs, const std::vector<Type>& results) {
    s.output("y" + std::to_string(s.graph().outputs.size()), s.add(op, inputs, results)[0]);
  };
  add(op::Sort{1}, {s.given({3, 700})}, {{DType::i64, {3, 700}}});
  add(op::Scan{}, {s.given({3, 700, 1})}, {{DType::f32, {3, 700, 1}}});
  add(op::Fourier{}, {s.given({3, 400, 1})}, {{DType::f32, {3, 201, 2}}});
  add(op::Detect{0.2, 0.3}, {s.given({1, 300, 1, 4}), s.given({1, 300, 3})}, {{DType::i64, {1, 100}}});
  return s.add(op::Scatter{}, {s.given({5, 24}), s.given({90}, DType::i64), s.given({90, 24})},
               {{DType::f32, {5, 24}}})[0];
}

Value lstm(Sketch& s) {
  const Type states{DType::f16, {2, 1, 3, 32}};
  return s.add(op::Recurrent{op::Recurrent::Cell::lstm},
               {s.given({3, 3, 1, 128}), s.given({1, 128, 32}), s.given({1, 128}), s.given(states.shape)},
               {{DType::f16, {3, 3, 1, 32}}, states})[0];
}

Graph sketched(Value (*draw)(Sketch&), DType dtype) {
  Graph graph;
  Sketch sketch(graph, dtype);
  sketch.output("y", draw(sketch));
  return graph;
}

SampleLayer in_codes(DType codes) {
  const Graph graph = sketched(small_product, DType::f32);
  return {.graph = quantise_activations(graph, codes, {{quantisable_layers(graph).at(0), 2.F}}),
          .precision = Precision::fp16,
          .is_quantised = true};
}

SampleLayer pruned(SampleLayer layer) {
  prune_weights(layer.graph);
  layer.sparsity = Sparsity::enable;
  return layer;
}

}  // namespace

std::vector<SampleLayer> sample_layers() {
  return {{sketched(image_network, DType::f16)},
          {sketched(normed_products, DType::f32), Precision::fp16},
          {sketched(large_product, DType::f16)},
          {sketched(small_product, DType::bf16)},
          {.graph = sketched(small_product, DType::f32), .tf32 = true},
          {sketched(large_filter, DType::f32)},
          pruned({sketched(small_product, DType::f16)}),
          in_codes(DType::i8),
          in_codes(DType::f8e4m3),
          {sketched(attention_of<130>, DType::f16)},
          {sketched(attention_of<1>, DType::f16)},
          {sketched(four_bit_product, DType::f16)},
          {sketched(algorithms, DType::f32)},
          {sketched(lstm, DType::f16)}};
}

}  // namespace ingot
