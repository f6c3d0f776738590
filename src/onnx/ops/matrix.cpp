// Matrix products, Einsum and determinants.
#include <cctype>

#include "onnx/flow/loop.h"
#include "onnx/ops/products.h"
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::f64) * factor, x.dtype());
}

Items gemm(NodeContext& n) {
  const Value a = n.input(0, 2, 2), b = n.input(1, 2, 2);
  const double alpha = n.real("alpha", 1), beta = n.real("beta", 1);
  const Value y = scaled(n.b.matmul(n.flag("transA") ? transposed(a) : a, n.flag("transB") ? transposed(b) : b), alpha);
  return {n.has(2) && beta != 0 ? y + scaled(n.input(2, 0, 2), beta) : y};
}

/// A tensor with one letter for each axis.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  const Expr& extent(char label) const { return value.dim(static_cast<int>(labels.find(label))); }

  /// With its axes in this order, and an axis of 1 for each label that it lacks.
  Value arranged(std::string_view order) const {
    Ints axes;
    Shape shape;
    for (const char label : order) {
      if (has(label)) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
      shape.push_back(has(label) ? extent(label) : 1);
    }
    return value.builder->reshape(value.builder->transpose(value, axes), shape);
  }
};

/// The labels that pass a test, each once.
std::string those(std::string_view labels, const std::function<bool(char)>& test) {
  std::string chosen;
  for (const char label : labels) {
    if (test(label) && chosen.find(label) == std::string::npos) chosen += label;
  }
  return chosen;
}

/// Spells "..." out as `count` labels that are not letters, lined up from the right.
std::string expand_ellipsis(std::string term, int count) {
  std::string labels;
  for (int i = count; i > 0; --i) labels += static_cast<char>(i);
  const std::size_t dots = term.find("...");
  const bool found = dots != std::string::npos;
  if (found) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c); })) invalid("the equation is malformed");
  return found ? term.insert(dots, labels) : term;
}

/// Takes the diagonal of repeated labels, and sums over those that are not `needed`.
Labelled reduce_alone(Labelled x, std::string_view needed) {
  Builder& b = *x.value.builder;
  const std::string distinct = those(x.labels, [](char) { return true; });
  if (distinct != x.labels) {
    Shape shape;
    for (const char label : distinct) shape.push_back(x.extent(label));
    const auto diagonal = [&](CustomBuilder& nest, const Coords& at) {
      Coords source;
      for (const char label : x.labels) {
        b.require(equal(x.value.dim(static_cast<int>(source.size())), x.extent(label)), "a diagonal must be square");
        source.push_back(at[distinct.find(label)]);
      }
      return nest.read(x.value, source);
    };
    x = {b.generate(shape, diagonal), distinct};
  }
  const std::string kept = those(x.labels, [&](char label) { return needed.find(label) != std::string::npos; });
  Ints axes;
  for (int axis = 0; axis < x.value.rank(); ++axis) {
    if (kept.find(x.labels[axis]) == std::string::npos) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return {b.reshape(b.reduce(x.value, {Reduction::sum, axes}), drop_axes(x.value.shape(), to_shape(axes))), kept};
}

/// Multiplies two operands as one batched matrix product, summing over the labels that are not `needed`.
Labelled contract(const Labelled& x, const Labelled& y, std::string_view needed) {
  Builder& b = *x.value.builder;
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  const std::string batch = those(x.labels, [&](char label) { return y.has(label) && is_needed(label); });
  const std::string summed = those(x.labels, [&](char label) { return y.has(label) && !is_needed(label); });
  const std::string rows = those(x.labels, [&](char label) { return !y.has(label); });
  const std::string columns = those(y.labels, [&](char label) { return !x.has(label); });
  const std::string labels = batch + rows + columns;
  if (summed.empty()) return {x.arranged(labels) * y.arranged(labels), labels};

  Shape depth, free;
  for (const char label : summed) depth.push_back(b.broadcast_shape({x.extent(label)}, {y.extent(label)})[0]);
  const int leading = static_cast<int>(batch.size());
  const auto as_matrices = [&](const Labelled& operand, const std::string& own) {
    const Value arranged = operand.arranged(batch + own + summed);
    const Shape outer = part(arranged.shape(), 0, leading + static_cast<int>(own.size()));
    free = joined(free, part(outer, leading));
    return b.reshape(b.broadcast(arranged, joined(outer, depth)),
                     joined(part(outer, 0, leading), {product(part(outer, leading)), product(depth)}));
  };
  const auto wide = [](Value factor) { return is_quantised(factor.dtype()) ? widen(factor) : factor; };
  const Value left = as_matrices(x, rows);
  const Value result = cast(b.matmul(wide(left), wide(transposed(as_matrices(y, columns)))), left.dtype());
  return {b.reshape(result, joined(part(result.shape(), 0, leading), free)), labels};
}

Items einsum(NodeContext& n) {
  std::string equation = n.get<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ",", all;
  if (std::ranges::count(terms, ',') != n.input_count())
    invalid("'{}' does not have one term for each input", equation);
  std::vector<Labelled> operands;
  int ellipsis = 0;
  for (const Value value : n.inputs()) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const int unnamed = value.rank() - static_cast<int>(expand_ellipsis(term, 0).size());
    operands.push_back({value, expand_ellipsis(term, unnamed)});
    if (std::ssize(operands.back().labels) != value.rank()) invalid("'{}' does not fit rank {}", term, value.rank());
    ellipsis = std::max(ellipsis, unnamed);
    all += operands.back().labels;
  }
  std::string lone = those(all, [&](char label) { return std::isalpha(label) && std::ranges::count(all, label) == 1; });
  std::ranges::sort(lone);
  const std::string output =
      expand_ellipsis(arrow == std::string::npos ? "..." + lone : equation.substr(arrow + 2), ellipsis);
  if (those(output, [&](char label) { return all.find(label) != std::string::npos; }) != output) {
    invalid("the output of '{}' has an unknown or repeated label", equation);
  }

  std::optional<Labelled> result;
  for (const Labelled& operand : operands) {
    all.erase(0, operand.labels.size());
    const Labelled next = reduce_alone(operand, output + all + (result ? result->labels : ""));
    result = result ? contract(*result, next, output + all) : next;
  }
  return {result->arranged(output)};
}

