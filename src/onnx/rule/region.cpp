#include "onnx/rule/region.h"

#include <algorithm>

#include "base/fail.h"
#include "onnx/rule/limits.h"
#include "reference/evaluate.h"

namespace ingot::importer {
namespace {

constexpr int kMaxDepth = 8;

/// Counts no further than `limit`.
int atoms_in(const Expr& size, int limit) {
  int count = 0;
  for (const Term& term : size.terms()) {
    for (const auto& atom : term.factors) {
      if (++count >= limit) return count;
      count += atoms_in(atom->a, limit - count);
      count += atoms_in(atom->b, limit - count);
    }
  }
  return count;
}

/// A name costs a step of the host, so the limits are above what hand-written models reach.
bool is_long(const Expr& size) {
  constexpr int kManyAtoms = 32, kManySymbols = 8, kMostAtoms = 1000;
  const int atoms = atoms_in(size, kMostAtoms);
  return atoms >= kMostAtoms || (atoms >= kManyAtoms && std::ssize(symbols_of(Node{op::Dims{{size}}})) >= kManySymbols);
}

bool is_small(Value value) {
  const auto count = product(value.shape()).constant();
  return count && *count <= Builder::kMaxDims;
}

}  // namespace

Region::Region(Region* outer)
    : outer_(outer), whole_(outer ? outer->whole_ : std::make_shared<Whole>()), first_symbol_(whole_->symbol_count) {}

std::optional<bool> Region::fixed_by_profiles(const Expr& condition) {
  const Interval bounds = whole_->profiles(condition);
  if (bounds.min != bounds.max) return std::nullopt;
  builder_.require(equal(condition, bounds.min), "outside the profiles, a tensor would have another rank");
  return bounds.min != 0;
}

Expr Region::new_symbol(Interval range) { return Expr::symbol(whole_->symbol_count++, range); }

bool Region::is_local(const Expr& expr) const {
  bool local = false;
  expr.for_each_leaf([&](const Atom& leaf) { local |= leaf.kind == Atom::Kind::symbol && leaf.id >= first_symbol_; });
  return local;
}

Value Region::adopt(Value value) {
  if (value.builder == &builder_) return value;
  value = outer_->adopt(value);
  if (value.as<op::Constant>() || value.as<op::Dims>()) return builder_.add(value.node().op, {}, {value.type()})[0];
  if (is_small(value)) {
    if (const auto elements = outer_->constant(value)) return builder_.constant(*elements);
  }
  return capture(value);
}

Value Region::capture(Value outer) {
  const auto [entry, added] = stand_ins_.try_emplace(outer.id);
  if (added) {
    entry->second = builder_.input("outer" + std::to_string(captures_.size()), outer.type());
    captures_.push_back(outer);
  }
  return entry->second;
}

bool Region::is_constant(int node) {
  while (std::ssize(constant_nodes_) <= node) {
    const Node& next = graph_.nodes[constant_nodes_.size()];
    constant_nodes_.push_back(
        is<op::Constant>(next.op) ||
        (!is<op::Input, op::Draws, op::Plugin, op::BindDims, op::If, op::Loop>(next.op) &&
         std::ranges::all_of(next.inputs, [&](ValueId input) { return constant_nodes_[input.node]; }) &&
         symbols_of(next).empty()));
  }
  return constant_nodes_[node];
}

std::optional<Tensor> Region::constant(Value value) {
  if (!is_constant(value.id.node)) return std::nullopt;
  // An explicit stack, since a chain of nodes may be as long as the graph.
  for (std::vector<int> pending{value.id.node}; !pending.empty();) {
    const int index = pending.back();
    const Node& node = graph_.nodes[index];
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      if (const auto done = evaluated_.find(input.node); done != evaluated_.end()) {
        inputs.push_back(done->second[input.result]);
      } else {
        pending.push_back(input.node);
      }
    }
    if (inputs.size() < node.inputs.size()) continue;
    Bindings none;
    if (!evaluated_.contains(index)) evaluated_[index] = reference::evaluate(node.op, inputs, node.results, none);
    pending.pop_back();
  }
  return evaluated_[value.id.node][value.id.result];
}

