#include "cpu/algorithms/algorithms.h"

#include "reference/evaluate.h"

namespace ingot::cpu {

Binder load_algorithm(const Task& task, Constants constants) {
  if (task.runs<op::Recurrent>()) return load_recurrent(task, constants);
  return [&task](const Bindings& symbols, int threads) {
    if (task.runs<op::Sort>() && task.inputs[0].dtype == DType::f32) return bind_sort(task, symbols, threads);
    if (task.runs<op::Scan>()) return bind_scan(task, symbols, threads);
    if (task.runs<op::Scatter>()) return bind_scatter(task, symbols, threads);
    if (task.runs<op::Fourier>()) return bind_fourier(task, symbols, threads);
    // The rest are as fast in their plain form.
    return BoundKernel{0, [&task, symbols](const Launch& launch) { reference::run(task, launch.buffers, symbols); }};
  };
}

}  // namespace ingot::cpu
