// Which products Hopper's kernels take, and how their K is cut into steps.
#pragma once

#include "cuda/product/product.h"
#include "plan/backend.h"

namespace ingot::cuda {

bool has_wgmma(Arithmetic arithmetic, const Target& target);
/// Null unless the target is Hopper and the task, or the first of a pair, is a planar product that wgmma can multiply.
std::optional<Product> as_product(const Task& task, const Target& target);

/// Throws if the copy engine could not number them.
std::int64_t rows_within_limit(std::int64_t rows);

/// The bytes of each row that one step of K takes: 128, or fewer where that wastes much less on padding.
int row_bytes_for(std::int64_t bytes);
int row_bytes_for(const Product& product);
std::int64_t steps_of(const Source& source, int row_bytes);
std::int64_t steps_of(const Product& product);

}  // namespace ingot::cuda
