#include "reference/selection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "reference/memory.h"

namespace ingot::reference {
namespace {

/// Bits whose order is that of the values, with NaN last.
std::uint64_t sort_key(Number value, bool real, bool sign) {
  constexpr std::uint64_t kTop = std::uint64_t{1} << 63;
  if (!real) return static_cast<std::uint64_t>(value.integer) ^ (sign ? kTop : 0);
  if (std::isnan(value.real)) return UINT64_MAX;
  const auto bits = std::bit_cast<std::uint64_t>(value.real + 0.0);  // Adding zero makes -0 equal to 0.
  return (bits & kTop) != 0 ? ~bits : bits | kTop;
}

struct Box {
  float top, left, bottom, right;

  static Box from(const float* p, bool centre_format) {
    if (centre_format) return {p[1] - p[3] / 2, p[0] - p[2] / 2, p[1] + p[3] / 2, p[0] + p[2] / 2};
    return {std::min(p[0], p[2]), std::min(p[1], p[3]), std::max(p[0], p[2]), std::max(p[1], p[3])};
  }

  float area() const { return (bottom - top) * (right - left); }

  bool overlaps(const Box& other, float threshold) const {
    const Box shared{std::max(top, other.top), std::max(left, other.left), std::min(bottom, other.bottom),
                     std::min(right, other.right)};
    if (shared.bottom <= shared.top || shared.right <= shared.left) return false;
    return shared.area() / (area() + other.area() - shared.area()) > threshold;
  }
};

struct Suppression {
  std::int64_t limit;
  float overlap;
  std::optional<float> min_score;

  /// The boxes that are kept for one class, best first.
  std::vector<std::int64_t> select(std::span<const Box> boxes, std::span<const float> scores) const {
    // A heap, because the limit is usually reached long before the candidates run out.
    std::vector<std::pair<float, std::int64_t>> heap;
    for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
      if (min_score ? scores[i] > *min_score : !std::isnan(scores[i])) heap.emplace_back(scores[i], -i);
    }
    std::ranges::make_heap(heap);
    std::vector<std::int64_t> kept;
    for (; !heap.empty() && std::ssize(kept) < limit; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      const std::int64_t next = -heap.back().second;
      const auto hides = [&](std::int64_t other) { return boxes[next].overlaps(boxes[other], overlap); };
      if (std::ranges::none_of(kept, hides)) kept.push_back(next);
    }
    return kept;
  }
};

Number first_of(const Tensor& tensor, DType dtype) {
  return tensor.count() == 0 ? Number{} : convert(load_number(tensor.data(), tensor.dtype(), 0), tensor.dtype(), dtype);
}

}  // namespace

void sort(const op::Sort& sort, const Tensor& input, const Tensor& indices) {
  if (indices.count() == 0) return;
  const std::int64_t length = input.shape()[sort.axis], kept = indices.shape()[sort.axis];
  if (kept > length) fail(ErrorCode::invalid_argument, "cannot take the first {} of {} elements", kept, length);
  const std::int64_t inner = count_of({input.shape().begin() + sort.axis + 1, input.shape().end()});
  const bool real = is_float(input.dtype()), sign = is_signed(input.dtype());
  const std::span<std::int64_t> out = indices.values<std::int64_t>();
  std::vector<std::pair<std::uint64_t, std::int64_t>> row(length);  // The index breaks ties, which keeps it stable.
  for (std::int64_t line = 0; line < input.count() / length; ++line) {
    const std::int64_t outer = line / inner, offset = line % inner;
    for (std::int64_t i = 0; i < length; ++i) {
      const Number value = load_number(input.data(), input.dtype(), (outer * length + i) * inner + offset);
      row[i] = {sort_key(value, real, sign) ^ (sort.descending ? UINT64_MAX : 0), i};
    }
    std::nth_element(row.begin(), row.begin() + kept, row.end());
    std::sort(row.begin(), row.begin() + kept);
    for (std::int64_t i = 0; i < kept; ++i) out[(outer * kept + i) * inner + offset] = row[i].second;
  }
}

