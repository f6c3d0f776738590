#include "cuda/hopper/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "base/system.h"
#include "cuda/device/gpu.h"
#include "cuda/family/packing.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kWidestTile = 256;

/// Half of TF32's last place more, since wgmma drops the bits below that.
Tensor rounded_to_tf32(const Tensor& weights) {
  constexpr std::uint32_t kHalf = 0x1000, kExponent = 0x7f800000;
  const Tensor exact = weights.to(DType::f32), result(DType::f32, exact.shape());
  std::ranges::transform(exact.values<std::uint32_t>(), result.values<std::uint32_t>().begin(),
                         [](std::uint32_t bits) { return (bits & kExponent) == kExponent ? bits : bits + kHalf; });
  return result;
}

/// The rounded elements and then, if any tap needs them, the remainders.
Tensor rounded(const Tensor& weights, DType dtype, bool with_remainders) {
  if (dtype == DType::f32) return rounded_to_tf32(weights);
  if (!with_remainders) return weights.to(dtype);
  const Tensor exact = weights.to(DType::f32), near = weights.to(dtype).to(DType::f32),
               both(DType::f32, {2, weights.count()});
  std::ranges::transform(exact.values<float>(), near.values<float>(),
                         std::ranges::copy(near.values<float>(), both.values<float>().begin()).out, std::minus());
  return both.to(dtype);
}

/// Writes the steps of one source over zeros.
template <class Word>
void pack(const Product& product, const Source& source, const void* buffer, std::span<const Tap> taps,
          std::int64_t tile_columns, std::int64_t run, std::int64_t row_bytes, Word* packed) {
  constexpr std::int64_t kChunk = 16 / sizeof(Word);  // What the swizzle moves at a time.
  const std::int64_t row_elements = row_bytes / 16 * kChunk;
  const Operand& operand = source.weights;
  const Extents strides = evaluate(operand.strides, {});
  Coords last = operand.shape;
  for (Expr& coordinate : last) coordinate = coordinate - 1;
  const std::int64_t count = operand.address(last).offset() + 1;
  const Tensor converted = rounded(Tensor::borrow(const_cast<void*>(buffer), operand.dtype, {count}),
                                   weight_type(product.dtype), std::ranges::any_of(taps, &Tap::is_remainder));
  const Word* weights = converted.values<Word>().data() + operand.offset.offset();

  std::vector<std::int64_t> offsets;
  for (const Tap& tap : taps) {
    offsets.push_back(tap.channel * strides[1] + tap.y * strides[2] + tap.x * strides[3] + tap.is_remainder * count);
  }
  const std::int64_t steps = std::ssize(taps) / row_elements, chunks = row_elements / kChunk;
  const std::int64_t group_channels = source.channels() / product.groups;
  // Loading an engine is mostly this loop, so the usual case has one with no test in it.
  const std::int64_t channel_stride = strides[1];
  bool is_plain = product.groups == 1;
  for (std::size_t k = 0; k < taps.size() && is_plain; ++k) {
    is_plain = taps[k].channel < group_channels && (k % kChunk == 0 || offsets[k] == offsets[k - 1] + channel_stride);
  }

  // In blocks of 32 columns, which suits the cache whether the filters or the channels are contiguous.
  for (std::int64_t block = 0; block < product.columns; block += 32) {
    for (std::int64_t step = 0; step < steps; ++step) {
      for (std::int64_t column = block; column < std::min(block + 32, product.columns); ++column) {
        const std::int64_t row = place_of(column, run, 2), swizzle = row % 8 / (8 / chunks) * kChunk;
        const std::int64_t first = product.groups == 1 ? 0 : column % tile_columns / group_channels * group_channels;
        const std::int64_t filter = column * strides[0] - first * strides[1];
        Word* to = packed + (step * product.packed_columns() + row) * row_elements;
        if (is_plain) {
          for (std::int64_t i = 0; i < row_elements; i += kChunk) {
            const Word* from = weights + filter + offsets[step * row_elements + i];
            Word* chunk = to + (i ^ swizzle);
#pragma GCC unroll 16
            for (std::int64_t j = 0; j < kChunk; ++j) chunk[j] = from[j * channel_stride];
          }
          continue;
        }
        for (std::int64_t i = 0, k = step * row_elements; i < row_elements; ++i, ++k) {
          const std::int64_t channel = taps[k].channel - first;
          if (channel >= 0 && channel < group_channels) to[i ^ swizzle] = weights[filter + offsets[k]];
        }
      }
    }
  }
}

}  // namespace

std::vector<Tap> taps_in_order(const Source& source, std::int64_t channels, int row_bytes) {
  const auto size = static_cast<std::int64_t>(size_of(source.x.dtype));
  const std::int64_t padded = divide_up(channels * size, row_bytes) * row_bytes / size;
  std::vector<Tap> taps;
  for (std::int64_t y = 0; y < source.taps_z() * source.taps()[0]; ++y) {
    for (std::int64_t x = 0; x < source.taps()[1]; ++x) {
      for (std::int64_t channel = 0; channel < padded; ++channel) taps.push_back({channel, y, x});
    }
  }
  return taps;
}

std::vector<std::vector<Tap>> taps_in_order(const Product& product) {
  std::vector<std::vector<Tap>> all;
  for (const Source& source : product.sources)
    all.push_back(taps_in_order(source, source.channels(), row_bytes_for(product)));
  return all;
}

PackedWeights::PackedWeights(const Loading& loading, const Product& product, std::span<const std::vector<Tap>> taps,
                             int tile_columns, int run, int row_bytes) {
  std::string key = fmt::format("{} {} {} {} {} {}", fmt::ptr(loading.gpu.get()), name_of(product.dtype), run,
                                row_bytes, product.groups, product.groups > 1 ? tile_columns : 0);
  std::vector<std::size_t> starts{0};
  for (std::size_t i = 0; i < taps.size(); ++i) {
    const Operand& weights = product.sources[i].weights;
    key += fmt::format(" {} {} {} {} {} {}", loading.constants[product.sources[i].slot + 1], name_of(weights.dtype),
                       weights.shape, weights.strides, weights.offset,
                       digest({reinterpret_cast<const char*>(taps[i].data()), taps[i].size() * sizeof(Tap)}));
    starts.push_back(starts.back() + taps[i].size() * product.packed_columns());
  }
  size_ = size_of(product.dtype) * starts.back();
  memory_ = find_or_make(key, [&] {
    const Tensor packed(product.dtype, {static_cast<std::int64_t>(starts.back()) + kWidestTile * row_bytes});
    std::memset(packed.data(), 0, packed.bytes());
    for (std::size_t i = 0; i < taps.size(); ++i) {
      const auto pack_as = [&](auto words) {
        pack(product, product.sources[i], loading.constants[product.sources[i].slot + 1], taps[i], tile_columns, run,
             row_bytes, &words[starts[i]]);
      };
      if (size_of(product.dtype) == 1) pack_as(packed.values<std::uint8_t>());
      if (size_of(product.dtype) == 2) pack_as(packed.values<std::uint16_t>());
      if (size_of(product.dtype) == 4) pack_as(packed.values<std::uint32_t>());
    }
    return loading.gpu->upload(packed.data(), packed.bytes(), loading.allocator);
  });
  loading.packed_memory.emplace_back(static_cast<std::byte*>(memory_.get()), size_);
}

}  // namespace ingot::cuda