/// One step of Gauss-Jordan elimination with partial pivoting, on [batch, size, size or more] and the determinants so
/// far.
Trip eliminate(Region& body, Value column, const std::vector<Value>& carried) {
  Builder& b = body.builder();
  const Value matrices = carried[0], positions = iota(b, matrices.dim(1));
  const Value entries = b.gather(matrices, column, 2);
  const Value candidates = where(call(Fn::less, positions, column), like(entries, -1), call(Fn::abs, entries));
  const Value best = arg_extreme(candidates, 1, Reduction::max), pivot = gather_elements(entries, best, 1);
  const Value order =
      where(call(Fn::equal, positions, column), best, where(call(Fn::equal, positions, best), column, positions));
  const Shape rows = with(matrices.shape(), 2, 1);
  const Value swapped = gather_elements(matrices, b.broadcast(b.reshape(order, rows), matrices.shape()), 1);
  const Value divisor = where(call(Fn::equal, pivot, like(pivot, 0)), like(pivot, 1), pivot);
  const Value unit = b.gather(swapped, flatten(column), 1) / b.reshape(divisor, {rows[0], 1, 1});
  const Value next = where(along(call(Fn::equal, positions, column), 1, 3), unit,
                           swapped - b.reshape(b.gather(swapped, column, 2), rows) * unit);
  return {{next, carried[1] * where(call(Fn::equal, best, column), pivot, -pivot)}};
}

/// Of the node's matrices, as [batch, size, size]: their determinants, and with `inverts` their inverses.
std::pair<Value, Value> reduce_rows(NodeContext& n, bool inverts) {
  const Value x = widen(n.input(0, 2, kMaxRank));
  n.b.require(equal(x.dim(-1), x.dim(-2)), "the matrices must be square");
  const Expr size = x.dim(-1), batch = product(part(x.shape(), 0, x.rank() - 2));
  Value matrices = n.b.reshape(x, {batch, size, size});
  const Value identity = cast(call(Fn::equal, along(iota(n.b, size), 0, 2), iota(n.b, size)), x.dtype());
  if (inverts) matrices = n.b.concat({matrices, n.b.broadcast(identity, matrices.shape())}, 2);
  const std::vector<Value> results =
      build_loop(n.region, size, {matrices, filled(n.b, {batch, 1}, x.dtype(), 1)}, eliminate);
  return {results[1], n.b.slice(results[0], 2, matrices.dim(2) - size, size)};
}

Items determinant(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  return {cast(n.b.reshape(reduce_rows(n, false).first, part(x.shape(), 0, x.rank() - 2)), x.dtype())};
}

Items inverse(NodeContext& n) {
  return {cast(n.b.reshape(reduce_rows(n, true).second, n.input(0).shape()), n.input(0).dtype())};
}

}  // namespace

Value matrix_product(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) invalid("a matrix product cannot take a scalar");
  Builder& builder = *a.builder;
  const Value y =
      builder.matmul(a.rank() == 1 ? builder.reshape(a, {1, a.dim(0)}) : a, b.rank() == 1 ? along(b, 0, 2) : b);
  Shape shape = y.shape();
  if (b.rank() == 1) shape.pop_back();
  return builder.reshape(y, a.rank() == 1 ? without(shape, y.rank() - 2) : shape);
}

Operators matrix_operators() {
  return {
      {"Det", determinant},
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"MatMul", [](NodeContext& n) -> Items { return {matrix_product(n.input(0), n.input(1))}; }},
      {"com.microsoft.Inverse", inverse, "A singular matrix gives no meaningful result."},
  };
}

}  // namespace ingot::importer
