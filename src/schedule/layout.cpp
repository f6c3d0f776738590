#include "schedule/layout.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr std::int64_t kVectorBytes = 16;

class LayoutChooser {
 public:
  LayoutChooser(const Analysis& analysis, const Precisions& precisions)
      : analysis_(analysis), precisions_(precisions), layouts_(analysis.size()), operands_(analysis.size()) {}

  std::vector<Layout> choose() && {
    for (int id = 0; id < analysis_.size(); ++id) {
      if (!analysis_.node(id).results.empty()) choose(id);
    }
    return std::move(layouts_);
  }

 private:
  void choose(int id) {
    const Node& node = analysis_.node(id);
    const Shape& shape = node.results[0].shape;
    Layout& layout = layouts_[id];
    const bool is_fixed = analysis_.is_source(id) || is_opaque(node.op) || analysis_.is_output(id);

    std::optional<Operand> operand;
    if (analysis_.is_alias(id) && !is_fixed && node.inputs[0].result == 0) {
      operand = through_view(operands_[node.inputs[0].node], analysis_.nest(id));
    }
    layout.order = is_fixed ? row_major(shape.size()) : operand ? order_of(*operand) : natural_order(node);
    const bool is_addressable = operand || !analysis_.is_alias(id);
    if (!operand) operand = packed(precisions_.stored[id], shape, layout.order);
    operand->constant = operand->constant || is<op::Constant>(node.op);

    for_each_heavy_use(id, [&](int user, int input) {
      const Node& heavy = analysis_.node(user);
      const auto preferred = preferred_order(analysis_.graph(), heavy, input);
      const DType dtype = operand_type(analysis_.graph(), heavy, input, precisions_.multiplied[user]);
      if (is_fixed || (is_addressable && suits(analysis_.graph(), heavy, input, *operand, dtype))) return;
      layout.needs_copy = analysis_.is_alias(id);
      layout.order = preferred.value_or(layout.order);
      operand = packed(precisions_.stored[id], shape, layout.order);
    });
    for_each_heavy_use(id, [&](int user, int input) {
      const std::size_t size = size_of(precisions_.stored[id]);
      const bool has_rows = input % 2 == 0 && preferred_order(analysis_.graph(), analysis_.node(user), input);
      if (size <= 2 && has_rows && !is_fixed && shape[layout.order.back()].constant() > 1) {
        layout.row_multiple = kVectorBytes / static_cast<std::int64_t>(size);
      }
    });
    operands_[id] = std::move(*operand);
  }

  AxisOrder natural_order(const Node& node) const {
    const Shape& shape = node.results[0].shape;
    if (is<op::Conv>(node.op)) return channels_last(shape.size());
    // Heads are nearly always merged next, which this order makes a view.
    if (is<op::Attention>(node.op)) return {0, 2, 1, 3};
    if (is<op::MatMul, op::PackedProduct, op::Unpack, op::Moments, op::Reshape, op::Gather>(node.op) ||
        node.results.size() > 1)
      return row_major(shape.size());

    // Follow the input that says most: the one with the most axes out of row-major order, among the fullest.
    AxisOrder best = row_major(shape.size());
    std::pair<int, bool> best_score{-1, false};
    for (const ValueId input : node.inputs) {
      const Operand& operand = operands_[input.node];
      if (input.result != 0 || operand.constant || operand.shape.size() != shape.size()) continue;
      const AxisOrder order = order_of(operand);
      const std::pair score{static_cast<int>(shape.size() - std::ranges::count(operand.shape, Expr(1))),
                            order != row_major(shape.size())};
      if (score > best_score) std::tie(best_score, best) = std::pair(score, order);
    }
    return best;
  }

  template <class Visit>
  void for_each_heavy_use(int id, const Visit& visit) const {
    for (const int user : analysis_.users(id)) {
      if (user == kGraphOutput || !is_heavy(analysis_.node(user).op)) continue;
      const std::vector<ValueId>& inputs = analysis_.node(user).inputs;
      for (int input = 0; input < std::ssize(inputs); ++input) {
        if (inputs[input] == ValueId{id, 0}) visit(user, input);
      }
    }
  }

  const Analysis& analysis_;
  const Precisions& precisions_;
  std::vector<Layout> layouts_;
  std::vector<Operand> operands_;  ///< A forecast only: the scheduler checks the real ones, and copies if it must.
};

}  // namespace

bool is_sampled(const Analysis& analysis, int id) {
  constexpr std::int64_t kFewestChannels = 8;
  const Shape& shape = analysis.node(id).results[0].shape;
  if (shape.size() < 3 || shape[1].constant() < kFewestChannels || analysis.users(id).empty()) return false;
  return std::ranges::all_of(analysis.users(id), [&](int user) {
    if (user == kGraphOutput || !is<op::Custom>(analysis.node(user).op)) return false;
    const auto samples = [&](const Instruction& load) {
      if (load.opcode != Opcode::load || analysis.node(user).inputs[load.slot].node != id) return false;
      const Atom *channel = load.at[1].atom(), *position = load.at.back().atom();
      return channel && position && channel->id < kFirstDataVariable && position->id >= kFirstDataVariable;
    };
    return std::ranges::count_if(analysis.nest(user).code, samples) > 1;
  });
}

std::vector<Layout> choose_layouts(const Analysis& analysis, const Precisions& precisions) {
  return LayoutChooser(analysis, precisions).choose();
}

}  // namespace ingot
