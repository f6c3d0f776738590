// ONNX Runtime's attention operators.
#include "onnx/ops/codes.h"
#include "onnx/ops/heads.h"
#include "onnx/rule/common.h"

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

/// From a mask of bounds, of keys [batch, keys], or of pairs [batch, queries, keys]. The first `past` keys came before
/// the first query.
ScoreBias masks_of(NodeContext& n, Value q, Value k, const Expr& past, int mask_input, int bias_input) {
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
  return bias;
}

/// `packed` holds the queries, keys and values side by side. The mask, the cache and the bias are inputs 3 to 5.
Items attend_packed(NodeContext& n, Value packed) {
  refuse_inputs_from(n, 6);
  require_default(n, "do_rotary", 0);
  require_default(n, "past_present_share_buffer", 0);
  n.ignore({"rotary_embedding_dim"});
  const Shape widths =
      n.has("qkv_hidden_sizes") ? to_shape(n.get<Ints>("qkv_hidden_sizes")) : Shape(3, packed.dim(2) / 3);
  if (widths.size() != 3) invalid("qkv_hidden_sizes must hold 3 numbers");
  const auto heads = [&](const Expr& start, int i) {
    const Value x = split_heads(n.b.slice(packed, 2, start, widths[i]), n.positive("num_heads"));
    return i > 0 && n.has(4) ? n.b.concat({pick(n.input(4, 5, 5), 0, i - 1), x}, 2) : x;
  };
  const Value q = heads(0, 0), k = heads(widths[0], 1), v = heads(widths[0] + widths[1], 2);
  const ScoreBias bias = masks_of(n, q, k, k.dim(2) - packed.dim(1), 3, 5);
  return {merge_heads(bias.attend(n, q, k, v)), n.wants(1) ? Item(stack({k, v}, 0)) : Item{}};
}

Items fused_attention(NodeContext& n) {
  return attend_packed(n, plus_optional(n, n.b.matmul(n.input(0, 3, 3), n.input(1, 2, 2)), 2));
}

Items quantised_attention(NodeContext& n) {
  const Value packed =
      scaled_product({n.input(0, 3, 3), n.input(3), n.optional(6)}, {n.input(1, 2, 2), n.input(4), n.optional(7)}) +
      n.input(2);
  n.replace_inputs({Item{}, Item{}, Item{}, n.item_or_none(5), n.item_or_none(8)});
  return attend_packed(n, packed);
}

/// Queries, keys or values, which may be packed together as [batch, tokens, heads, 2 or 3, size].
Value unpacked(NodeContext& n, int input) {
  if (n.has(2) || (input == 0 && n.has(1))) return n.input(input, 3, input == 0 ? 3 : 4);
  const int holder = n.has(1) ? 1 : 0;
  const Value x = pick(n.input(holder, 5, 5), 3, input - holder);
  return n.b.reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)});
}