void detect(const op::Detect& detect, const Tensor& boxes, const Tensor& scores, const Tensor& positions) {
  const std::int64_t batches = scores.shape()[0], length = scores.shape()[1], classes = scores.shape()[2];
  const std::int64_t kinds = boxes.shape()[2], limit = positions.shape()[1];
  if (boxes.shape() != Extents{batches, length, kinds == 1 ? 1 : classes, 4} || positions.shape()[0] != batches) {
    fail(ErrorCode::invalid_argument, "boxes of shape {} do not match scores of shape {}",
         text(to_shape(boxes.shape())), text(to_shape(scores.shape())));
  }
  std::ranges::fill(positions.values<std::int64_t>(), -1);
  const auto min_score = static_cast<float>(detect.min_score), overlap = static_cast<float>(detect.overlap);
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    const std::span<const float> all = scores.values<float>().subspan(batch * length * classes, length * classes);
    std::vector<std::pair<float, std::int64_t>> best;
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
      if (all[i] >= min_score && i % classes != detect.background) best.emplace_back(-all[i], i);
    }
    const std::size_t count = std::min<std::size_t>(best.size(), op::Detect::kMostCandidates);
    std::ranges::partial_sort(best, best.begin() + static_cast<std::ptrdiff_t>(count));
    const auto box = [&](std::int64_t i) {
      return Box::from(&boxes.values<float>()[(batch * length * kinds + (kinds == 1 ? i / classes : i)) * 4], false);
    };
    std::int64_t* const first = positions.values<std::int64_t>().data() + batch * limit;
    for (std::int64_t* last = first; const auto& [score, i] : std::span(best).first(count)) {
      const auto hides = [&, own = box(i)](std::int64_t other) {
        return (detect.across_classes || other % classes == i % classes) && own.overlaps(box(other), overlap);
      };
      if (last < first + limit && std::none_of(first, last, hides)) *last++ = i;
    }
  }
}

std::int64_t compact(const Tensor& mask, const Tensor& positions) {
  const std::span<const std::uint8_t> flags = mask.values<const std::uint8_t>();
  const std::span<std::int64_t> out = positions.values<std::int64_t>();
  std::ranges::fill(out, 0);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] != 0) out[count++] = i;
  }
  return count;
}

std::int64_t suppress(const op::Nms& nms, std::span<const Tensor> inputs, const Tensor& selected) {
  const Tensor corners = inputs[0].to(DType::f32), scores = inputs[1].to(DType::f32);
  const std::int64_t batches = scores.shape()[0], classes = scores.shape()[1], length = scores.shape()[2];
  if (corners.shape() != Extents{batches, length, 4}) {
    fail(ErrorCode::invalid_argument, "boxes of shape {} do not match scores of shape {}",
         text(to_shape(corners.shape())), text(to_shape(scores.shape())));
  }
  Suppression suppression{first_of(inputs[2], DType::i64).integer,
                          static_cast<float>(first_of(inputs[3], DType::f32).real)};
  if (inputs.size() > 4) suppression.min_score = static_cast<float>(first_of(inputs[4], DType::f32).real);

  const std::span<std::int64_t> out = selected.values<std::int64_t>();
  std::ranges::fill(out, 0);
  std::int64_t count = 0;
  std::vector<Box> boxes(length);
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    for (std::int64_t i = 0; i < length; ++i) {
      boxes[i] = Box::from(&corners.values<float>()[(batch * length + i) * 4], nms.centre_format);
    }
    for (std::int64_t kind = 0; kind < classes; ++kind) {
      const std::span<float> row = scores.values<float>().subspan((batch * classes + kind) * length, length);
      for (const std::int64_t box : suppression.select(boxes, row)) {
        if (count < selected.shape()[0]) std::ranges::copy(std::array{batch, kind, box}, &out[3 * count++]);
      }
    }
  }
  return count;
}

}  // namespace ingot::reference
