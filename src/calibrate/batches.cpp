#include "calibrate/batches.h"

#include <cstring>
#include <ranges>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/profile.h"

namespace ingot {
namespace {

constexpr auto kBadSample = ErrorCode::invalid_argument;

Tensor in_type_of(const TensorInfo& input, const Tensor& sample) {
  const Tensor converted = sample.to(input.dtype);
  if (is_float(input.dtype)
          ? sample.dtype() != DType::i8
          : std::ranges::equal(converted.to(DType::f64).values<double>(), sample.to(DType::f64).values<double>()))
    return converted;
  fail(kBadSample, "the input '{}' needs samples of {}, which these of {} cannot stand for", input.name,
       name_of(input.dtype), name_of(sample.dtype()));
}

/// A single sample gains a batch axis, and a stack of batches becomes one.
Tensor in_rank_of(const TensorInfo& input, const Tensor& sample) {
  Extents shape = sample.shape();
  if (shape.size() + 1 == input.shape.size()) {
    shape.insert(shape.begin(), 1);
  } else if (shape.size() == input.shape.size() + 1 && shape.size() > 1 &&
             (input.shape[0] < 0 ? shape[1] == 1 : shape[1] == input.shape[0])) {
    shape[1] *= shape[0];
    shape.erase(shape.begin());
  }
  const auto suits = [](std::int64_t declared, std::int64_t given) { return declared < 0 || declared == given; };
  if (shape.size() != input.shape.size() || sample.count() == 0 ||
      !std::ranges::equal(input.shape | std::views::drop(1), shape | std::views::drop(1), suits)) {
    fail(kBadSample, "a sample of '{}' has shape {}, but the model takes {}", input.name, extents_text(sample.shape()),
         extents_text(input.shape));
  }
  return Tensor::borrow(sample.data(), sample.dtype(), shape, Device::cpu(), std::make_shared<Tensor>(sample));
}

class Batcher {
 public:
  Batcher(const Graph& graph, const Profile& profile, const UseBatch& use)
      : inputs_(describe(graph, graph.inputs)), use_(use) {
    // What a probe engine keeps of each row is far larger than the row.
    constexpr std::int64_t kComfortableRows = 16;
    const auto first_extent = [&](const Port& port) {
      const Shape& shape = graph.type(port.value).shape;
      return shape.empty() ? std::nullopt : std::optional(shape[0]);
    };
    const std::optional<Expr> batch = graph.inputs.empty() ? std::nullopt : first_extent(graph.inputs[0]);
    for (const Port& input : graph.inputs) has_rows_.push_back(batch && first_extent(input) == batch);
    if (!batch) return;
    const ShapeRange range = range_of(graph.type(graph.inputs[0].value), symbol_profile(graph, profile));
    rows_ = {std::max<std::int64_t>(range.min[0], 1), range.max[0]};
    if (first_extent(graph.outputs[0]) == batch) rows_.max = std::clamp(kComfortableRows, rows_.min, rows_.max);
  }

  /// Returns its number of rows.
  std::int64_t add(const Tensors& given) {
    const std::vector<Tensor> sample = conforming(given);
    const std::int64_t rows = !sample.empty() && has_rows_[0] ? sample[0].shape()[0] : 1;
    if (pending_.empty() && rows >= rows_.min && rows <= rows_.max) {
      use_(sample);
      return rows;
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      std::vector<Tensor> row = copy_of_row(sample, i);
      if (!pending_.empty() && !std::ranges::equal(row, pending_[0], {}, &Tensor::shape, &Tensor::shape)) flush();
      pending_.push_back(std::move(row));
      if (std::ssize(pending_) == rows_.max) flush();
    }
    if (std::ssize(pending_) >= rows_.min) flush();
    return rows;
  }

  void flush() {
    if (pending_.empty()) return;
    std::vector<Tensor> batch = pending_[0];
    for (std::size_t input = 0; input < batch.size(); ++input) {
      if (!has_rows_[input]) continue;
      Extents shape = batch[input].shape();
      shape[0] = std::max(std::ssize(pending_), rows_.min);
      batch[input] = Tensor(inputs_[input].dtype, shape);
      for (std::size_t i = 0; std::cmp_less(i, shape[0]); ++i) {
        const Tensor& row = pending_[i % pending_.size()][input];
        std::memcpy(static_cast<std::byte*>(batch[input].data()) + i * row.bytes(), row.data(), row.bytes());
      }
    }
    pending_.clear();
    use_(batch);
  }

 private:
  std::vector<Tensor> conforming(const Tensors& given) const {
    for (const auto& [name, tensor] : given) {
      if (std::ranges::count(inputs_, name, &TensorInfo::name) == 0)
        fail(kBadSample, "a sample has '{}', but the inputs are {}", name, names_text(inputs_));
    }
    std::vector<Tensor> sample;
    for (const TensorInfo& input : inputs_) {
      if (!given.contains(input.name)) fail(kBadSample, "a sample lacks the input '{}'", input.name);
      sample.push_back(in_rank_of(input, in_type_of(input, given.at(input.name).to(Device::cpu()))));
      if (has_rows_[sample.size() - 1] && sample.back().shape()[0] != sample[0].shape()[0]) {
        fail(kBadSample, "a sample has a batch of {} for '{}', but of {} for '{}'", sample[0].shape()[0],
             inputs_[0].name, sample.back().shape()[0], input.name);
      }
    }
    return sample;
  }

  std::vector<Tensor> copy_of_row(const std::vector<Tensor>& sample, std::size_t index) const {
    std::vector<Tensor> row;
    for (const Tensor& whole : sample) {
      const bool has_rows = has_rows_[row.size()];
      Extents shape = whole.shape();
      if (has_rows) shape[0] = 1;
      const Tensor& part = row.emplace_back(whole.dtype(), shape);
      std::memcpy(part.data(), static_cast<std::byte*>(whole.data()) + (has_rows ? index * part.bytes() : 0),
                  part.bytes());
    }
    return row;
  }

  std::vector<TensorInfo> inputs_;
  const UseBatch& use_;
  std::vector<bool> has_rows_;  ///< For each input, whether its first axis is the batch.
  Interval rows_{1, 1};
  std::vector<std::vector<Tensor>> pending_;
};

}  // namespace

std::int64_t for_each_batch(const Samples& samples, const Graph& graph, const Profile& profile, const UseBatch& use) {
  Batcher batcher(graph, profile, use);
  std::int64_t rows = 0;
  samples([&](const Tensors& sample) { rows += batcher.add(sample); });
  batcher.flush();
  if (rows == 0) fail(kBadSample, "there are no calibration samples: give at least one");
  return rows;
}

}  // namespace ingot
