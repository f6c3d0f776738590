// Tensors whose channels are stored last, or in vectors, as TensorRT's formats have them.
#pragma once

#include "ingot/plugin.h"
#include "ir/builder.h"

namespace ingot::importer {

Shape arranged_shape(const Shape& shape, const ingot_layout& layout);
/// The padding is zero.
Value arranged(Value x, const ingot_layout& layout);
Value restored(Value stored, const ingot_layout& layout, const Expr& channels);

}  // namespace ingot::importer
