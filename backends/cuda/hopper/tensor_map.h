// Descriptions of activations for the copy engine. Whatever lies outside the tensor loads as zero.
#pragma once

#include <cuda.h>

#include "cuda/hopper/product.h"

namespace ingot::cuda {

/// Loads `row_bytes` of channels for `rows` consecutive rows of the result: as a matrix if the source is one, and
/// otherwise one tap at a time.
CUtensorMap map_rows(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, int rows);
/// Loads `row_bytes` of channels for a rectangle of pixels.
CUtensorMap map_patches(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, Yx size);

/// Whether map_rows() can describe the source's windows.
bool has_mappable_windows(const Source& source);

}  // namespace ingot::cuda
