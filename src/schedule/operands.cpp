#include "schedule/operands.h"

#include <algorithm>
#include <numeric>

namespace ingot {
namespace {

constexpr int kAttentionBias = 3;

bool is_contiguous(const Operand& operand, std::size_t axis) {
  return operand.strides[axis] == 1 || operand.shape[axis] == 1;
}

/// Whether one stride steps through all the axes but `fastest`, so that they can be the rows of one matrix.
bool has_uniform_rows(const Operand& operand, std::size_t fastest) {
  std::optional<Expr> expected;
  for (std::size_t axis = operand.shape.size(); axis-- > 0;) {
    if (axis == fastest || operand.shape[axis] == 1) continue;
    if (expected && operand.strides[axis] != *expected) return false;
    expected = operand.strides[axis] * operand.shape[axis];
  }
  return true;
}

/// Only to rank strides: any symbol counts as a size of 64.
std::int64_t rough_size(const Expr& expr) {
  const Expr value = expr.substitute([](const Atom&) { return std::optional<Expr>(64); });
  return std::abs(value.constant().value_or(0));
}

}  // namespace

AxisOrder row_major(std::size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(std::size_t rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder order_of(const Operand& operand) {
  AxisOrder order = row_major(operand.shape.size());
  const auto counts = [&](int axis) { return operand.shape[axis] != 1 && operand.strides[axis] != 0; };
  AxisOrder sorted;
  std::ranges::copy_if(order, std::back_inserter(sorted), counts);
  std::ranges::stable_sort(sorted, std::greater(), [&](int axis) { return rough_size(operand.strides[axis]); });
  auto next = sorted.begin();
  for (int& axis : order) {
    if (counts(axis)) axis = *next++;
  }
  return order;
}

Operand packed(DType dtype, const Shape& shape, const AxisOrder& order, std::int64_t row_multiple) {
  Operand operand{.dtype = dtype, .shape = shape, .strides = Shape(shape.size())};
  Expr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    operand.strides[*axis] = stride;
    stride = stride * (axis == order.rbegin() ? ceil_div(shape[*axis], row_multiple) * row_multiple : shape[*axis]);
  }
  return operand;
}

bool same_addresses(const Operand& a, const Operand& b) {
  if (a.shape != b.shape || a.offset != b.offset) return false;
  for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

std::optional<Operand> restride(const Operand& base, const Coords& at, const Coords& axes, const Shape& shape) {
  const Expr address = base.address(at);
  const auto at_unit = [&](const Atom* unit) {
    return address.substitute([&](const Atom& leaf) -> std::optional<Expr> {
      if (leaf.kind != Atom::Kind::variable) return std::nullopt;
      return unit != nullptr && leaf.id == unit->id ? 1 : 0;
    });
  };
  Operand result{base.dtype, shape, Shape(shape.size()), at_unit(nullptr), base.constant};
  Expr rebuilt = result.offset;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) {  // Any stride would do; the dense one keeps dense operands recognisable.
      result.strides[axis] = axis + 1 < shape.size() ? result.strides[axis + 1] * shape[axis + 1] : 1;
      continue;
    }
    result.strides[axis] = at_unit(axes[axis].atom()) - result.offset;
    rebuilt = rebuilt + axes[axis] * result.strides[axis];
  }
  return rebuilt == address ? std::optional(result) : std::nullopt;
}

std::optional<Operand> through_view(const Operand& base, const Nest& view) {
  const auto load = std::ranges::find(view.code, Opcode::load, &Instruction::opcode);
  if (load == view.code.end() || load->guard != 1) return std::nullopt;
  return restride(base, load->at, view.axes, extents_of(view.axes));
}

std::optional<AxisOrder> preferred_order(const Graph& graph, const Node& heavy, int input) {
  const Shape& shape = graph.type(heavy.inputs[input]).shape;
  if (const auto* conv = std::get_if<op::Conv>(&heavy.op)) {
    if (input % 2 == 1) return row_major(shape.size());
    // Kernels read an image as it comes, which saves converting it.
    const bool is_image = conv->groups == 1 && provably(less_equal(shape[1], kImageChannels));
    return is_image ? std::nullopt : std::optional(channels_last(shape.size()));
  }
  return input >= kAttentionBias ? std::nullopt : std::optional(row_major(shape.size()));
}

DType operand_type(const Graph& graph, const Node& heavy, int input, DType multiplied) {
  const DType declared = graph.type(heavy.inputs[input]).dtype;
  return is<op::Attention>(heavy.op) && is_quantised(declared) ? declared : multiplied;
}

bool suits(const Graph& graph, const Node& heavy, int input, const Operand& operand, DType dtype) {
  const bool forwards = std::ranges::all_of(operand.strides, [](const Expr& s) { return s.range().min >= 0; });
  if (!forwards) return false;
  const bool is_weights =
      is<op::PackedProduct>(heavy.op) ? input > 0 : operand.constant && input % 2 == 1 && !is<op::Attention>(heavy.op);
  const auto order = preferred_order(graph, heavy, input);
  if (is_weights) return true;
  if (!order)
    return is<op::Conv>(heavy.op) || is_float(operand.dtype) == is_float(graph.type(heavy.inputs[input]).dtype);
  if (operand.dtype != dtype) return false;

  const std::size_t fastest = order->back();
  if (!is<op::MatMul, op::PackedProduct>(heavy.op)) return is_contiguous(operand, fastest);
  const bool shares_weights = input == 0 && graph.type(heavy.inputs[1]).shape.size() == 2;
  if (shares_weights) return is_contiguous(operand, fastest) && has_uniform_rows(operand, fastest);
  return is_contiguous(operand, fastest) || is_contiguous(operand, fastest - 1);
}

}  // namespace ingot
