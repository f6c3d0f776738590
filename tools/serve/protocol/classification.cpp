#include "serve/protocol/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/console.h"
#include "serve/core/datatypes.h"

namespace ingot_tools::serve {
namespace {

/// Largest first, with ties in their own order and NaN last.
std::vector<std::size_t> ranked(std::span<const double> scores, std::size_t count) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](std::size_t i) {
    return std::tuple(std::isnan(scores[i]), std::isnan(scores[i]) ? 0 : -scores[i], i);
  };
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + count, {}, rank);
  order.resize(count);
  return order;
}

}  // namespace

std::vector<std::string> classify(const ingot::Tensor& scores, std::int64_t rows, std::int64_t count,
                                  std::span<const std::string> labels) {
  if (scores.dtype() == ingot::DType::boolean) fail("a BOOL output cannot be a classification");
  const int decimals = datatype_of(scores.dtype()).find("INT") == std::string_view::npos ? 6 : 0;  // As Triton's.
  const ingot::Tensor doubles = scores.to(ingot::DType::f64);
  std::vector<std::string> texts;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span<const double> own =
        doubles.values<double>().subspan(row * (scores.count() / rows), scores.count() / rows);
    for (const std::size_t index : ranked(own, count)) {
      std::string& text = texts.emplace_back(fmt::format("{:.{}f}:{}", own[index], decimals, index));
      if (index < labels.size() && !labels[index].empty()) text += ':' + labels[index];
    }
  }
  return texts;
}

}  // namespace ingot_tools::serve
