#include "cpu/heavy/view.h"

#include <algorithm>
#include <numeric>

#include "cpu/nest/interpreter.h"
#include "ir/nest_builder.h"

namespace ingot::cpu {

View View::of(const Operand& operand, const Bindings& symbols) {
  return {operand.dtype, evaluate(operand.shape, symbols), evaluate(operand.strides, symbols),
          operand.offset.evaluate(symbols)};
}

View View::dense(const Ints& shape) { return {DType::f32, shape, evaluate(dense_strides(to_shape(shape)), {})}; }

std::int64_t View::count() const { return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()); }

bool View::steps_like(const View& other) const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

View View::move_axis(int from, int to) const {
  View moved = *this;
  for (Ints* values : {&moved.shape, &moved.strides}) {
    const auto source = values->begin() + (from + rank()) % rank();
    const std::int64_t value = *source;
    values->erase(source);
    values->insert(values->begin() + (to + rank()) % rank(), value);
  }
  return moved;
}

View View::broadcastable(int new_rank) const {
  View result = *this;
  result.shape.insert(result.shape.begin(), new_rank - rank(), 1);
  result.strides.insert(result.strides.begin(), new_rank - rank(), 0);
  for (int axis = 0; axis < new_rank; ++axis) {
    if (result.shape[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

Operand View::operand() const { return {dtype, to_shape(shape), to_shape(strides), offset}; }

bool is_fixed(const Operand& operand) {
  const auto is_constant = [](const Expr& expr) { return expr.constant().has_value(); };
  return operand.constant && is_constant(operand.offset) && std::ranges::all_of(operand.shape, is_constant) &&
         std::ranges::all_of(operand.strides, is_constant);
}

Task copy_task(const View& from, const View& to) {
  NestBuilder nest(to_shape(from.shape));
  nest.store(0, nest.axes(), nest.load(0, from.dtype, nest.axes()));
  return {.nest = nest.finish(), .inputs = {from.operand()}, .outputs = {to.operand()}};
}

void run_once(const Task& task, const void* input, void* output) {
  const BoundKernel kernel = bind_nest(task, {}, 1);
  void* const buffers[] = {const_cast<void*>(input), output};
  kernel.launch({.buffers = buffers, .workspace = allocate(kernel.workspace_bytes).get(), .threads = 1});
}

Source::Source(int buffer, const View& view, bool usable, int threads, Workspace& workspace)
    : buffer_(buffer), view_(view) {
  if (usable && view.dtype == DType::f32) return;
  view_ = View::dense(view.shape);
  copy_ = bind_nest(copy_task(view, view_), {}, threads);
  copied_ = workspace.reserve<float>(view.count());
  copy_workspace_ = workspace.reserve<std::byte>(copy_->workspace_bytes);
}

float* Source::fetch(const Launch& launch) const {
  if (!copy_) return static_cast<float*>(launch.buffers[buffer_]) + view_.offset;
  void* const buffers[] = {launch.buffers[buffer_], copied_.in(launch)};
  copy_->launch({.buffers = buffers, .workspace = copy_workspace_.in(launch), .threads = launch.threads});
  return copied_.in(launch);
}

}  // namespace ingot::cpu