Value Region::fold(Value value) {
  if (is_float(value.dtype()) || !is_small(value) || builder_.known(value)) return value;
  if (const auto elements = constant(value)) return builder_.constant(*elements);
  if (auto elements = ratios_.integers(value)) {
    return builder_.dims(std::move(*elements), evaluate(value.shape(), {}), value.dtype());
  }
  return value;
}

std::vector<Expr> Region::integers(Value value) {
  if (!integers_.contains(value.id)) integers_[value.id] = work_out_integers(value, 0);
  return integers_[value.id];
}

std::vector<Expr> Region::work_out_integers(Value value, int depth) {
  if (is_float(value.dtype())) fail(ErrorCode::invalid_model, "expected integers, not {}", name_of(value.dtype()));
  if (const auto done = integers_.find(value.id); done != integers_.end()) return done->second;
  if (auto known = builder_.known(fold(value))) return std::move(*known);
  const auto count = product(value.shape()).constant();
  if (!count || *count > kMaxListLength) {
    fail(ErrorCode::unsupported, "an argument of shape {} must have a fixed length of at most {}", text(value.shape()),
         kMaxListLength);
  }
  std::vector<Expr> elements;
  if (*count == 0) return elements;
  if (const auto tensor = constant(value)) {
    const Tensor wide = tensor->to(DType::i64);
    elements.assign(wide.values<std::int64_t>().begin(), wide.values<std::int64_t>().end());
  } else if (depth < kMaxDepth && (value.as<op::Reshape>() || (value.as<op::Concat>() && value.rank() == 1))) {
    // Taken piece by piece, so that one element of real data does not hide what is known of the others.
    for (const ValueId input : value.node().inputs) {
      const std::vector<Expr> piece = work_out_integers({&builder_, input}, depth + 1);
      elements.insert(elements.end(), piece.begin(), piece.end());
    }
  } else if (auto mapped = map_integers(value, depth)) {
    elements = std::move(*mapped);
  } else {
    while (std::ssize(elements) < *count) elements.push_back(new_symbol({std::numeric_limits<std::int64_t>::min()}));
    builder_.add(op::BindDims{elements}, {builder_.cast(value, DType::i64)}, {});
  }
  return integers_[value.id] = elements;
}

bool Region::is_partly_known(Value value, int depth) const {
  if (depth == kMaxDepth || !is_small(value) || !is<op::Concat, op::Reshape, op::Map>(value.node().op)) return false;
  return std::ranges::any_of(value.node().inputs, [&](ValueId id) {
    const Value input{value.builder, id};
    return (value.as<op::Concat>() && builder_.known(input)) || is_partly_known(input, depth + 1);
  });
}

/// Exporters put a whole shape through one Where, when only one of its elements is real data.
std::optional<std::vector<Expr>> Region::map_integers(Value value, int depth) {
  const auto holds_floats = [&](ValueId id) { return is_float(graph_.type(id).dtype); };
  const Node& node = value.node();
  if (!value.as<op::Map>() || !is_partly_known(value, depth) || std::ranges::any_of(node.inputs, holds_floats))
    return std::nullopt;
  std::vector<Value> inputs;
  for (const ValueId id : node.inputs) {
    const Value input{&builder_, id};
    inputs.push_back(builder_.dims(work_out_integers(input, depth + 1), evaluate(input.shape(), {}), input.dtype()));
  }
  return builder_.known(builder_.add(node.op, inputs, node.results)[0]);
}

Value Region::with_short_extents(Value value) {
  Shape shape = value.shape();
  for (Expr& extent : shape) {
    if (!is_long(extent)) continue;
    if (!names_.contains(extent)) names_[extent] = bind(builder_.dims({extent}, {}), {0, extent.range().max});
    extent = names_[extent];
  }
  return shape == value.shape() ? value
                                : builder_.slice(value, Coords(shape.size(), 0), Coords(shape.size(), 1), shape);
}

Expr Region::bind(Value value, Interval range) {
  if (const auto known = bound_.find(value.id); known != bound_.end() && known->second.range() == range)
    return known->second;
  const Expr symbol = bound_[value.id] = new_symbol(range);
  if (!symbol.constant()) builder_.add(op::BindDims{{symbol}}, {value}, {});
  return symbol;
}

}  // namespace ingot::importer
