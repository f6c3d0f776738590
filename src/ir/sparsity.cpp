#include "ir/sparsity.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/views.h"

namespace ingot {
namespace {

/// Gives the groups of four, as the addresses of their first elements.
class Fours {
 public:
  explicit Fours(const Operand& weights)
      : first_(weights.offset.offset()), step_(weights.strides[weights.sparse_axis.value()].offset()) {
    for (int axis = 0; axis < std::ssize(weights.shape); ++axis) {
      const std::int64_t together = axis == weights.sparse_axis ? 4 : 1;
      axes_.push_back({weights.shape[axis].offset() / together, weights.strides[axis].offset() * together});
    }
    // In the order of memory, with the longest loop innermost.
    std::ranges::sort(axes_, std::greater(), [](const Axis& axis) { return std::pair(axis.extent == 1, axis.stride); });
  }

  /// From one element of a group to the next.
  std::int64_t step() const { return step_; }
  bool all(const auto& holds) const { return all_from(0, first_, holds); }

 private:
  struct Axis {
    std::int64_t extent, stride;
  };

  bool all_from(std::size_t axis, std::int64_t address, const auto& holds) const {
    const auto [extent, stride] = axes_[axis];
    for (std::int64_t i = 0; i < extent; ++i, address += stride) {
      if (!(axis + 1 == axes_.size() ? holds(address) : all_from(axis + 1, address, holds))) return false;
    }
    return true;
  }

  std::int64_t first_, step_;
  std::vector<Axis> axes_;
};

/// Numbers that are ordered as the magnitudes of one group's elements are, and zero for zero.
template <class Word>
struct Magnitudes {
  static constexpr Word kSign = Word{1} << (8 * sizeof(Word) - 1);

  explicit Magnitudes(DType dtype) : has_sign(is_signed(dtype)), is_complement(!is_float(dtype)) {}

  std::array<Word, 4> at(const void* buffer, std::int64_t address, std::int64_t step) const {
    std::array<Word, 4> four;
    for (Word& word : four) {
      std::memcpy(&word, static_cast<const std::byte*>(buffer) + address * sizeof word, sizeof word);
      if (has_sign) word = !is_complement ? word & (kSign - 1) : word >= kSign ? 0 - word : word;
      address += step;
    }
    return four;
  }

  bool has_sign, is_complement;
};

template <class Visit>
bool with_magnitudes(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 1:
      return visit(Magnitudes<std::uint8_t>(dtype));
    case 2:
      return visit(Magnitudes<std::uint16_t>(dtype));
    case 4:
      return visit(Magnitudes<std::uint32_t>(dtype));
    default:
      return visit(Magnitudes<std::uint64_t>(dtype));
  }
}

}  // namespace

std::optional<int> sparsifiable_axis(const Op& layer, const Shape& weights) {
  const std::optional<Extents> shape = static_extents(weights);
  if (!shape || shape->size() < 2 || std::ranges::min(*shape) == 0) return std::nullopt;
  const auto* conv = std::get_if<op::Conv>(&layer);
  if (conv != nullptr ? conv->groups > 1 || conv->transposed : !is<op::MatMul>(layer)) return std::nullopt;
  const int axis = conv != nullptr ? 1 : static_cast<int>(shape->size()) - 2;
  if (conv == nullptr && product(std::span(weights).first(axis)) != 1) return std::nullopt;
  // Fewer are the planes of an image.
  constexpr std::int64_t kFewestChannels = 8;
  return (*shape)[axis] % 4 == 0 && (*shape)[axis] >= kFewestChannels ? std::optional(axis) : std::nullopt;
}

bool is_two_of_four(const Operand& weights, const void* buffer) {
  const Fours fours(weights);
  return with_magnitudes(weights.dtype, [&](const auto& magnitudes) {
    return fours.all(
        [&](std::int64_t first) { return std::ranges::count(magnitudes.at(buffer, first, fours.step()), 0U) >= 2; });
  });
}

void make_two_of_four(const Operand& weights, void* buffer) {
  const Fours fours(weights);
  with_magnitudes(weights.dtype, [&](const auto& magnitudes) {
    return fours.all([&](std::int64_t first) {
      const auto four = magnitudes.at(buffer, first, fours.step());
      constexpr std::int64_t kSize = sizeof four[0];
      for (int i = 0; i < 4; ++i) {
        int ahead = 0;
        for (int other = 0; other < 4; ++other) ahead += other < i ? four[other] >= four[i] : four[other] > four[i];
        if (ahead >= 2) std::memset(static_cast<std::byte*>(buffer) + (first + i * fours.step()) * kSize, 0, kSize);
      }
      return true;
    });
  });
}

Operand sparse_along(const Tensor& tensor, int axis) {
  const Shape shape = to_shape(tensor.shape());
  return {tensor.dtype(), shape, dense_strides(shape), 0, true, axis};
}

}  // namespace ingot
