// Moves a padded batch's live rows to the front, so that kernels can stop where the padding starts. Shapes stay as they
// are, and only the device knows how many rows are live.
#include <algorithm>
#include <set>
#include <utility>

#include "passes/match.h"
#include "passes/target/live_rows.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

using Packed = op::Attention::Packed;

/// A key whose bias is this far below another's has no weight. The -10,000 of older exports counts, even in BF16.
constexpr double kHiddenBelow = 9000;

/// The order of the rows once the live ones come first. Each sequence has at least one of those.
class RowOrder {
 public:
  /// `is_live` is a boolean [batch, length].
  explicit RowOrder(Value is_live) : builder_(*is_live.builder), shape_(is_live.shape()), rows_(product(shape_)) {
    const Value flags = reshaped(builder_.cast(is_live, DType::i64), {1, rows_, 1});
    running_counts_ = builder_.add(op::Scan{}, {flags}, {flags.type()})[0];
    gaps_ = builder_.generate({shape_[0] + 1}, [&](CustomBuilder& nest, const Coords& at) {
      return nest.index(at[0] * shape_[1]) - live_before(nest, at[0] * shape_[1]);
    });
    sources_ = builder_.custom({rows_}, {{DType::i64, {rows_}}}, [&](CustomBuilder& nest, const Coords& at) {
      const Scalar before = live_before(nest, at[0]);
      const Scalar lives = nest.apply(Fn::less, {before, live_before(nest, at[0] + 1)});
      const Scalar place = select(lives, before, nest.index(rows_ - 1 - at[0]) + before);
      nest.store(0, {nest.as_index(place, rows_)}, nest.index(at[0]));
    })[0];
  }

  /// As op::Attention takes them.
  Value gaps() const { return gaps_; }

  /// `x` may have an extent of 1 along one of the axes.
  Value pack(Value x, const Ints& axes) const {
    return gathered(x, axes, extents_along(axes),
                    [&](CustomBuilder& nest, const Coords& at) { return nest.read(sources_, {row_of(at)}); });
  }

  /// A row that is not live repeats one of its own sequence that is, since spare rows may hold anything.
  Value unpack(Value x, const Ints& axes) const {
    return gathered(x, axes, shape_, [&](CustomBuilder& nest, const Coords& at) {
      return nest.apply(Fn::max, {live_before(nest, row_of(at) + 1) - 1, live_before(nest, row_of({at[0], 0}))});
    });
  }

  /// Only this live token of each sequence.
  Value unpack(Value x, const Ints& axes, const Expr& token) const {
    return gathered(x, axes, {shape_[0], 1},
                    [&](CustomBuilder& nest, const Coords& at) { return live_before(nest, row_of({at[0], token})); });
  }

  /// The bias of a packed attention, from one of [batch, length].
  Value pack_bias(Value bias) const {
    return builder_.generate({shape_[0], 1, 1, shape_[1]}, [&](CustomBuilder& nest, const Coords& at) {
      const Scalar place = live_before(nest, at[0] * shape_[1]) + nest.index(at[3]);
      const Scalar source = nest.read(sources_, {nest.as_index(place, rows_)});
      return nest.read(bias, unflatten(nest.as_index(source, rows_), shape_));
    });
  }

 private:
  Scalar live_before(CustomBuilder& nest, const Expr& row) const {
    return nest.read(running_counts_, {0, row - 1, 0}, less(0, row));
  }

  Shape extents_along(const Ints& axes) const { return axes.size() == 2 ? shape_ : Shape{rows_}; }
  Expr row_of(const Coords& at) const { return at.size() == 2 ? at[0] * shape_[1] + at[1] : at[0]; }

  /// The result has `extents` along the axes, and at each point of those the row of `x` that `source` names.
  Value gathered(Value x, const Ints& axes, const Shape& extents,
                 const std::function<Scalar(CustomBuilder&, const Coords&)>& source) const {
    Shape shape = x.shape();
    for (std::size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = extents[i];
    return builder_.generate(shape, [&](CustomBuilder& nest, Coords at) {
      Coords own;
      for (const std::int64_t axis : axes) own.push_back(at[axis]);
      own = unflatten(nest.as_index(source(nest, own), rows_), extents_along(axes));
      for (std::size_t i = 0; i < axes.size(); ++i) at[axes[i]] = x.shape()[axes[i]] == 1 ? 0 : own[i];
      return nest.read(x, at);
    });
  }

  Builder& builder_;
  Shape shape_;
  Expr rows_;
  Value running_counts_, gaps_, sources_;
};

class PaddingRemover {
 public:
  PaddingRemover(const Graph& graph, const LiveRows& live) : graph_(graph), live_(live), copies_(graph.nodes.size()) {
    for (const LiveRows::Exit& exit : live.exits) exits_.emplace(exit.node, exit);
  }

