// The tasks that are algorithms. The task must outlive what these return.
#pragma once

#include "cpu/heavy/methods.h"

namespace ingot::cpu {

Binder load_algorithm(const Task& task, Constants constants);

BoundKernel bind_sort(const Task& task, const Bindings& symbols, int threads);
BoundKernel bind_scan(const Task& task, const Bindings& symbols, int threads);
BoundKernel bind_scatter(const Task& task, const Bindings& symbols, int threads);
BoundKernel bind_fourier(const Task& task, const Bindings& symbols, int threads);
Binder load_recurrent(const Task& task, Constants constants);

}  // namespace ingot::cpu
