// The algorithms that pick and order elements. Each fills tensors that have their final shapes.
#pragma once

#include <span>

#include "ir/ops.h"

namespace ingot::reference {

void sort(const op::Sort& sort, const Tensor& input, const Tensor& indices);
void detect(const op::Detect& detect, const Tensor& boxes, const Tensor& scores, const Tensor& positions);
/// These return their count, and leave the rest of the result zero.
std::int64_t compact(const Tensor& mask, const Tensor& positions);
std::int64_t suppress(const op::Nms& nms, std::span<const Tensor> inputs, const Tensor& selected);

}  // namespace ingot::reference
