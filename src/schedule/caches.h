// Finds the inputs that come back as outputs with more rows, as a decoder's keys and values do.
#pragma once

#include "plan/plan.h"
#include "schedule/analysis.h"

namespace ingot {

std::vector<Cache> find_caches(const Analysis& analysis);

/// The strides of a cache's input or output, which has this shape.
Shape strides_of(const Cache& cache, Shape shape);

}  // namespace ingot