  std::pair<Graph, SpareRows> run() && {
    for (const int id : makers_of_masks()) copy(id);
    builder_.set_origins({});
    order_.emplace(live_rows());
    for (int id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (copies_[id].empty()) copy(id);
    }
    for (const Port& port : graph_.inputs) result_.inputs.push_back({port.name, copy_of(port.value).id});
    for (const Port& port : graph_.outputs) result_.outputs.push_back({port.name, copy_of(port.value).id});
    result_.checks = graph_.checks;
    spare_.counts = order_->gaps().id;
    return {std::move(result_), std::move(spare_)};
  }

 private:
  using Kind = LiveRows::Exit::Kind;

  Value copy_of(ValueId value) const { return copies_[value.node][value.result]; }
  ValueId mask_of(const LiveRows::Exit& exit) const { return graph_.nodes[exit.node].inputs[exit.mask]; }

  /// Of the attentions that will be packed.
  std::set<ValueId> biases() const {
    std::set<ValueId> all;
    for (int id = 0; const Node& node : graph_.nodes) {
      if (is<op::Attention>(node.op) && (live_.members.contains(id) || exits_.contains(id))) all.insert(node.inputs[3]);
      ++id;
    }
    return all;
  }

  std::set<int> makers_of_masks() const {
    std::set<int> makers;
    for (const ValueId bias : biases()) makers.insert(bias.node);
    for (const LiveRows::Exit& exit : live_.exits) {
      if (exit.kind == Kind::weighed || exit.kind == Kind::spared) makers.insert(mask_of(exit).node);
    }
    for (int id = *makers.rbegin(); id >= 0; --id) {
      if (!makers.contains(id)) continue;
      for (const ValueId input : graph_.nodes[id].inputs) makers.insert(input.node);
    }
    return makers;
  }

  /// As [batch, length], a mask that varies only along these axes.
  Value by_row(ValueId mask, const Ints& axes) {
    const Value whole = copy_of(mask);
    Shape shape(whole.rank(), 1);
    for (const std::int64_t axis : axes) shape[axis] = whole.shape()[axis];
    const op::Slice first{Coords(shape.size(), 0), Coords(shape.size(), 1)};
    return reshaped(builder_.add(first, {whole}, {{whole.dtype(), shape}})[0], {live_.batch, live_.length});
  }

  /// A sequence whose keys are all hidden alike weighs them all. So does one whose bias holds a NaN.
  Value seen_keys(ValueId given) {
    const Value bias = builder_.cast(by_row(given, {0, 3}), DType::f32);
    const Value below = builder_.reduce(bias, {Reduction::max, {1}}) - bias;
    return builder_.map(Fn::bit_not, {builder_.map(Fn::less, {builder_.scalar(DType::f32, kHiddenBelow), below})});
  }

  Value rows_read(const LiveRows::Exit& exit) {
    if (exit.kind == Kind::token) {
      const Expr& token = std::get<op::Slice>(graph_.nodes[exit.node].op).starts[exit.axes[1]];
      return builder_.generate(
          {live_.length}, [&](CustomBuilder& nest, const Coords& at) { return nest.condition(equal(at[0], token)); });
    }
    const Value is_set = builder_.cast(by_row(mask_of(exit), exit.axes), DType::boolean);
    return exit.kind == Kind::weighed ? is_set : builder_.map(Fn::bit_not, {is_set});
  }

  Value live_rows() {
    std::vector<Value> needed;
    for (const ValueId bias : biases()) needed.push_back(seen_keys(bias));
    for (const LiveRows::Exit& exit : live_.exits) {
      if (exit.kind != Kind::keys) needed.push_back(rows_read(exit));
    }
    Value any = needed[0];
    for (const Value more : std::span(needed).subspan(1)) any = builder_.map(Fn::bit_or, {any, more});
    return any;
  }

