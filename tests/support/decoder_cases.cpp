// Packed weights, and the bypasses of one token or a few.
#include "support/case_parts.h"

namespace ingot::test {
namespace {

using Build = std::function<Value(Builder&, DType)>;

struct Matrix {
  std::int64_t bits = 16, block = 32;
  bool has_zeros = false;

  Value operator()(Value x, std::int64_t columns) const {
    Builder& b = *x.builder;
    const std::int64_t depth = x.dim(-1).offset();
    if (bits == 16) return b.matmul(x, weights(b, x.dtype(), {depth, columns}));
    std::vector stored{b.constant(Tensor(DType::u8, {columns, depth * bits / 8}))};
    std::ranges::fill(stored[0].as<op::Constant>()->value.values<std::uint8_t>(), b.graph().nodes.size());
    for (int i = has_zeros ? 2 : 1; i > 0; --i) stored.push_back(weights(b, x.dtype(), {columns, depth / block}));
    return b.matmul(x, b.add(op::Unpack{{bits, block, 1 << (bits - 1)}}, stored, {{x.dtype(), {depth, columns}}})[0]);
  }
};

Build layer(const Expr& rows, std::int64_t depth, std::int64_t columns, Matrix times) {
  return [=](Builder& b, DType dtype) {
    const Value y = times(input(b, dtype, {batch(), rows, depth}), columns) + weights(b, dtype, {columns});
    return y + input(b, dtype, y.shape());
  };
}

Build gated(std::int64_t rows, std::int64_t depth, std::int64_t columns, Matrix times, bool is_centred = false) {
  return [=](Builder& b, DType dtype) {
    const Value x =
        b.norm(input(b, dtype, {batch(), rows, depth}), {{2}, 1e-5, is_centred}) * weights(b, dtype, {depth});
    const Value sums = times(x, columns), gate = sums * b.map(Fn::sigmoid, {sums});
    return times(x, columns) * gate;
  };
}

Value halves_multiplied(Builder& b, DType dtype) {
  const Value both = input(b, dtype, {batch(), 5, 528});
  return Matrix{}(b.map(Fn::tanh, {b.slice(both, 2, 0, 264)}) * b.slice(both, 2, 264, 264), 50);
}

Build cached_attention(std::int64_t queries, std::int64_t groups, std::int64_t group, std::int64_t size,
                       bool is_masked) {
  return [=](Builder& b, DType dtype) {
    const Value all = b.transpose(input(b, dtype, {batch(), queries, groups * (group + 2), size}), {0, 2, 1, 3});
    const Value turn = input(b, dtype, {batch(), 1, queries, size});
    const auto cached = [&](const char* name, Value fresh) {
      const Value present = b.concat({input(b, dtype, {batch(), groups, length(), size}), fresh}, 2);
      b.output(name, present);
      return present;
    };
    const Value q = b.slice(all, 1, 0, groups * group) * turn;
    const Value k = cached("keys", b.slice(all, 1, groups * group, groups) * turn);
    const Value v = cached("values", b.slice(all, 1, groups * (group + 1), groups));
    if (!is_masked) return b.attention(q, k, v, std::nullopt, {.scale = 0.3, .horizon = {length()}});
    return b.attention(q, k, v, input(b, DType::f32, {batch(), 1, queries, k.dim(2)}), {.scale = 0.3});
  };
}

/// Data says how many keys came before the queries.
Build shifted_attention(const Expr& queries, std::int64_t size) {
  return [=](Builder& b, DType dtype) {
    const Shape keys{batch(), 2, 4 * length() + queries, size};
    const Value q = input(b, dtype, {batch(), 4, queries, size}), k = input(b, dtype, keys), v = input(b, dtype, keys);
    const Value lengths = input(b, DType::i64, {batch(), 1, 1, 1}) * 77;
    return b.add(op::Attention{.scale = 0.3, .horizon = {0}}, {q, k, v, lengths}, {q.type()})[0];
  };
}

Value cross_attention(Builder& b, DType dtype) {
  const Shape keys{batch(), 2, 9 * length(), 64};
  const Value q = input(b, dtype, {batch(), 2, 1, 64}), k = input(b, dtype, keys);
  return b.attention(q, k, input(b, dtype, keys), std::nullopt, {});
}

}  // namespace

std::vector<KernelCase> decoder_cases() {
  constexpr DType kF16 = DType::f16, kBf16 = DType::bf16;
  std::vector<KernelCase> all{
      {"few_rows", kF16, layer(5, 1096, 203, {})},
      {"few_rows_shallow", kBf16, layer(1, 24, 4500, {})},
      {"few_rows_deep", kF16, layer(5, 8192, 32, {})},
      {"few_rows_gated", kF16, gated(5, 576, 2216, {})},
      {"few_rows_after_layer_norm", kBf16, gated(1, 2048, 40, {}, true)},
      {"few_rows_after_formula", kF16, halves_multiplied},
      {"few_rows_4_bits", kF16, layer(5, 1312, 203, {4})},
      {"few_rows_4_bits_gated", kF16, gated(1, 576, 4424, {4, 16, true})},
      {"few_rows_4_bits_deep", kF16, gated(5, 5152, 2216, {4})},
      {"few_rows_8_bits", kF16, layer(1, 640, 77, {8, 128, true})},
      {"few_queries", kF16, cached_attention(1, 2, 3, 64, true)},
      {"few_queries_causal", kBf16, cached_attention(3, 1, 7, 128, false)},
      {"few_queries_odd_heads", kF16, cached_attention(2, 3, 1, 40, true)},
      {"few_queries_tf32", DType::f32, cached_attention(1, 2, 2, 64, true), true},
      {"few_queries_wide", kF16, cached_attention(4, 1, 5, 256, true)},
      {"few_queries_after_lengths", kF16, shifted_attention(2, 96)},
      {"few_queries_many_keys", kF16, cross_attention},
  };
  for (KernelCase& one : all) one.has_bypasses = true;
  all.insert(all.end(), {{"attention_after_lengths", kF16, shifted_attention(300, 64)},
                         {"packed_4_bits", kF16, layer(length(), 352, 300, {4})},
                         {"packed_4_bits_in_bf16", kBf16, layer(length(), 512, 45, {4, 256, true})},
                         {"packed_8_bits", kF16, layer(length(), 208, 136, {8, 16})},
                         {"packed_8_bits_in_bf16", kBf16, layer(length(), 192, 72, {8, 64})}});
  return all;
}

}  // namespace ingot::test
