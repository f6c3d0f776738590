#include "cpu/heavy/panels.h"

#include <algorithm>

#include "cpu/host/threads.h"
#include "cpu/simd/gemm.h"
#include "ir/nest_builder.h"

namespace ingot::cpu {

Panels::Panels(const View& view, const void* data)
    : width_(gemm_kernels().panel),
      count_(divide_up(view.shape.back(), width_)),
      depth_(view.count() / view.shape.back()),
      data_(allocate_floats(count_ * depth_ * width_)) {
  Ints shape = view.shape;
  shape.back() = width_;
  shape.insert(shape.begin(), count_);
  NestBuilder nest(to_shape(shape));
  Coords at(nest.axes().begin() + 1, nest.axes().end());
  at.back() = at.back() + nest.axes()[0] * width_;
  nest.store(0, nest.axes(), nest.load(0, view.dtype, at, less(at.back(), view.shape.back())));
  run_once({.nest = nest.finish(), .inputs = {view.operand()}, .outputs = {View::dense(shape).operand()}}, data,
           data_.get());
}

bool has_fixed_weights(const Task& task) {
  const auto reads_weights = [](const Instruction& i) { return i.opcode == Opcode::load && i.slot == 1; };
  return is_fixed(task.inputs[1]) && product(task.inputs[1].shape) != 0 &&
         std::ranges::none_of(task.nest.code, reads_weights);
}

}  // namespace ingot::cpu