  void copy(int id) {
    const Node& node = graph_.nodes[id];
    builder_.set_origins(node.origins);
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
    const auto enter = [&](int slot, const Ints& axes) {
      if (axes.empty() || live_.members.contains(node.inputs[slot].node)) return;
      const int rank = is<op::Map>(node.op) ? static_cast<int>(node.results[0].shape.size()) : inputs[slot].rank();
      inputs[slot] = with_spare_rows(order_->pack(with_rank(inputs[slot], rank), axes), axes);
    };

    if (const auto member = live_.members.find(id); member != live_.members.end()) {
      for (int slot = 0; const Ints& axes : member->second.input_axes) enter(slot++, axes);
      const Value result = is<op::Attention>(node.op) ? attend(node, inputs, Packed::everything)
                                                      : builder_.add(node.op, inputs, node.results)[0];
      copies_[id] = {with_spare_rows(result, member->second.axes)};
    } else if (exits_.contains(id) && is<op::Attention>(node.op)) {
      for (const int slot : {1, 2}) enter(slot, {0, 2});
      copies_[id] = {attend(node, inputs, Packed::keys_and_values)};
    } else {
      Op op = node.op;
      for (auto [exit, end] = exits_.equal_range(id); exit != end; ++exit) leave(exit->second, op, inputs);
      copies_[id] = builder_.add(std::move(op), inputs, node.results);
    }
  }

  void leave(const LiveRows::Exit& exit, Op& reader, std::vector<Value>& inputs) const {
    Value& rows = inputs[exit.slot];
    auto* slice = std::get_if<op::Slice>(&reader);
    rows = slice == nullptr ? order_->unpack(rows, exit.axes)
                            : order_->unpack(rows, exit.axes, std::exchange(slice->starts[exit.axes[1]], 0));
  }

  Value with_spare_rows(Value value, const Ints& axes) {
    spare_.row_axes[value.id.node] = axes;
    return value;
  }

  Value attend(const Node& node, std::vector<Value> inputs, Packed packed) {
    const auto swap_heads = [&](Value x) { return builder_.transpose(x, {0, 2, 1, 3}); };
    const auto regrouped = [&](Value x, const Expr& batch, const Expr& length) {
      return swap_heads(reshaped(swap_heads(x), {batch, length, x.dim(1), x.dim(3)}));
    };
    for (int slot = packed == Packed::everything ? 0 : 1; slot < 3; ++slot)
      inputs[slot] = with_spare_rows(regrouped(inputs[slot], 1, live_.batch * live_.length), {2});
    inputs[3] = order_->pack_bias(by_row(node.inputs[3], {0, 3}));
    inputs.push_back(order_->gaps());
    op::Attention attention = std::get<op::Attention>(node.op);
    attention.packed = packed;
    Type type{node.results[0].dtype, inputs[0].shape()};
    type.shape[3] = inputs[2].dim(3);
    const Value result = builder_.add(attention, inputs, {type})[0];
    return packed == Packed::everything ? regrouped(result, live_.batch, live_.length) : result;
  }

  const Graph& graph_;
  const LiveRows& live_;
  std::multimap<int, LiveRows::Exit> exits_;  ///< By node.
  Graph result_;
  Builder builder_{result_};
  std::vector<std::vector<Value>> copies_;
  std::optional<RowOrder> order_;
  SpareRows spare_;
};

/// Ordering the rows takes a few launches, and each product then waits a moment for their count.
bool pays(const Graph& graph, const LiveRows& live, const Bindings& typical, double least_flops) {
  constexpr double kProductsInAll = 24;
  const auto count = [&](const Expr& size) { return static_cast<double>(size.substitute(typical).range().min); };
  double all = 0, skipping = 0, products = 0;
  bool attends = false;
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const auto member = live.members.find(id);
    attends |= is<op::Attention>(node.op) && member != live.members.end();
    if (!is<op::MatMul>(node.op)) continue;
    const double flops = 2 * count(product(node.results[0].shape)) * count(graph.type(node.inputs[0]).shape.back());
    all += flops;
    if (member == live.members.end() || !std::ranges::is_sorted(member->second.axes)) continue;
    skipping += flops;
    ++products;
  }
  return attends && count(live.batch) > 1 && 2 * skipping > all &&
         skipping >= least_flops * std::max(products, kProductsInAll);
}

}  // namespace
}  // namespace passes

SpareRows skip_padding(Graph& graph, const Bindings& typical, double least_flops) {
  // Masks are moved to the front, which the host's steps might not allow.
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return runs_on_host(node.op); })) return {};
  const std::optional<passes::LiveRows> live = passes::find_live_rows(graph);
  if (!live || !provably(less(0, live->batch * live->length)) || !passes::pays(graph, *live, typical, least_flops))
    return {};
  auto [packed, spare] = passes::PaddingRemover(graph, *live).run();
  graph = std::move(packed);
  return spare;
}

}  // namespace ingot
