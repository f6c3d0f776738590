#include "cuda/hopper/weights.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kChunk = 8;  // The swizzle moves 16 bytes at a time.

std::int64_t packed_row(std::int64_t column) {
  return column / 32 * 32 + column % 8 / 2 * 8 + column / 8 % 4 * 2 + column % 2;
}

}  // namespace

PackedWeights::PackedWeights(const Product& product, int tile_columns, int row_bytes)
    : product_(product),
      tile_columns_(tile_columns),
      padded_columns_((product.columns + tile_columns - 1) / tile_columns * tile_columns),
      row_elements_(row_bytes / 2) {}

void PackedWeights::add(const Source& source, const void* buffer, std::int64_t channels) {
  const std::int64_t padded = (channels + row_elements_ - 1) / row_elements_ * row_elements_;
  std::vector<Tap> taps;
  for (std::int64_t y = 0; y < source.taps[0]; ++y) {
    for (std::int64_t x = 0; x < source.taps[1]; ++x) {
      for (std::int64_t channel = 0; channel < padded; ++channel) taps.push_back({channel, y, x});
    }
  }
  add(source, buffer, taps);
}

void PackedWeights::add(const Source& source, const void* buffer, std::span<const Tap> taps) {
  const Operand& operand = source.weights;
  const Extents strides = evaluate(operand.strides, {});
  Coords last = operand.shape;
  for (Expr& coordinate : last) coordinate = coordinate - 1;
  const Tensor converted =
      Tensor::borrow(const_cast<void*>(buffer), operand.dtype, {operand.address(last).offset() + 1}).to(product_.dtype);
  const std::uint16_t* weights = converted.values<std::uint16_t>().data() + operand.offset.offset();

  std::vector<std::int64_t> offsets;
  for (const Tap& tap : taps) offsets.push_back(tap.channel * strides[1] + tap.y * strides[2] + tap.x * strides[3]);
  const std::int64_t steps = std::ssize(taps) / row_elements_, chunks = row_elements_ / kChunk;
  const auto group_channels = static_cast<std::uint64_t>(source.channels / product_.groups);
  const std::size_t start = elements_.size();
  elements_.resize(start + steps * padded_columns_ * row_elements_);

  // In blocks of 32 columns, which suits the cache whether the filters or the channels are contiguous.
  for (std::int64_t block = 0; block < product_.columns; block += 32) {
    for (std::int64_t step = 0; step < steps; ++step) {
      for (std::int64_t column = block; column < std::min(block + 32, product_.columns); ++column) {
        const std::int64_t row = packed_row(column), swizzle = row % 8 / (8 / chunks) * kChunk;
        const std::int64_t first_channel =
            product_.groups == 1 ? 0
                                 : column % tile_columns_ / std::int64_t(group_channels) * std::int64_t(group_channels);
        const std::uint16_t* filter = weights + column * strides[0] - first_channel * strides[1];
        std::uint16_t* to = &elements_[start + (step * padded_columns_ + row) * row_elements_];
        for (std::int64_t i = 0, k = step * row_elements_; i < row_elements_; ++i, ++k) {
          if (static_cast<std::uint64_t>(taps[k].channel - first_channel) < group_channels)
            to[i ^ swizzle] = filter[offsets[k]];
        }
      }
    }
  }
}

}  // namespace ingot::cuda
