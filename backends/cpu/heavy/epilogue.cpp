#include "cpu/heavy/epilogue.h"

#include <algorithm>
#include <utility>

#include "cpu/nest/interpreter.h"

namespace ingot::cpu {
namespace {

/// The epilogue alone, reading the anchor's result from a new last input.
Task reading_result(Task task, const View& result) {
  task.anchor.reset();
  task.anchor_inputs = 0;
  for (Instruction& instruction : task.nest.code) {
    if (instruction.opcode != Opcode::anchor) continue;
    instruction.opcode = Opcode::load;
    instruction.slot = static_cast<int>(task.inputs.size());
    instruction.at = task.nest.axes;
  }
  task.inputs.push_back(result.operand());
  return task;
}

}  // namespace

int Epilogue::column_axis(const Task& task) { return is<op::Conv>(*task.anchor) ? 1 : -1; }

Epilogue::Epilogue(const Task& task, const Bindings& symbols, int threads, Workspace& workspace)
    : Epilogue(task, symbols, match_chain(task, symbols, column_axis(task)), threads, workspace) {}

Epilogue::Epilogue(const Task& task, const Bindings& symbols, std::optional<Chain> chain, int threads,
                   Workspace& workspace) {
  if (chain) {
    chain_ = *std::move(chain);
    return;
  }
  const View logical = View::dense(evaluate(extents_of(task.nest.axes), symbols));
  const View result = chain_.destination.view = View::dense(logical.move_axis(column_axis(task), -1).shape);
  rest_ = bind_nest(reading_result(task, result.move_axis(-1, column_axis(task))), symbols, threads);
  result_ = workspace.reserve<float>(result.count());
  rest_workspace_ = workspace.reserve<std::byte>(rest_->workspace_bytes);
  rest_buffers_ = workspace.reserve<void*>(task.inputs.size() + 2);
}

void* Epilogue::data(const Placed& placed, const Launch& launch) const {
  if (placed.buffer < 0) return result_.in(launch);
  const auto size = static_cast<std::int64_t>(size_of(placed.view.dtype));
  return static_cast<std::byte*>(launch.buffers[placed.buffer]) + placed.view.offset * size;
}

void Epilogue::complete(const Launch& launch) const {
  if (!rest_) return;
  const std::span buffers(rest_buffers_.in(launch), launch.buffers.size() + 1);
  std::ranges::copy(launch.buffers, buffers.begin());
  buffers.back() = std::exchange(buffers[buffers.size() - 2], result_.in(launch));
  rest_->launch({buffers, rest_workspace_.in(launch), launch.fault, launch.stream, launch.threads});
}

BlockFinish::BlockFinish(const Epilogue& epilogue, const Launch& launch, std::int64_t* table, std::int64_t most_rows) {
  std::fill_n(table, most_rows, 0);
  const auto matrix = [&](const Placed& placed) {
    const bool has_equal_rows = placed.has_equal_rows();
    std::int64_t* offsets = has_equal_rows ? table : table + (column_count_ + 1) * most_rows;
    if (!has_equal_rows) columns_[column_count_++] = {&placed, offsets};
    return Finish::Matrix{epilogue.data(placed, launch), offsets, placed.view.strides.back(), placed.view.dtype,
                          has_equal_rows};
  };
  for (const Chain::Link& link : epilogue.chain().links) {
    if (link.op.has_operand()) finish_.operands[finish_.count] = matrix(link.operand);
    if (link.op.kind == PostOp::Kind::add_product) finish_.factors[finish_.count] = matrix(link.factor);
    finish_.ops[finish_.count++] = link.op;
  }
  finish_.destination = matrix(epilogue.chain().destination);
  finish_.columns = epilogue.shape().back();
  finish_.is_basic = epilogue.chain().is_basic();
}

void BlockFinish::add_rows(const RowCoords& first, std::int64_t count, std::int64_t step) {
  for (const auto& [placed, offsets] : std::span(columns_).first(column_count_)) {
    const Ints& strides = placed->view.strides;
    const int last = placed->view.rank() - 2;
    std::int64_t offset = 0;
    for (int axis = 0; axis <= last; ++axis) offset += first[axis] * strides[axis];
    const std::int64_t stride = step * strides[last];
    const std::span added(offsets + rows_, count);
    for (std::int64_t& each : added) each = std::exchange(offset, offset + stride);
    for (int axis = 0; axis < std::ssize(placed->tables); ++axis) {
      const Ints& table = placed->tables[axis];
      for (std::int64_t i = 0; i < count && !table.empty(); ++i)
        added[i] += table[first[axis] + (axis == last ? i * step : 0)];
    }
  }
  rows_ += count;
}

}  // namespace ingot::cpu