Items multi_head_attention(NodeContext& n) {
  refuse_inputs_from(n, 8);
  Expr start = 0;
  const auto heads = [&](int input) {
    Value x = unpacked(n, input);
    if (x.rank() == 4) return x;  // Cached keys and values of cross attention, which have their bias already.
    if (n.has(3)) x = x + n.b.slice(n.input(3, 1, 1), 0, start, x.dim(2));
    start = start + x.dim(2);
    return split_heads(x, n.positive("num_heads"));
  };
  const Value q = heads(0), k = after_past(n, 6, heads(1)), v = after_past(n, 7, heads(2));
  const ScoreBias bias = masks_of(n, q, k, n.has(6) ? n.input(6).dim(2) : 0, 4, 5);
  if (!n.wants(3)) return {merge_heads(bias.attend(n, q, k, v)), k, v};
  const ScoreBias::Stages stages = bias.attend_in_stages(n, q, k, v);
  return {merge_heads(stages.result), k, v, cast(stages.biased, q.dtype())};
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

/// `held` is the number of keys that each sequence had before its first query.
ScoreBias group_masks(NodeContext& n, Value q, Value k, Value held) {
  ScoreBias bias;
  const Value offset = along(held, 0, 4);
  bias.make_causal(q, k, offset);
  if (const std::int64_t window = n.integer("local_window_size", -1); window >= 0) {
    const Value hidden_up_to = along(iota(n.b, q.dim(2)), 0, 2) + offset - static_cast<double>(window);
    bias.allow(call(Fn::less, hidden_up_to, iota(n.b, k.dim(2))), -kInfinity);
  }
  if (n.has(10)) {
    const Value given = n.input(10, 4, 4);
    bias.add(n.b.pad(given, like(given, 0), Coords(4, 0), {0, 0, 0, k.dim(2) - given.dim(3)}));
  }
  return bias;
}

/// The result, and the scores if the node gives them.
std::pair<Value, Item> attend_in_groups(NodeContext& n, ScoreBias bias, Value q, Value k, Value v) {
  if (const bool is_smooth = n.integer("smooth_softmax", 0) > 0; is_smooth || n.has(11)) {
    bias.add_sink(n.has(11) ? n.input(11, 1, 1) : filled(n.b, {1}, q.dtype(), 0), k.dim(2));
    for (Value* x : {&k, &v}) *x = n.b.pad(*x, like(*x, 0), Coords(4, 0), {0, 0, 1, 0});
  }
  const std::int64_t stage = n.integer("qk_output", 0);
  if (n.real("softcap", 0) == 0 && !n.wants(3)) return {bias.attend(n, q, k, v), Item{}};
  const ScoreBias::Stages stages = bias.attend_in_stages(n, q, k, v);
  const Value scores =
      stage == 2 ? stages.shares : where(is_hidden(stages.biased), like(stages.biased, 0), stages.biased);
  return {stages.result, n.b.slice(cast(scores, q.dtype()), 3, 0, n.size(6))};
}

Items group_query_attention(NodeContext& n) {
  refuse_inputs_from(n, 12);
  for (const char* cache : {"k_quant_type", "v_quant_type"}) {
    if (n.get(cache, std::string("NONE")) != "NONE") unsupported("quantised caches are not supported");
  }
  n.ignore({"kv_cache_bit_width"});
  const Expr heads = n.positive("num_heads"), groups = n.positive("kv_num_heads");
  const Value all = split_heads(n.input(0), n.has(1) ? heads : heads + 2 * groups);
  Value q = n.b.slice(all, 1, 0, heads);
  Value k = n.has(1) ? split_heads(n.input(1), groups) : n.b.slice(all, 1, heads, groups);
  Value v = n.has(1) ? split_heads(n.input(2), groups) : n.b.slice(all, 1, heads + groups, groups);
  const Value lengths = cast(n.b.reshape(n.input(5), {q.dim(0)}), DType::i64) + 1;
  const Value held = call(Fn::max, lengths - to_value(n.b, q.dim(2)), like(lengths, 0));
  if (const bool interleaved = n.flag("rotary_interleaved"); n.flag("do_rotary")) {
    const Value positions = n.has(9) ? n.input(9, 2, 2) : along(held, 0, 2) + iota(n.b, q.dim(2));
    q = rotate_at(n, q, positions, 7, interleaved);
    k = rotate_at(n, k, positions, 7, interleaved);
  }
  k = update_cache(n, 3, k, held, n.size(6));
  v = update_cache(n, 4, v, held, n.size(6));
  const auto [y, scores] = attend_in_groups(n, group_masks(n, q, k, held), q, k, v);
  return {merge_heads(y), k, v, scores};
}

}  // namespace

Operators microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", fused_attention, "No built-in rotary embedding or shared cache buffer."},
      {"com.microsoft.GroupQueryAttention", group_query_attention, "No quantised cache."},
      {"com.microsoft.MultiHeadAttention", multi_head_attention, "No shared cache buffer."},
      {"com.microsoft.QAttention", quantised_attention},
      {"com.microsoft.RotaryEmbedding", fused_rotary_embedding},
  };
}

}  // namespace ingot::importer
