#include "generate/sampler.h"

#include "ir/builder.h"

namespace ingot {
namespace {

Value over_tokens(Value x, Reduction reduction) { return x.builder->reduce(x, {reduction, {1}}); }

Value likeliest(Value scores) {
  Builder& b = *scores.builder;
  const Value place = b.generate(
      {scores.dim(1)}, [](CustomBuilder& nest, const Coords& at) { return nest.cast(nest.index(at[0]), DType::i32); });
  const Value is_best = b.map(Fn::equal, {scores, over_tokens(scores, Reduction::max)});
  const Value none = b.scalar(DType::i32, static_cast<double>(scores.dim(1).offset()));
  return over_tokens(b.map(Fn::select, {is_best, place, none}), Reduction::min);
}

/// Element places[row, i] of each row.
Value picked(Value table, Value places) {
  return table.builder->generate(places.shape(), [&](CustomBuilder& nest, const Coords& at) {
    return nest.read(table, {at[0], nest.as_index(nest.read(places, at), table.dim(1))});
  });
}

Value drawn(Value scores, Value numbers, std::int64_t sorted) {
  Builder& b = *scores.builder;
  const Expr rows = scores.dim(0), vocabulary = scores.dim(1);
  std::optional<Value> order;
  if (sorted > 0) {
    order = b.add(op::Sort{1, true}, {scores}, {{DType::i64, {rows, sorted}}})[0];
    scores = picked(scores, *order);
  }
  const Value lowered = scores - over_tokens(scores, Reduction::max);
  const Value weights = b.map(Fn::exp, {lowered / b.slice(numbers, 0, 0, 1)});
  const Value column = b.reshape(weights, {rows, weights.dim(1), 1});
  const Value sums = b.reshape(b.add(op::Scan{}, {column}, {column.type()})[0], weights.shape());
  const Value all = b.slice(sums, 1, sums.dim(1) - 1, 1);
  const Value is_short = b.map(Fn::less, {sums, all * b.slice(numbers, 0, 1, 1)});
  const Value total = over_tokens(b.map(Fn::select, {is_short, all, sums}), Reduction::min);
  const Value is_beyond = b.map(Fn::less, {total * b.reshape(b.slice(numbers, 0, 2, rows), {rows, 1}), sums});
  // The first token beyond the number drawn, leaving out any that only the rounding of sums has put there.
  Value token = likeliest(b.cast(is_beyond, DType::f32) *
                          b.cast(b.map(Fn::less, {b.scalar(DType::f32, 0), weights}), DType::f32));
  if (order) token = b.cast(picked(*order, token), DType::i32);
  return b.map(Fn::select,
               {b.map(Fn::equal, {all, all}), token, b.scalar(DType::i32, static_cast<double>(vocabulary.offset()))});
}

Graph graph_of(const Sampler::Kind& kind) {
  Graph graph;
  Builder b(graph);
  const Expr rows = Expr::symbol(0, {1, INT32_MAX}), length = Expr::symbol(1, {1, INT32_MAX});
  const Value logits = b.input("logits", {kind.logits, {rows, length, kind.vocabulary}});
  const Value forced = b.input("forced", {DType::i64, {rows, 1}});
  const Value numbers = b.input("numbers", {DType::f32, {Expr::symbol(2, {3, INT32_MAX})}});
  const Value scores = b.cast(b.reshape(b.slice(logits, 1, length - 1, 1), {rows, kind.vocabulary}), DType::f32);
  const Value chosen = b.cast(kind.draws ? drawn(scores, numbers, kind.sorted) : likeliest(scores), DType::i64);
  const Value is_free = b.map(Fn::less, {forced, b.scalar(DType::i64, 0)});
  b.output("tokens", b.cast(b.map(Fn::select, {is_free, chosen, forced}), kind.tokens));
  return graph;
}

std::shared_ptr<Engine::State> engine_of(const Sampler::Kind& kind, Device device) {
  const Extents most{INT32_MAX, INT32_MAX, kind.vocabulary}, one{1, 1, kind.vocabulary};
  const BuildOptions options{.device = device, .profiles = {{{"logits", {one, one, most}}}}, .effort = 0};
  Model model{.options = options};
  model.graph = make_portable(graph_of(kind), Precision::as_model);
  return compile_state(std::move(model), options);
}

}  // namespace

Sampler::Sampler(const Kind& kind, Device device)
    : engine_(engine_of(kind, device)), runner_(*engine_->programs[0], device, 0) {}

void Sampler::enqueue(const Stream& stream, const Tensor& logits, const Tensor& forced, const Tensor& numbers,
                      const Tensor& tokens) {
  runner_.enqueue(stream.handle(), std::array{logits, forced, numbers}, std::array{tokens});
}

}  // namespace ingot
