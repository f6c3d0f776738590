// TfIdfVectorizer on integer tokens.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// How often each of `grams` [count, length] occurs in each row of `tokens`, with up to `skips` tokens between items.
Value count_grams(Value tokens, Value grams, std::int64_t skips) {
  const std::int64_t length = *grams.dim(1).constant();
  return tokens.builder->generate({tokens.dim(0), grams.dim(0)}, [&](CustomBuilder& nest, const Coords& at) {
    const Expr strides = length == 1 ? 1 : min(Expr(skips), tokens.dim(1)) + 1;
    return reduce_over(nest, {strides, tokens.dim(1)}, Reduction::sum, [&](const Coords& k) {
      const auto position = [&](std::int64_t item) { return k[1] + item * (k[0] + 1); };
      const Expr fits = less(position(length - 1), tokens.dim(1));
      Scalar matches = nest.condition(fits);
      for (std::int64_t item = 0; item < length; ++item) {
        const Scalar token = nest.read(tokens, {at[0], position(item)}, fits);
        matches = call(Fn::bit_and, matches, call(Fn::equal, token, nest.read(grams, {at[1], item})));
      }
      return cast(matches, DType::f32);
    });
  });
}

Items tf_idf(NodeContext& n) {
  if (n.has("pool_strings")) unsupported("string tensors are not supported");
  const Value x = n.input(0, 1, 2),
              tokens = n.b.reshape(cast(x, DType::i64), {x.rank() == 2 ? x.dim(0) : 1, x.dim(-1)});
  const Value pool = list_constant(n.b, n.get<Ints>("pool_int64s"));
  const Ints columns = n.get<Ints>("ngram_indexes"), starts = n.get<Ints>("ngram_counts");
  const std::int64_t shortest = n.positive("min_gram_length"), longest = n.positive("max_gram_length");
  const std::int64_t skips = n.integer("max_skip_count", 0);
  if (columns.empty() || starts.empty() || skips < 0) invalid("the n-grams are missing, or max_skip_count is negative");
  std::vector<Value> counts;
  for (std::int64_t length = 1; length <= std::ssize(starts); ++length) {
    const Expr size = (length < std::ssize(starts) ? starts[length] : pool.dim(0)) - starts[length - 1];
    const Value grams = n.b.reshape(n.b.slice(pool, 0, starts[length - 1], size), {size / length, length});
    const bool counted = length >= shortest && length <= longest && size != 0;
    counts.push_back(counted ? count_grams(tokens, grams, skips)
                             : filled(n.b, {tokens.dim(0), size / length}, DType::f32, 0));
  }
  const Value per_gram = n.b.reshape(n.b.concat(counts, 1), {tokens.dim(0), std::ssize(columns)});
  const Value places = list_constant(n.b, columns);
  Value y = filled(n.b, {tokens.dim(0), Expr(std::ranges::max(columns)) + 1}, DType::f32, 0);
  const auto place = [&](CustomBuilder& nest, const Coords& at) {
    nest.store(0, {at[0], nest.as_index(nest.read(places, {at[1]}), y.dim(1))}, nest.read(per_gram, at));
  };
  y = n.b.custom(per_gram.shape(), {y.type()}, place, y)[0];
  const std::string_view mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = n.get("weights", std::vector<double>{});
  if (mode == "IDF") y = call(Fn::min, y, like(y, 1));
  if (mode != "TF" && !weights.empty()) y = y * list_constant(n.b, weights);
  return {x.rank() == 2 ? y : flatten(y)};
}

}  // namespace

Operators ngram_operators() { return {{"TfIdfVectorizer", tf_idf, "Integer tokens only."}}; }

}  // namespace ingot::importer
