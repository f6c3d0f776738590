#include "cuda/families/sparse/sparse_weights.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/fail.h"
#include "cuda/device/gpu.h"
#include "cuda/family/packing.h"
#include "cuda/hopper/weights.h"

namespace ingot::cuda {
namespace {

std::size_t block_bytes(DType dtype) { return std::size_t{kSparseBlockColumns} * sparse_column_bytes(dtype); }

/// Writes one block over zeros.
template <class Word>
class Block {
 public:
  static constexpr int kFours = kSparseRowBytes / sizeof(Word) / 4;  ///< In a step.
  using Four = std::array<Word, 4>;

  Block(std::byte* bytes, DType dtype) : bytes_(bytes), magnitude_(is_float(dtype) ? kAll >> 1 : kAll) {}

  void put(int column, int four, const Four& weights) const {
    unsigned kept = 0;
    for (int i = 0; i < 4; ++i) kept |= ((weights[i] & magnitude_) != 0 ? 1U : 0U) << i;
    while (std::popcount(kept) < 2) kept |= kept + 1;
    const int first = std::countr_zero(kept), second = std::countr_zero(kept & (kept - 1));
    if (kept != (1U << first | 1U << second))
      fail(ErrorCode::invalid_engine, "A sparse kernel was given weights that are not 2:4 sparse.");

    // A thread's sums are in rows lane / 4 and lane / 4 + 8 of its warp's 16, in each slab.
    const int warp = column / 32, quad = column % 32 / 4, slab = column % 4 / 2, is_lower = column % 2;
    const int row = slab * 64 + warp * 16 + is_lower * 8 + quad;
    const std::array pair{weights[first], weights[second]};
    std::memcpy(bytes_ + row * kKeptBytes + (four * sizeof pair ^ row / 2 % 4 * 16), pair.data(), sizeof pair);

    // With 16 bits, a lane's word has four groups of both rows. With 8, it has eight groups of one.
    const int lane = sizeof(Word) == 2 ? four / 4 : four / 8 % 2 * 2 + is_lower;
    const int nibble = sizeof(Word) == 2 ? is_lower * 4 + four % 4 : four / 16 * 8 + four % 8;
    const int slab_of_thread = (warp * 32 + quad * 4 + lane) * 2 + slab;
    bytes_[kSparseBlockColumns * kKeptBytes + slab_of_thread * kFours / 4 + nibble / 2] |=
        static_cast<std::byte>((first | second << 2) << nibble % 2 * 4);
  }

 private:
  static constexpr int kKeptBytes = kSparseRowBytes / 2;
  static constexpr Word kAll = std::numeric_limits<Word>::max();

  std::byte* bytes_;
  Word magnitude_;
};

/// Writes the blocks of one source, and returns their end.
template <class Word>
std::byte* pack_source(const Product& product, const Source& source, const void* buffer, std::byte* to) {
  constexpr int kFours = Block<Word>::kFours;
  const Operand& operand = source.weights;
  const Extents strides = evaluate(operand.strides, {});
  Coords last = operand.shape;
  for (Expr& coordinate : last) coordinate = coordinate - 1;
  const Tensor converted =
      Tensor::borrow(const_cast<void*>(buffer), operand.dtype, {operand.address(last).offset() + 1})
          .to(weight_type(product.dtype));
  const Word* weights = converted.values<Word>().data() + operand.offset.offset();

  const std::int64_t channels = source.channels(), columns = product.columns;
  const std::vector<Tap> taps = taps_in_order(source, channels, kSparseRowBytes);
  for (std::size_t k = 0; k < taps.size(); k += 4 * kFours) {
    const Tap& tap = taps[k];
    for (std::int64_t first = 0; first < columns; first += kSparseBlockColumns, to += block_bytes(product.dtype)) {
      const Block<Word> block(to, product.dtype);
      for (int four = 0; four < kFours; ++four) {
        const std::int64_t channel = tap.channel + 4 * std::int64_t{four};
        const std::int64_t start = channel * strides[1] + tap.y * strides[2] + tap.x * strides[3];
        for (int column = 0; column < kSparseBlockColumns; ++column) {
          typename Block<Word>::Four group{};
          for (int i = 0; i < 4 && channel < channels && first + column < columns; ++i)
            group[i] = weights[start + (first + column) * strides[0] + i * strides[1]];
          block.put(column, four, group);
        }
      }
    }
  }
  return to;
}

template <class Word>
void pack_all(const Product& product, std::span<const void* const> constants, std::byte* to) {
  for (const Source& source : product.sources) to = pack_source<Word>(product, source, constants[source.slot + 1], to);
  // Metadata of all zeros would be undefined.
  for (int i = 0; i < kSparseBlockColumns * Block<Word>::kFours; ++i)
    Block<Word>(to, product.dtype).put(i % kSparseBlockColumns, i / kSparseBlockColumns, {});
}

/// Without the last block.
std::size_t sparse_bytes(const Product& product) {
  return sparse_steps(product) * sparse_packed_columns(product) * sparse_column_bytes(product.dtype);
}

}  // namespace

std::int64_t sparse_steps(const Product& product) {
  std::int64_t steps = 0;
  for (const Source& source : product.sources) steps += steps_of(source, kSparseRowBytes);
  return steps;
}

std::vector<std::byte> pack_sparse(const Product& product, std::span<const void* const> constants) {
  std::vector<std::byte> packed(sparse_bytes(product) + block_bytes(product.dtype));
  (size_of(product.dtype) == 1 ? pack_all<std::uint8_t> : pack_all<std::uint16_t>)(product, constants, packed.data());
  return packed;
}

SparseWeights::SparseWeights(const Loading& loading, const Product& product) : size_(sparse_bytes(product)) {
  std::string key = fmt::format("sparse {} {}", fmt::ptr(loading.gpu.get()), name_of(product.dtype));
  for (const Source& source : product.sources) {
    const Operand& weights = source.weights;
    key += fmt::format(" {} {} {} {} {} {}", loading.constants[source.slot + 1], name_of(weights.dtype), weights.shape,
                       weights.strides, weights.offset, source.taps_z());
  }
  memory_ = find_or_make(key, [&] {
    const std::vector<std::byte> packed = pack_sparse(product, loading.constants);
    return loading.gpu->upload(packed.data(), packed.size(), loading.allocator);
  });
  loading.packed_memory.emplace_back(static_cast<std::byte*>(memory_.get()), size_);
}

}  // namespace ingot::cuda
