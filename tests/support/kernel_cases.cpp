#include "support/kernel_cases.h"

#include <algorithm>
#include <limits>

#include "passes/pruning.h"
#include "passes/quantise/quantised_layers.h"
#include "schedule/bypasses.h"
#include "schedule/pairs.h"
#include "support/case_parts.h"

namespace ingot::test {
namespace {

using Build = std::function<Value(Builder&, DType)>;
constexpr DType kF16 = DType::f16, kBf16 = DType::bf16, kF32 = DType::f32;

Value relu(Value x) { return x.builder->map(Fn::max, {x, x.builder->scalar(x.dtype(), 0)}); }

op::Window window(std::size_t rank, std::int64_t size, std::int64_t stride, std::int64_t pad,
                  std::int64_t dilation = 1) {
  return {Ints(rank, size), Ints(rank, stride), Ints(rank, dilation), Coords(rank, pad), Coords(rank, pad)};
}

// ---- Convolutions

struct Conv {
  std::int64_t filters, size = 1, stride = 1, dilation = 1, groups = 1;
  bool transposed = false;

  Value operator()(Value x) const {
    Builder& b = *x.builder;
    const std::size_t rank = x.shape().size() - 2;
    const std::int64_t channels = x.dim(1).offset();
    Extents shape = transposed ? Extents{channels, filters / groups} : Extents{filters, channels / groups},
            bias{filters};
    shape.resize(rank + 2, size);
    bias.resize(rank + 1, 1);
    const op::Conv conv{window(rank, size, stride, (size - 1) * dilation / 2, dilation), groups, transposed};
    return b.conv(x, weights(b, x.dtype(), shape), conv) + weights(b, x.dtype(), bias);
  }
};

/// The pooling gives the convolution a channels-last output, as it would have inside a network.
Value then_pool(Value x) {
  return x.builder->pool(relu(x), {op::Pool::Mode::average, window(x.shape().size() - 2, 2, 2, 0)});
}

Build conv(const Shape& image, Conv layer) {
  return [=](Builder& b, DType dtype) { return then_pool(layer(input(b, dtype, image))); };
}

Build last_conv(const Shape& image, Conv layer) {
  return [=](Builder& b, DType dtype) { return layer(input(b, dtype, image)); };
}

Build stem(const Shape& image, Conv layer) {
  return [=](Builder& b, DType dtype) {
    const Value x = relu(layer(b.cast(input(b, kF32, image), dtype)));
    return b.pool(x, {op::Pool::Mode::max, window(2, 3, 2, 1)});
  };
}

Value residual(Builder& b, DType dtype) {
  const Value x = relu(input(b, dtype, {batch(), 128, 13, 11}));
  return then_pool(Conv{128}(relu(Conv{64}(x))) + x);
}

Value shortcut(Builder& b, DType dtype) {
  const Value main = input(b, dtype, {batch(), 64, 7, 6}), x = input(b, dtype, {batch(), 128, 13, 11});
  return then_pool(Conv{192}(main) + Conv{192, 1, 2}(x));
}

/// The pooled result alone, or with the convolution's own as well.
Build max_pooled(const Shape& image, Conv layer, std::int64_t size, bool keeps) {
  return [=](Builder& b, DType dtype) {
    const bool is_image = image[1].offset() <= 4;
    const Value x = layer(is_image ? input(b, dtype, image) : relu(input(b, dtype, image)));
    const Value y = Conv{8}(b.pool(x, {op::Pool::Mode::max, window(2, size, 2, size % 2)}, !keeps));
    if (keeps) b.output("kept", Conv{8, 1, 2}(x));
    return y;
  };
}

/// With a pool that has no padding, as in GoogLeNet. Nothing clamps the pixels, so any padding that leaks in shows.
Build tightly_pooled(const Shape& image, Conv layer) {
  return [=](Builder& b, DType dtype) {
    return Conv{8}(b.pool(layer(input(b, dtype, image)), {op::Pool::Mode::max, window(2, 3, 2, 0)}, true));
  };
}

/// Nodes are scheduled in the order in which they are added.
Build chained(const Shape& image, Conv first, std::int64_t filters, bool keeps) {
  return [=](Builder& b, DType dtype) {
    Value x = first(relu(input(b, dtype, image)));
    x = relu(keeps ? x + input(b, dtype, x.shape()) : x);
    const Value y = then_pool(Conv{filters}(x));
    if (keeps) b.output("kept", then_pool(x));
    return y;
  };
}

Value computed_weights(Builder& b, DType dtype) {
  const Value x = input(b, dtype, {2, 12, 9, 10});
  return b.conv(x, input(b, dtype, {10, 12, 2, 3}), {{{2, 3}, {1, 2}, {2, 1}, {0, 2}, {1, 0}}});
}

// ---- Matrix products

Build dense(const Shape& left, std::int64_t columns, Value (*activation)(Value)) {
  return [=](Builder& b, DType dtype) {
    const Value x = input(b, dtype, left);
    return activation(b.matmul(x, weights(b, dtype, {left.back().offset(), columns})) + weights(b, dtype, {columns}));
  };
}

Value unchanged(Value x) { return x; }
Value gelu(Value x) { return x.builder->map(Fn::gelu, {x}); }
Value plus_input(Value x) { return x + input(*x.builder, x.dtype(), x.shape()); }

Value swap_last(Value x) {
  Ints order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  return x.builder->transpose(x, order);
}

Build matmul(const Shape& left, const Shape& right, bool transposed = false) {
  return [=](Builder& b, DType dtype) {
    const Value x = input(b, dtype, left), y = input(b, dtype, right);
    return transposed ? b.matmul(swap_last(x), swap_last(y)) : b.matmul(x, y);
  };
}

// ---- Attention

/// Queries, keys and values are parts of one buffer, and heads are merged afterwards, as in a transformer.
Build self_attention(const Expr& batches, const Expr& tokens, std::int64_t depth, const std::optional<Shape>& mask = {},
                     std::int64_t heads = 3) {
  return [=](Builder& b, DType dtype) {
    const Value all = input(b, dtype, {batches, tokens, 3 * heads, depth});
    const auto part = [&](int i) { return b.transpose(b.slice(all, 2, i * heads, heads), {0, 2, 1, 3}); };
    const auto bias = mask ? std::optional(input(b, kF32, *mask)) : std::nullopt;
    return b.transpose(b.attention(part(0), part(1), part(2), bias, {0.5}), {0, 2, 1, 3});
  };
}

Build cross_attention(const Shape& queries, const Shape& keys, std::int64_t value_depth, const Shape& mask,
                      const op::Attention& attention, std::optional<DType> mask_type = {}) {
  return [=](Builder& b, DType dtype) {
    const Value q = input(b, dtype, queries), k = input(b, dtype, keys);
    const Value v = input(b, dtype, {keys[0], keys[1], keys[2], value_depth});
    const Value result = b.attention(q, k, v, input(b, mask_type.value_or(dtype), mask), attention);
    return mask_type ? result : b.cast(result, kF32);
  };
}

Build attention_with_horizon(const Expr& queries, const Expr& past, std::int64_t heads = 2) {
  return [=](Builder& b, DType dtype) {
    const Value q = input(b, dtype, {1, heads, queries, 64}), k = input(b, dtype, {1, heads, past + queries, 64});
    return b.attention(q, k, input(b, dtype, k.shape()), {}, {.scale = 0.5, .horizon = {past}});
  };
}

/// Each row masks its first keys, with the lowest float or minus infinity: all of them, or whole steps of them.
KernelCase masked_attention(std::string name, bool zero_empty_rows) {
  constexpr std::int64_t kKeys = 150;
  KernelCase one{std::move(name), kF16,
                 cross_attention({1, 1, 4, 64}, {1, 1, kKeys, 64}, 64, {1, 1, 4, kKeys}, {1, zero_empty_rows}, kF32)};
  for (const float value : {std::numeric_limits<float>::lowest(), -std::numeric_limits<float>::infinity()}) {
    for (const std::int64_t count : {kKeys, kKeys - 20}) {
      for (std::int64_t key = 0; key < kKeys; ++key) one.mask.push_back(key < count ? value : 0);
    }
  }
  return one;
}

/// Long enough to be surveyed. The second sequence's last keys are hidden too, and one of its rows sees nothing.
KernelCase causal_attention() {
  constexpr std::int64_t kTokens = 410;
  KernelCase one{"attention_causal", kF16, self_attention(2, kTokens, 64, Shape{2, 1, kTokens, kTokens}, 1)};
  for (std::int64_t row = 0; row < 2 * kTokens; ++row) {
    const std::int64_t seen = row < kTokens        ? row + 1
                              : row == kTokens + 3 ? 0
                                                   : std::min<std::int64_t>(row - kTokens + 1, 200);
    one.mask.insert(one.mask.end(), seen, 0);
    one.mask.insert(one.mask.end(), kTokens - seen, std::numeric_limits<float>::lowest());
  }
  return one;
}

// ---- Loops

Build unary(const Shape& shape, std::function<Value(Builder&, Value)> apply) {
  return [shape, apply = std::move(apply)](Builder& b, DType dtype) { return apply(b, input(b, dtype, shape)); };
}

Value layer_norm(Builder& b, Value x) {
  const Extents row{x.dim(-1).offset()};
  return b.norm(plus_input(x), {{x.rank() - 1}, 1e-5}) * weights(b, x.dtype(), row) + weights(b, x.dtype(), row);
}

Build perceptron(const Shape& rows, std::int64_t width) {
  return unary(rows, [=](Builder& b, Value x) {
    const Value wide = gelu(b.matmul(x, weights(b, x.dtype(), {x.dim(-1).offset(), width})));
    return b.matmul(wide, weights(b, x.dtype(), {width, x.dim(-1).offset()})) + x;
  });
}

/// A norm between two products, whose result is also a later residual.
Build normed_layers(const Shape& rows, std::int64_t width) {
  return unary(rows, [=](Builder& b, Value x) {
    const Value normed = layer_norm(b, b.matmul(x, weights(b, x.dtype(), {x.dim(-1).offset(), width})));
    return b.matmul(relu(b.matmul(normed, weights(b, x.dtype(), {width, 520}))), weights(b, x.dtype(), {520, width})) +
           normed;
  });
}

Build softmax(const Shape& shape, op::Softmax op) {
  return unary(shape, [=](Builder& b, Value x) { return b.softmax(x, op); });
}

Build reduce(const Shape& shape, const op::Reduce& op) {
  return unary(shape, [=](Builder& b, Value x) { return b.reduce(x, op); });
}

Value embedding(Builder& b, DType dtype) {
  return b.gather(weights(b, dtype, {50, 72}), input(b, DType::i64, {batch(), length()}), 0);
}

Value pad_and_concat(Builder& b, Value x) {
  return b.concat({b.pad(x, b.scalar(x.dtype(), 2), {0, 1, 0}, {0, 2, 0}), relu(x)}, 1);
}

Build group_norm(const Shape& image, std::int64_t groups) {
  return unary(image, [=](Builder& b, Value x) {
    const Conv mix{image[1].offset()};
    const Value rows = b.reshape(mix(x), {image[0], groups, product(image) / image[0] / groups});
    return mix(relu(b.reshape(b.norm(rows, {{2}, 1e-5}), image)));
  });
}

// ---- Algorithms

KernelCase with_ranges(std::string name, DType dtype, Build build, decltype(KernelCase::ranges) ranges) {
  return {
      .name = std::move(name), .dtype = dtype, .build = std::move(build), .tf32 = true, .ranges = std::move(ranges)};
}

/// Its inputs and results are of the case's type, unless another is given.
struct Dense {
  Shape shape;
  std::optional<DType> dtype;
};

Build algorithm(const Op& op, const std::vector<Dense>& inputs, const std::vector<Dense>& results) {
  return [=](Builder& b, DType dtype) {
    std::vector<Value> values;
    std::vector<Type> types;
    for (const Dense& one : inputs) values.push_back(input(b, one.dtype.value_or(dtype), one.shape));
    for (const Dense& one : results) types.push_back({one.dtype.value_or(dtype), one.shape});
    return b.add(op, values, types)[0];
  };
}

Build sort(const Shape& shape, op::Sort op, const Expr& kept) {
  Shape result = shape;
  result[op.axis] = kept;
  return algorithm(op, {{shape}}, {{result, DType::i64}});
}

Build nms(const Expr& images, const Expr& classes, const Expr& boxes, bool has_threshold) {
  std::vector<Dense> inputs{{{images, boxes, 4}}, {{images, classes, boxes}}, {{}, DType::i64}, {}};
  if (has_threshold) inputs.emplace_back();
  return algorithm(op::Nms{has_threshold}, inputs, {{{images * classes * boxes, 3}, DType::i64}, {{1}, DType::i64}});
}

Build scatter(Reduction reduction, const Expr& rows, const Expr& updates, const Expr& width) {
  return algorithm(op::Scatter{reduction}, {{{rows, width}}, {{updates}, DType::i64}, {{updates, width}}},
                   {{{rows, width}}});
}

Build scan(const op::Scan& op, const Shape& shape) { return algorithm(op, {{shape}}, {{shape}}); }

KernelCase recurrent(std::string name, DType dtype, op::Recurrent op, const Shape& result, bool has_lengths) {
  const Expr &items = result[1], &ways = result[2], &hidden = result[3], gates = op.gates() * hidden;
  const Dense states{{op.states(), ways, items, hidden}};
  std::vector<Dense> inputs{{{result[0], items, ways, gates}}, {{ways, gates, hidden}}, {{ways, gates}}, states};
  // Larger weights would make the steps chaotic.
  decltype(KernelCase::ranges) ranges{{op::Recurrent::kWeights, {-0.05F, 0.05F}}};
  if (has_lengths) {
    inputs.push_back({{items}, DType::i64});
    ranges[op::Recurrent::kLengths] = {0, 12};
  }
  return with_ranges(std::move(name), dtype, algorithm(op, inputs, {{result}, states}), ranges);
}

// ---- Quantised layers

KernelCase quantised(std::string name, Build build, DType codes = DType::i8) {
  return {
      .name = std::move(name), .dtype = kF32, .build = std::move(build), .precision = Precision::fp16, .codes = codes};
}

/// The layer that follows gives `layer` a quantised result. A ReLU makes codes unsigned.
Build between_codes(const Shape& image, Conv layer, Value (*activation)(Value)) {
  return [=](Builder& b, DType dtype) { return Conv{8, 1, 2}(activation(layer(activation(input(b, dtype, image))))); };
}

/// Self-attention between dense layers. Its queries and keys are rounded to `scored`, if that is given.
Build attention_between_layers(const Expr& batches, const Expr& tokens, std::int64_t depth,
                               std::optional<DType> scored = {}, std::int64_t heads = 2) {
  return [=](Builder& b, DType dtype) {
    const Value x = input(b, dtype, {batches, tokens, 32});
    const auto part = [&](bool is_scored) {
      const Value flat = b.matmul(x, weights(b, dtype, {32, heads * depth}));
      const Value split = b.transpose(b.reshape(flat, {batches, tokens, heads, depth}), {0, 2, 1, 3});
      return scored && is_scored ? b.cast(b.saturate(split * 2.0, *scored), kF32) * 0.5 : split;
    };
    const Value q = part(true), k = part(true), v = part(false);
    const Value mixed = b.attention(q, k, v, input(b, kF32, {batches, 1, 1, tokens}), {0.5});
    const Value merged = b.reshape(b.transpose(mixed, {0, 2, 1, 3}), {batches, tokens, heads * depth});
    return b.matmul(merged * weights(b, dtype, {heads * depth}) * 500.0, weights(b, dtype, {heads * depth, 16}));
  };
}

Build bottlenecks(const Shape& image, std::int64_t width, std::int64_t stride) {
  return [=](Builder& b, DType dtype) {
    const auto branch = [&](Value x, std::int64_t step) {
      return Conv{4 * width}(relu(Conv{width, 3, step}(relu(Conv{width}(x)))));
    };
    const Value x = relu(input(b, dtype, image)), main = branch(x, stride);
    const Value first = relu(main + Conv{4 * width, 1, stride}(x)), second = branch(first, 1);
    const Value last = relu(second + first), next = Conv{8, 3, 2}(relu(Conv{2 * width}(last)));
    return next + Conv{8, 1, 2}(last);
  };
}

/// As a camera gives it, or as a quantised model's first layer takes it.
Build image_of_codes(std::int64_t width, bool has_integer_weights) {
  return [=](Builder& b, DType dtype) {
    const Value x = b.cast(input(b, has_integer_weights ? DType::i8 : DType::u8, {batch(), 3, 50, width}), dtype);
    const Value filters = weights(b, dtype, {64, 3, 7, 7});
    const Value y = b.conv(has_integer_weights ? x : x * 0.25 - 3,
                           has_integer_weights ? b.cast(b.saturate(filters * 100, DType::i8), dtype) * 0.01 : filters,
                           {window(2, 7, 2, 3)});
    return Conv{8}(b.pool(relu(y), {op::Pool::Mode::max, window(2, 3, 2, 1)}));
  };
}

// ---- Sparse weights

std::vector<KernelCase> sparse_cases() {
  const Expr n = batch(), s = length();
  std::vector<KernelCase> all{
      {"dense", kF16, dense({n, s, 192}, 256, gelu)},
      {"dense_ragged", kBf16, dense({n, s, 120}, 331, plus_input)},
      {"dense_one_step", kF16, dense({n, s, 56}, 40, unchanged)},
      {"dense_many_tiles", kF16, dense({n, 4500, 320}, 512, plus_input)},
      {.name = "normed", .dtype = kF32, .build = normed_layers({n, s, 128}, 320), .precision = Precision::fp16},
      {.name = "normed_many_tiles",
       .dtype = kF32,
       .build = normed_layers({n, 4100, 64}, 512),
       .precision = Precision::fp16},
      {"conv_3x3", kF16, conv({n, 128, 14, 13}, {136, 3})},
      {"conv_many_tiles", kF16, conv({n, 64, 120, 90}, {256, 3})},
      {"conv_strided", kBf16, last_conv({n, 64, 15, 13}, {72, 3, 2})},
      {"conv_3d", kF16, conv({n, 64, 5, 6, 7}, {128, 3})},
      {"shortcut", kF16, shortcut},
      quantised("int8_dense", dense({n, s, 384}, 200, gelu)),
      quantised("int8_conv", between_codes({n, 128, 14, 13}, {256, 3}, relu)),
      quantised("fp8_dense", dense({n, s, 256}, 256, unchanged), DType::f8e4m3),
  };
  for (KernelCase& one : all) {
    one.name = "sparse_" + one.name;
    one.is_sparse = true;
  }
  return all;
}

std::vector<KernelCase> make_cases() {
  const Expr n = batch(), s = length();
  return {
      {"conv_1x1", kF16, conv({n, 128, 14, 13}, {256})},
      {"conv_1x1_strided", kBf16, conv({3, 64, 15, 13}, {128, 1, 2})},
      {"conv_3x3", kF16, conv({n, 128, 9, 11}, {128, 3})},
      {"conv_3x3_strided", kF16, conv({2, 64, 21, 18}, {192, 3, 2})},
      {"conv_3x3_over_32", kF16, conv({n, 32, 35, 70}, {64, 3})},
      {"conv_3x3_over_64", kF16, conv({2, 64, 37, 29}, {64, 3})},
      {"conv_halo_any_width", kBf16, last_conv({20 * n, 64, 3, s}, {96, 3})},
      {"conv_halo_grouped", kF16, conv({30 * n, 128, 5, 31}, {64, 3, 1, 1, 2})},
      {"conv_dilated", kBf16, conv({1, 64, 17, 19}, {40, 3, 1, 2})},
      {"conv_ragged", kF16, last_conv({n, 20, 9, 7}, {255, 3})},
      {"conv_odd_channels", kF16, conv({1, 7, 12, s + 1}, {9, 5})},
      {"conv_large", kF16, conv({8, 64, 56, 56}, {128, 3})},
      {"conv_tf32", kF32, conv({4, 64, 56, 56}, {72, 3}), true},
      {"conv_f32", kF32, conv({n, 10, 11, 9}, {37, 3, 2})},
      {"conv_1d", kF16, conv({n, 24, s + 8}, {48, 5, 2})},
      {"conv_3d", kF16, conv({1, 16, 5, 6, 7}, {24, 3})},
      {"conv_3d_of_32", kF16, conv({n, 32, 6, 19, 17}, {32, 3})},
      {"conv_3d_strided", kBf16, conv({2, 64, 9, 8, 11}, {96, 3, 2})},
      {"conv_3d_pointwise", kF16, conv({n, 64, 4, 6, 7}, {64})},
      {"conv_residual", kF16, residual},
      {"conv_shortcut", kF16, shortcut},
      {"conv_computed_weights", kF16, computed_weights},
      {"conv_grouped", kF16, conv({n, 80, 9, 8}, {96, 3, 1, 1, 2})},
      {"conv_narrow_groups", kF16, conv({2, 48, 9, 8}, {72, 3, 2, 1, 12})},
      {"conv_depthwise", kF16, conv({n, 40, 13, 12}, {40, 3, 2, 1, 40})},
      {"conv_depthwise_3x3", kF16, conv({2, 96, 17, s + 1}, {96, 3, 1, 1, 96})},
      {"conv_depthwise_5x5", kBf16, conv({n, 72, 15, 14}, {72, 5, 2, 1, 72})},
      {"conv_depthwise_7x7", kF16, conv({n, 136, 14, 19}, {136, 7, 1, 1, 136})},
      {"conv_depthwise_dilated", kF32, last_conv({2, 13, 12, 11}, {13, 3, 1, 2, 13})},
      {"conv_depthwise_1d", kF16, conv({n, 24, s + 1}, {24, 15, 1, 1, 24})},
      {"conv_transposed_2x2", kF16, conv({n, 128, 9, 8}, {64, 2, 2, 1, 1, true})},
      {"conv_transposed_4x4", kBf16, conv({2, 24, 5, 7}, {20, 4, 2, 1, 2, true})},
      {"conv_transposed_5x5", kF16, conv({2, 16, 5, 6}, {16, 5, 3, 1, 1, true})},
      {"conv_transposed_dilated", kF32, last_conv({1, 6, 5, 6}, {5, 3, 2, 2, 1, true})},
      {"stem_7x7", kF16, stem({n, 3, 45, 52}, {64, 7, 2})},
      {"stem_3x3", kF16, stem({2, 3, 30, 41}, {32, 3})},
      {"stem_of_4", kBf16, stem({1, 4, 32, 64}, {32, 3})},
      {"stem_patches", kF16, stem({2, 3, 64, 48}, {96, 16, 16})},

      {"stem_precise", kF32, max_pooled({n, 3, 33, 40}, {32, 3}, 2, true), false, Precision::fp16},
      {"stem_pooled", kF32, max_pooled({n, 3, 70, s + 6}, {64, 7, 2}, 3, false), false, Precision::fp16},
      {"stem_pooled_large", kF32, max_pooled({20, 3, 224, 224}, {64, 7, 2}, 3, false), false, Precision::fp16},
      {"stem_of_one_strip", kF16, stem({20, 3, 100, 224}, {64, 7, 2})},
      {"stem_pooled_wide", kBf16, max_pooled({2, 1, 37, 501}, {128, 7, 2}, 3, false)},
      {"stem_pooled_tightly", kF16, tightly_pooled({n, 4, 22, s + 130}, {64, 5})},
      {"conv_pooled", kF16, max_pooled({n, 32, 32, 48}, {32, 3}, 2, true)},
      {"conv_pooled_ragged", kBf16, max_pooled({2, 64, 23, 29}, {72, 3}, 3, false)},
      {"conv_banded", kF16, conv({n, 320, 14, 14}, {192, 3})},
      {"conv_banded_large", kF16, conv({40, 192, 19, 30}, {256, 3})},
      {"chain_kept", kF16, chained({n, 64, 13, 15}, {256}, 64, true)},
      {"chain_streamed", kBf16, chained({n, 128, 90, 80}, {512}, 120, true)},
      {"chain_ragged", kF16, chained({n, 40, 3, s + 1}, {96}, 50, true)},
      {"chain_of_taps", kF16, chained({2, 32, 150, 141}, {64, 3}, 21, false)},

      {"dense_chained", kF16, perceptron({n, s, 96}, 384)},
      {"dense_normed", kF32, normed_layers({n, s, 512}, 160), false, Precision::fp16},
      {"dense_normed_large", kF32, normed_layers({9000, 128}, 384), false, Precision::fp16},
      {"dense_normed_wide", kF32, normed_layers({16700, 64}, 1152), false, Precision::fp16},
      {"dense_gelu", kF16, dense({n, s, 192}, 320, gelu)},
      {"dense_residual", kBf16, dense({2, 197, 256}, 192, plus_input)},
      {"dense_one_row", kF16, dense({1, 2048}, 1000, unchanged)},
      {"dense_ragged", kF16, dense({37, 75}, 51, relu)},
      {"dense_large", kF16, dense({2100, 768}, 768, relu)},
      {"dense_large_gelu", kF32, dense({2100, 512}, 1024, gelu), true},
      {"dense_f32", kF32, dense({n, 45, 70}, 130, gelu)},
      {"matmul_batched", kF16, matmul({n, 3, 70, 64}, {n, 3, 64, 88})},
      {"matmul_broadcast", kF16, matmul({2, 1, 33, s}, {3, s, 26})},
      {"matmul_transposed", kBf16, matmul({2, 40, 136}, {2, 72, 40}, true)},
      {"matmul_transposed_tf32", kF32, matmul({2, 41, 68}, {2, 35, 41}, true), true},
      {"matmul_deep", kF16, matmul({n, 3, 20, 40 * s}, {n, 3, 40 * s, 27})},
      {"matmul_f32", kF32, matmul({3, s, 19}, {3, 19, 44})},

      {"tf32_bottlenecks", kF32, bottlenecks({n, 64, 29, 27}, 64, 2), true},
      {"tf32_ragged", kF32, conv({n, 20, 9, s + 1}, {72, 3, 2}), true},
      {"tf32_grouped", kF32, conv({n, 128, 17, 18}, {128, 3, 1, 1, 32}), true},
      {"tf32_stem", kF32, max_pooled({n, 3, 70, s + 6}, {64, 7, 2}, 3, false), true},
      {"tf32_pooled", kF32, max_pooled({n, 32, 32, 48}, {32, 3}, 2, true), true},
      {"tf32_attention", kF32, self_attention(2, 197, 64), true},
      {"tf32_attention_masked", kF32, self_attention(n, s, 40, Shape{n, 1, s, s}), true},
      {"tf32_attention_causal", kF32, attention_with_horizon(70, 5 * s), true},
      {"tf32_attention_unaligned", kF32, cross_attention({1, 2, 21, 13}, {1, 1, 50, 13}, 6, {1, 1, 21, 50}, {-1}),
       true},

      quantised("int8_bottlenecks", bottlenecks({n, 64, 29, 27}, 64, 1)),
      quantised("int8_bottlenecks_strided", bottlenecks({n, 256, 61, 56}, 128, 2)),
      quantised("int8_banded", between_codes({40, 256, 14, 14}, {256, 3}, unchanged)),
      quantised("int8_ragged", between_codes({n, 48, 9, s + 1}, {72, 3, 2}, relu)),
      quantised("int8_unaligned", between_codes({2, 7, 12, 11}, {9, 3}, unchanged)),
      quantised("int8_grouped", between_codes({n, 128, 17, 18}, {128, 3, 1, 1, 32}, relu)),
      quantised("int8_depthwise", between_codes({n, 96, 17, 15}, {96, 3, 2, 1, 96}, unchanged)),
      quantised("int8_pooled", max_pooled({2, 64, 23, 29}, {128, 3}, 3, false)),
      quantised("int8_stem", image_of_codes(62, true)),
      quantised("int8_stem_wide", image_of_codes(460, true)),
      quantised("int8_stem_odd", image_of_codes(61, true)),
      quantised("int8_stem_unpooled", between_codes({n, 3, 21, s + 2}, {40, 3}, unchanged)),
      quantised("int8_camera", image_of_codes(70, false)),
      {"stem_of_bytes", kF32, image_of_codes(61, false), false, Precision::fp16},
      quantised("int8_dense", normed_layers({n, s, 512}, 160)),
      quantised("int8_attention", attention_between_layers(n, s, 40)),
      quantised("int8_attention_scored", attention_between_layers(n, 197, 64, DType::i8)),
      quantised("fp8_attention_scored", attention_between_layers(1, 3 * s, 128, DType::f8e4m3), DType::f8e4m3),
      quantised("fp8_dense", normed_layers({n, s, 512}, 256), DType::f8e4m3),
      quantised("fp8_chained", perceptron({n, s, 96}, 384), DType::f8e4m3),
      quantised("fp8_conv", between_codes({n, 128, 14, 13}, {64, 3}, relu), DType::f8e4m3),

      {"attention_masked", kF16, self_attention(n, 128, 64, Shape{n, 1, 1, 128})},
      {"attention_197", kF16, self_attention(2, 197, 64)},
      {"attention_any_length", kBf16, self_attention(n, s, 32, Shape{n, 1, s, s})},
      {"attention_long", kF16, self_attention(1, 700, 80)},
      {"attention_deep", kF16, self_attention(1, 70, 256)},
      {"attention_grouped", kF16, cross_attention({2, 4, 1, 128}, {2, 2, s, 128}, 40, {1, 4, 1, s}, {0.25, true})},
      {"attention_unaligned", kF16, cross_attention({1, 2, 21, 13}, {1, 1, 50, 13}, 6, {1, 1, 21, 50}, {-1})},
      {"attention_many_heads", kF16, self_attention(8, 49, 32, Shape{1, 40, 49, 49}, 40)},
      {"attention_of_128", kBf16, self_attention(1, 300, 128, Shape{1, 1, 300, 300}, 2)},
      {"attention_of_128_crowded", kF16, self_attention(2, 100, 128, {}, 131)},
      {"attention_many_steps", kF16, self_attention(5, 130, 16, {}, 60)},
      {"attention_few_queries", kF16,
       cross_attention({1, 2, 3, 64}, {1, 2, 30 * s, 64}, 40, {1, 1, 1, 30 * s}, {0.25})},
      {"attention_with_horizon", kF16, attention_with_horizon(3 * s, 0)},
      {"attention_with_horizon_in_turns", kF16, attention_with_horizon(260, 0, 71)},
      {"attention_after_a_past", kBf16, attention_with_horizon(70, 5 * s)},
      causal_attention(),
      masked_attention("attention_empty_rows", false),
      masked_attention("attention_zeroed_rows", true),

      {"layer_norm", kF16, unary({n, s, 768}, layer_norm)},
      {"layer_norm_ragged", kF32, unary({5, 1027}, layer_norm)},
      {"softmax_rows", kF16, softmax({n, 5, s}, {2})},
      {"softmax_columns", kBf16, softmax({2, 21, 40}, {1, true})},
      {"mean_of_images", kF16, reduce({n, 72, 7, 7}, {Reduction::sum, {2, 3}, true})},
      {"max_of_columns", kF32, reduce({300, 24}, {Reduction::max, {0}})},
      {"sum_of_all", DType::i64, reduce({s, 101}, {Reduction::sum, {0, 1}})},
      {"long_mean", kF32, reduce({n, 300 * s}, {Reduction::sum, {1}, true})},
      {"long_columns", kF32, reduce({50 * s, 24}, {Reduction::min, {0}})},
      {"long_softmax", kF32, softmax({n, 50001}, {1, true})},
      {"group_norm", kF16, group_norm({n, 40, 20, 13}, 4)},
      {"group_norm_large", kF16, group_norm({2, 32, 96, 80}, 8)},
      {"instance_norm", kF16, group_norm({1, 16, 40, 30, 24}, 16)},
      {"embedding", kF16, embedding},
      {"transpose", kF16, unary({n, 50, 72}, [](Builder&, Value x) { return swap_last(gelu(x)); })},
      {"transpose_ragged", kF16,
       unary({n, 3 * s, 37, 2}, [](Builder& b, Value x) { return b.transpose(x, {0, 2, 1, 3}); })},
      {"pad_and_concat", DType::f64, unary({n, 5, 9}, pad_and_concat)},

      {"sort_short", kF16, sort({n, 50, 33}, {2, true}, 2)},
      {"sort_columns", DType::f64, sort({2, s, 7}, {1}, s)},
      {"sort_long", kF32, sort({n, 201 * s}, {1, true}, 201 * s)},
      {"sort_first_few", kF32, sort({n, 1000 * s + 60}, {1}, 60)},
      with_ranges("sort_integers", DType::i64, sort({3, 5000}, {1, true}, 700), {{0, {-900, 900}}}),
      with_ranges("nms", kF32, nms(n, 3, 9 * s, false), {{2, {2000, 2001}}, {3, {0.3F, 0.5F}}}),
      with_ranges("nms_limited", kF16, nms(2, 5, 700, true), {{2, {40, 41}}, {3, {0.2F, 0.3F}}, {4, {0.1F, 0.6F}}}),
      {"detect", kF32,
       algorithm(op::Detect{0.2, 0.3, 1}, {{{n, 30 * s, 1, 4}}, {{n, 30 * s, 5}}}, {{{n, 900}, DType::i64}})},
      {"compact", DType::boolean,
       algorithm(op::Compact{}, {{{700 * s - 700}}}, {{{700 * s - 700}, DType::i64}, {{1}, DType::i64}})},
      {"scan_long", DType::f64, scan({}, {n, 401 * s, 1})},
      {"scan_columns", DType::i32, scan({Reduction::sum, true, true}, {n, 3 * s, 21})},
      {"scan_short", kF32, scan({Reduction::product}, {50 * s, 9, 1})},
      with_ranges("scatter_rows", kF16, scatter(Reduction::sum, 90, 9 * s, 24), {{1, {0, 89.9F}}}),
      with_ranges("scatter_crowded", DType::i64, scatter(Reduction::sum, 3, 1500 * s, 1), {{1, {0, 2.1F}}}),
      with_ranges("scatter_sparse", kF16, scatter(Reduction::sum, 6000, 4500, 8), {{1, {0, 5999.9F}}}),
      with_ranges("scatter_past_buckets", kF32, scatter(Reduction::sum, 6000, 4500, 3), {{1, {0, 900}}}),
      with_ranges("scatter_bad_row", kF32, scatter(Reduction::max, 5, 200, 3), {{1, {0, 6}}}),
      {"fourier_real", kF32, algorithm(op::Fourier{}, {{{s, 400, 1}}}, {{{s, 201, 2}}})},
      {"fourier_complex", DType::f64, algorithm(op::Fourier{true}, {{{n, 512, 2}}}, {{{n, 512, 2}}})},
      {"fourier_any_length", kF32, algorithm(op::Fourier{true}, {{{3, s, 2}}}, {{{3, s, 1}}})},
      recurrent("lstm", kF16, {op::Recurrent::Cell::lstm}, {s, n, 2, 72}, false),
      recurrent("gru", kF32, {op::Recurrent::Cell::gru, true}, {11, 9 * n, 1, 130}, true),
      recurrent("rnn", DType::f64, {op::Recurrent::Cell::relu}, {s - 1, 3, 2, 5}, true),
  };
}

}  // namespace

Plan KernelCase::plan(const Backend& backend, const Target& target) const {
  Graph graph;
  Builder builder(graph);
  builder.output("output", build(builder, dtype));
  const Sparsity sparsity = is_sparse ? Sparsity::enable : Sparsity::disable;
  const BuildOptions options{.device = Device::cuda(), .precision = precision, .tf32 = tf32, .sparsity = sparsity};
  if (is_sparse) prune_weights(graph);
  if (codes) {
    std::map<int, float> ranges;
    for (const int layer : quantisable_layers(graph)) ranges[layer] = 3;
    graph = quantise_activations(graph, *codes, ranges);
  }
  const Bindings planned = skips_padding ? Bindings{{0, 1 << 24}, {1, 512}} : typical_sizes();
  Plan plan = make_plan(make_portable(graph, precision, {}, codes.has_value(), {}, sparsity), {{}, planned}, options,
                        backend, target);
  if (has_bypasses) {
    add_bypasses(plan, backend, target);
    return plan;
  }
  add_possible_pairs(plan, [&](const Task& task) { return backend.estimate(task, typical_sizes(), target); });
  return plan;
}

const std::vector<KernelCase>& kernel_cases() {
  static const std::vector<KernelCase> cases = [] {
    std::vector<KernelCase> all = make_cases();
    std::ranges::move(sparse_cases(), std::back_inserter(all));
    std::ranges::move(decoder_cases(), std::back_inserter(all));
    std::ranges::move(padded_cases(), std::back_inserter(all));
    return all;
  }();
  return cases;
}

const KernelCase& kernel_case(std::string_view name) {
  return kernel_cases().at(std::ranges::find(kernel_cases(), name, &KernelCase::name) - kernel_cases().begin());
}

std::vector<KernelCase> timed_cases() {
  std::vector<KernelCase> all;
  for (const std::int64_t n : {1, 64}) {
    const auto add = [&](const std::string& name, const Build& build) {
      all.push_back({name + "_b" + std::to_string(n), kF16, build});
    };
    const auto depthwise = [n](std::int64_t channels, std::int64_t side, std::int64_t size, std::int64_t stride) {
      return conv({n, channels, side, side}, {channels, size, stride, 1, channels});
    };
    const std::int64_t few = (n + 7) / 8;
    add("attention_bert", self_attention(n, 128, 64, Shape{n, 1, 1, 128}, 12));
    add("attention_vit", self_attention(n, 197, 64, {}, 12));
    add("attention_swin", self_attention(16 * n, 49, 32, Shape{1, 6, 49, 49}, 6));
    add("attention_whisper", self_attention(few, 1500, 64, {}, 6));
    add("attention_long", self_attention(few, 2048, 128, {}, 8));
    add("attention_gpt2", self_attention(few, 512, 64, Shape{1, 1, 512, 512}, 12));
    add("depthwise_3x3", depthwise(144, 56, 3, 1));
    add("depthwise_3x3_strided", depthwise(96, 112, 3, 2));
    add("depthwise_5x5", depthwise(672, 14, 5, 1));
    add("depthwise_7x7", depthwise(96, 56, 7, 1));
    add("depthwise_7x7_small", depthwise(384, 14, 7, 1));
    add("conv_grouped", conv({n, 256, 28, 28}, {256, 3, 1, 1, 32}));
    add("conv_3x3", conv({n, 256, 14, 14}, {256, 3}));
    add("dense", dense({n, 128, 768}, 3072, gelu));
  }
  return all;
}

const Bindings& typical_sizes() {
  static const Bindings sizes{{0, 2}, {1, 100}, {kCapacity, 120}};
  return sizes;
}

const std::vector<Bindings>& other_sizes() {
  static const std::vector<Bindings> sizes{{{0, 1}, {1, 1}, {kCapacity, 0}}, {{0, 3}, {1, 261}, {kCapacity, 0}}};
  return sizes;
}

}  // namespace ingot::test
