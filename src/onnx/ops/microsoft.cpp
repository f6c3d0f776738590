// The fusions that ONNX Runtime's optimiser leaves in models, written out again in core operations.
#include "onnx/ops/common.h"
#include "onnx/ops/heads.h"
#include "onnx/ops/products.h"

namespace ingot::importer {
namespace {

/// For attributes of which only the default is supported.
void require_default(NodeContext& n, std::string_view attribute, std::int64_t value) {
  if (n.integer(attribute, value) != value) unsupported("attribute '{}' must be {}", attribute, value);
}

void refuse_inputs_from(NodeContext& n, int first) {
  for (int input = first; input < n.input_count(); ++input) {
    if (n.has(input)) unsupported("input {} is not supported", input);
  }
}

template <Fn fn>
Items gelu(NodeContext& n) {
  return {call(fn, plus_optional(n, n.input(0), 1))};
}

Items quick_gelu(NodeContext& n) { return {n.input(0) * call(Fn::sigmoid, n.input(0) * n.real("alpha", 1.702F))}; }

Items fused_matmul(NodeContext& n) {
  const auto operand = [&](int input, std::string_view transpose, std::string_view transpose_batch) {
    Value x = n.input(input);
    if (n.flag(transpose_batch) && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
    return n.flag(transpose) && x.rank() > 1 ? transposed(x) : x;
  };
  const Value y = matrix_product(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  return {n.real("alpha", 1) == 1 ? y : y * n.real("alpha", 1)};
}

Value normalise(NodeContext& n, Value x, int gain, bool centred) {
  return n.b.norm(x, {{x.rank() - 1}, n.real("epsilon", 1e-12F), centred}) * cast(n.input(gain), x.dtype());
}

template <bool centred>
Items skip_layer_norm(NodeContext& n) {
  if (n.wants(1) || n.wants(2)) unsupported("the mean and the deviation, which are for training, are not supported");
  const Value sum = plus_optional(n, n.input(0, 1, kMaxRank), centred ? 4 : 3) + n.input(1);
  const Value y = normalise(n, sum, 2, centred);
  return {centred ? plus_optional(n, y, 3) : y, Item{}, Item{}, sum};
}

Items embed_layer_norm(NodeContext& n) {
  n.ignore({"mask_index_type"});
  const Value ids = n.input(0, 2, 2);
  Value sum = n.b.gather(n.input(2), ids, 0) + n.b.gather(n.input(3), n.has(8) ? n.input(8) : iota(n.b, ids.dim(1)), 0);
  if (n.has(1)) sum = sum + n.b.gather(n.input(4), n.input(1), 0);
  const Value mask = n.has(7) ? n.input(7, 2, 2) : filled(n.b, ids.shape(), DType::i32, 0);
  const Value lengths = n.b.reduce(cast(call(Fn::equal, mask, like(mask, 1)), DType::i32), {Reduction::sum, {1}});
  return {normalise(n, sum, 5, true) + n.input(6), flatten(lengths), sum};
}

/// Which keys lie within each row's bounds, given as ends [batch], or as ends and then starts [2 * batch].
Value within_bounds(Value bounds, const Expr& batch, const Expr& keys) {
  Builder& b = *bounds.builder;
  b.require(either(equal(bounds.dim(0), batch), equal(bounds.dim(0), 2 * batch)),
            "a mask of rank 1 must hold one or two numbers for each row of the batch");
  return b.generate({batch, 1, 1, keys}, [&](CustomBuilder& nest, const Coords& at) {
    const Scalar key = nest.index(at[3]), start = nest.read(bounds, {batch + at[0]}, less(batch, bounds.dim(0)));
    return call(Fn::bit_and, call(Fn::less_equal, start, key), call(Fn::less, key, nest.read(bounds, {at[0]})));
  });
}

/// Attends with a mask of bounds, of keys [batch, keys], or of pairs [batch, queries, keys]. The first `past` keys came
/// before the first query.
Value attend_masked(NodeContext& n, Value q, Value k, Value v, const Expr& past, int mask_input, int bias_input) {
  ScoreBias bias;
  const double penalty = n.real("mask_filter_value", -10000);
  if (n.has(mask_input)) {
    const Value mask = cast(n.input(mask_input, 1, 3), DType::i64);
    const Shape lined_up = joined(joined({mask.dim(0)}, Shape(4 - mask.rank(), 1)), part(mask.shape(), 1));
    bias.allow(mask.rank() == 1 ? within_bounds(mask, q.dim(0), k.dim(2))
                                : call(Fn::less, like(mask, 0), n.b.reshape(mask, lined_up)),
               penalty);
  }
  if (n.has(bias_input)) bias.add(n.input(bias_input));
  if (n.flag("unidirectional")) {
    Value offset = to_value(n.b, past);
    if (past + q.dim(2) != k.dim(2)) {  // ONNX Runtime lets the last query see every key, however many there are.
      const Value is_last = call(Fn::equal, along(iota(n.b, q.dim(2)), 0, 2), to_value(n.b, q.dim(2) - 1));
      offset = where(is_last, to_value(n.b, k.dim(2)), offset);
    }
    bias.make_causal(q, k, offset);
  }
  return merge_heads(bias.attend(n, q, k, v));
}

Items fused_attention(NodeContext& n) {
  refuse_inputs_from(n, 6);
  require_default(n, "do_rotary", 0);
  require_default(n, "past_present_share_buffer", 0);
  n.ignore({"rotary_embedding_dim"});
  const Value packed = plus_optional(n, n.b.matmul(n.input(0, 3, 3), n.input(1, 2, 2)), 2);
  const Shape widths =
      n.has("qkv_hidden_sizes") ? to_shape(n.get<Ints>("qkv_hidden_sizes")) : Shape(3, packed.dim(2) / 3);
  if (widths.size() != 3) invalid("qkv_hidden_sizes must hold 3 numbers");
  const auto heads = [&](const Expr& start, int i) {
    const Value x = split_heads(n.b.slice(packed, 2, start, widths[i]), n.positive("num_heads"));
    return i > 0 && n.has(4) ? n.b.concat({pick(n.input(4, 5, 5), 0, i - 1), x}, 2) : x;
  };
  const Value k = heads(widths[0], 1), v = heads(widths[0] + widths[1], 2);
  return {attend_masked(n, heads(0, 0), k, v, k.dim(2) - packed.dim(1), 3, 5),
          n.wants(1) ? Item(stack({k, v}, 0)) : Item{}};
}

Items multi_head_attention(NodeContext& n) {
  refuse_inputs_from(n, 8);
  if (!n.has(2)) unsupported("packed queries, keys and values are not supported");
  Expr start = 0;
  const auto heads = [&](int input) {
    Value x = n.input(input, 3, input == 0 ? 3 : 4);
    if (x.rank() == 4) return x;  // Cached keys and values of cross attention, which have their bias already.
    if (n.has(3)) x = x + n.b.slice(n.input(3, 1, 1), 0, start, x.dim(2));
    start = start + x.dim(2);
    return split_heads(x, n.positive("num_heads"));
  };
  const Value q = heads(0), k = after_past(n, 6, heads(1)), v = after_past(n, 7, heads(2));
  return {attend_masked(n, q, k, v, n.has(6) ? n.input(6).dim(2) : 0, 4, 5), k, v};
}

/// Rotates the first `width` features by the caches in inputs `cosines` and the next, at these positions. A width of 0
/// is that of the caches.
Value rotate_at(NodeContext& n, Value x, Value positions, int cosines, bool interleaved, std::int64_t width = 0) {
  const auto angles = [&](int input) {
    const Value cache = n.input(input, 2, 2);
    if (width == 0) return n.b.gather(cache, positions, 0);
    // ONNX Runtime steps from one position to the next by the rotated pairs, even if the cache's rows are longer.
    const Shape used = {cache.dim(0), width / 2};
    n.b.require(less_equal(used[1], cache.dim(1)), "the caches are narrower than rotary_embedding_dim / 2");
    return n.b.gather(n.b.reshape(n.b.slice(flatten(cache), 0, 0, product(used)), used), positions, 0);
  };
  return rotate(x, angles(cosines), angles(cosines + 1), interleaved);
}

Items fused_rotary_embedding(NodeContext& n) {
  require_default(n, "is_packed_batching", 0);
  if (n.real("scale", 1) != 1) unsupported("attribute 'scale' must be 1");
  Value x = n.input(0, 3, 4), positions = n.input(1, 0, 2);
  const bool merged = x.rank() == 3;
  const std::int64_t heads = n.integer("num_heads", 0);
  if (merged) x = split_heads(x, heads > 0 ? heads : x.dim(2) / (2 * n.input(2, 2, 2).dim(1)));
  if (positions.rank() < 2) positions = n.scalar(1) + iota(n.b, x.dim(2));
  const Value y = rotate_at(n, x, positions, 2, n.flag("interleaved"), n.integer("rotary_embedding_dim", 0));
  return {merged ? merge_heads(y) : y};
}

/// Each sequence writes its new keys or values after the `held` that it has in the cache.
Value update_cache(NodeContext& n, int past, Value x, Value held, const Expr& total) {
  const Value cache = n.has(past) ? n.input(past, 4, 4) : filled(n.b, with(x.shape(), 2, 0), x.dtype(), 0);
  const Value old = n.b.reshape(cache, with(x.shape(), 2, cache.dim(2)));
  return n.b.generate(with(x.shape(), 2, max(total, old.dim(2))), [&](CustomBuilder& nest, const Coords& at) {
    const Scalar token = nest.index(at[2]) - nest.read(held, {at[0]});
    const Scalar fresh = nest.read(x, with(at, 2, clamped_index(token, x.dim(2))));
    return where(is_negative(token), nest.read(old, at, less(at[2], old.dim(2))),
                 where(call(Fn::less, token, nest.index(x.dim(2))), fresh, like(fresh, 0)));
  });
}

Items group_query_attention(NodeContext& n) {
  refuse_inputs_from(n, 9);
  require_default(n, "local_window_size", -1);
  if (n.real("softcap", 0) != 0 || n.integer("smooth_softmax", 0) > 0)
    unsupported("only the plain softmax is supported");
  const Expr heads = n.positive("num_heads"), groups = n.positive("kv_num_heads");
  const Value all = split_heads(n.input(0), n.has(1) ? heads : heads + 2 * groups);
  Value q = n.b.slice(all, 1, 0, heads);
  Value k = n.has(1) ? split_heads(n.input(1), groups) : n.b.slice(all, 1, heads, groups);
  Value v = n.has(1) ? split_heads(n.input(2), groups) : n.b.slice(all, 1, heads + groups, groups);
  const Value lengths = cast(n.b.reshape(n.input(5), {q.dim(0)}), DType::i64) + 1;
  const Value held = call(Fn::max, lengths - to_value(n.b, q.dim(2)), like(lengths, 0));
  if (const bool interleaved = n.flag("rotary_interleaved"); n.flag("do_rotary")) {
    const Value positions = along(held, 0, 2) + iota(n.b, q.dim(2));
    q = rotate_at(n, q, positions, 7, interleaved);
    k = rotate_at(n, k, positions, 7, interleaved);
  }
  k = update_cache(n, 3, k, held, n.size(6));
  v = update_cache(n, 4, v, held, n.size(6));
  ScoreBias bias;
  bias.make_causal(q, k, along(held, 0, 4));
  return {merge_heads(bias.attend(n, q, k, v)), k, v};
}

Items matmul_n_bits(NodeContext& n) {
  if (n.has(4)) unsupported("group indices are not supported");
  n.ignore({"accuracy_level"});  // It only permits less precision.
  const std::int64_t bits = n.integer("bits", 4), block = n.positive("block_size");
  if (bits != 2 && bits != 4 && bits != 8) unsupported("weights of {} bits are not supported", bits);
  const Expr depth = n.positive("K"), columns = n.positive("N"), blocks = ceil_div(depth, block);
  const Value codes = n.b.reshape(n.input(1), {columns, ceil_div(blocks * block * bits, 8)});
  const Value scales = n.b.reshape(n.input(2), {columns, blocks});
  std::optional<Value> zeros = n.optional(3);
  if (zeros) zeros = n.b.reshape(*zeros, {columns, is_float(zeros->dtype()) ? blocks : ceil_div(blocks * bits, 8)});
  const Value weights = n.b.generate({depth, columns}, [&](CustomBuilder& nest, const Coords& at) {
    const auto element = [&](Value table, const Expr& i) {
      if (is_float(table.dtype())) return cast(nest.read(table, {at[1], i}), DType::f32);
      const Scalar byte = cast(nest.read(table, {at[1], i * bits / 8}), DType::i32);
      const Scalar shifted = call(Fn::shift_right, byte, real_index(nest, i * bits % 8, DType::i32));
      return cast(call(Fn::bit_and, shifted, like(byte, (1 << bits) - 1)), DType::f32);
    };
    const Scalar code = element(codes, at[0]),
                 zero = zeros ? element(*zeros, at[0] / block) : like(code, 1 << (bits - 1));
    return cast((code - zero) * element(scales, at[0] / block), scales.dtype());
  });
  return {plus_optional(n, matrix_product(n.input(0), weights), 5)};
}

}  // namespace

Operators microsoft_operators() {
  return {
      {"com.microsoft.Attention", fused_attention, "No built-in rotary embedding or shared cache buffer."},
      {"com.microsoft.BiasGelu", gelu<Fn::gelu>},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu", gelu<Fn::gelu_tanh>},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", gelu<Fn::gelu>},
      {"com.microsoft.GroupQueryAttention", group_query_attention, "No local window, soft cap or bias."},
      {"com.microsoft.MatMulNBits", matmul_n_bits, "The weights are expanded to floats."},
      {"com.microsoft.MultiHeadAttention", multi_head_attention, "No packed inputs or shared cache buffer."},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.RotaryEmbedding", fused_rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
  };
}

}  // namespace ingot::importer
