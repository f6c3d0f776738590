// Descriptions of activations for the copy engine. Whatever lies outside the tensor loads as zero.
#pragma once

#include <cuda.h>

#include "cuda/product/product.h"

namespace ingot::cuda {

/// Loads `row_bytes` of channels for `rows` consecutive rows of the result: as a matrix if the source is one, and
/// otherwise one tap at a time.
CUtensorMap map_rows(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, int rows);
/// The same for consecutive pixels of the images, with the padding before them but none after.
CUtensorMap map_band(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, int rows);
/// Loads `row_bytes` of channels for a rectangle of pixels.
CUtensorMap map_patches(const Source& source, const Bindings& symbols, void* buffer, int row_bytes, Yx size);

/// Whether the product has no groups, and map_rows() can describe its sources.
bool is_streamable(const Product& product);

}  // namespace ingot::cuda
