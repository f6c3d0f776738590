#include "ir/task.h"

#include <algorithm>

namespace ingot {
namespace {

double count(std::span<const Expr> extents, const Bindings& symbols) {
  double result = 1;
  for (const Expr& extent : extents) result *= static_cast<double>(extent.evaluate(symbols));
  return result;
}

double multiply_adds(const Task& task, const Bindings& symbols) {
  const auto shape = [&](int input) { return std::span(task.inputs[input].shape); };
  const double results = count(extents_of(task.nest.axes), symbols);
  if (const auto* conv = std::get_if<op::Conv>(&*task.anchor)) {
    const double shortcut = conv->shortcut_strides.empty() ? 0 : count(shape(3).subspan(1), symbols);
    return (conv->transposed ? count(shape(0), symbols) : results) * (count(shape(1).subspan(1), symbols) + shortcut);
  }
  if (is<op::MatMul, op::PackedProduct>(*task.anchor)) return results * count(shape(0).last(1), symbols);
  if (is_packed_attention(*task.anchor)) return (count(shape(0), symbols) + results) * count(shape(3).last(1), symbols);
  const double hidden =
      std::get<op::Attention>(*task.anchor).horizon.empty() ? 0 : count(shape(0).subspan(2, 1), symbols) / 2;
  return (count(shape(0), symbols) + results) * std::max(count(shape(1).subspan(2, 1), symbols) - hidden, 0.0);
}

}  // namespace

int Task::maker_of(int member, int slot) const {
  for (int earlier = 0; earlier < member; ++earlier) {
    if (wiring[earlier].back() == wiring[member][slot]) return earlier;
  }
  return -1;
}

Coords variables_over(const Shape& extents) {
  Coords at;
  for (const Expr& extent : extents) at.push_back(Expr::variable(static_cast<int>(at.size()), extent));
  return at;
}

bool is_own_point(const Nest& nest, const Coords& at) {
  return std::ranges::equal(at, nest.axes, [](const Expr& coordinate, const Expr& axis) {
    return coordinate == axis || (coordinate == 0 && axis.atom()->a == 1);
  });
}

bool stores_at_its_axes(const Task& task) {
  return task.outputs[0].shape == extents_of(task.nest.axes) &&
         is_own_point(task.nest, std::ranges::find(task.nest.code, Opcode::store, &Instruction::opcode)->at);
}

Expr row_at(const Task& task, const Coords& point) {
  Expr row = 0;
  for (const std::int64_t axis : task.row_axes) row = row * task.nest.axes[axis].atom()->a + point[axis];
  return row;
}

Expr count_of_rows(const Task& task) {
  Expr rows = 1;
  for (const std::int64_t axis : task.row_axes) rows = rows * task.nest.axes[axis].atom()->a;
  return rows;
}

std::vector<int> row_counting_inputs(const Task& task) {
  const int last = static_cast<int>(task.inputs.size()) - 1;
  if (task.anchor && is_packed_attention(*task.anchor)) return {op::Attention::kGaps};
  if (!task.is_pair()) return task.has_spare_rows() ? std::vector{last} : std::vector<int>();
  std::vector<int> slots = row_counting_inputs(task.parts[0]);
  if (task.parts[1].has_spare_rows()) slots.push_back(last);
  return slots;
}

std::vector<Expr> symbols_of(const Task& task) {
  std::map<int, Interval> ranges;
  map_exprs(task, [&](const Expr& expr) {
    expr.for_each_leaf([&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::symbol) ranges.emplace(leaf.id, leaf.range);
    });
    return expr;
  });
  std::vector<Expr> symbols;
  for (const auto& [id, range] : ranges) symbols.push_back(Expr::symbol(id, range));
  return symbols;
}

Cost cost_of(const Task& task, const Bindings& symbols) {
  if (task.is_pair()) {
    const Cost first = cost_of(task.parts[0], symbols), second = cost_of(task.parts[1], symbols);
    const Operand& middle = task.parts[0].outputs[0];
    const double kept = task.keeps_first_result() ? count(task.outputs[1].shape, symbols) : 0;
    const double saved = (2 * count(middle.shape, symbols) - kept) * static_cast<double>(size_of(middle.dtype));
    return {first.flops + second.flops, first.bytes + second.bytes - saved};
  }
  Cost cost;
  if (task.anchor) cost.flops = 2 * multiply_adds(task, symbols);
  for (const Task& member : task.members) cost.flops += cost_of(member, symbols).flops;
  if (task.runs<op::Recurrent>()) {
    cost.flops = 2 * count(task.inputs[0].shape, symbols) * count(std::span(task.inputs[1].shape).last(1), symbols);
  }
  const auto distinct_elements = [&](const Operand& operand) {
    Shape distinct = operand.shape;
    for (std::size_t axis = 0; axis < distinct.size(); ++axis) {
      if (operand.strides[axis] == 0) distinct[axis] = 1;
    }
    return count(distinct, symbols);
  };
  // A lookup in a table moves only the elements that it reads.
  std::vector<double> reads(task.inputs.size());
  for (const Stage& stage : task.nest.stages) {
    const double points = count(extents_of(task.nest.axes), symbols) * count(extents_of(stage.axes), symbols);
    for (int i = stage.begin; i < stage.end; ++i) {
      if (task.nest.code[i].opcode == Opcode::load) reads[task.nest.code[i].slot] += points;
    }
  }
  for (int slot = 0; slot < std::ssize(task.inputs); ++slot) {
    const double elements = distinct_elements(task.inputs[slot]);
    const double moved =
        slot < task.anchor_inputs || task.algorithm || task.is_bypass() ? elements : std::min(elements, reads[slot]);
    cost.bytes += moved * static_cast<double>(size_of(task.inputs[slot].dtype));
  }
  for (const Operand& output : task.outputs) {
    cost.bytes += distinct_elements(output) * static_cast<double>(size_of(output.dtype));
  }
  return cost;
}

}  // namespace ingot
