#include "row_lane.h"

#include <algorithm>

#include "common/values.h"

namespace ingot_tools::harness {
namespace {

// A batch that is whole in its table is read there if it is this large. A smaller one is better copied to the lane's
// own buffer, because a context keeps CUDA graphs for only a few addresses.
constexpr std::size_t kInPlaceBytes = 32 << 20;
// More copies than this take longer to queue than a gather.
constexpr std::size_t kMostCopies = 4;

/// Consecutive rows of a table.
struct Stretch {
  std::int64_t first, count;
};

std::vector<Stretch> stretches_of(std::span<const std::int32_t> table_rows) {
  std::vector<Stretch> stretches;
  for (const std::int32_t row : table_rows) {
    if (stretches.empty() || stretches.back().first + stretches.back().count != row) stretches.push_back({row, 0});
    ++stretches.back().count;
  }
  return stretches;
}

}  // namespace

RowLane::RowLane(std::vector<ingot::Tensor> tables, const Setup& setup)
    : inference_(setup.inference), stream_(setup.copy_stream()), tables_(std::move(tables)) {
  const ingot::Engine& engine = inference_->engine(setup.largest.engine);
  const ingot::Device device = engine.device();
  const std::int64_t size = setup.largest.size;
  std::map<std::string, ingot::Extents> shapes;
  for (const ingot::Tensor& table : tables_) {
    ingot::Extents& shape = shapes[engine.inputs()[inputs_.size()].name] = table.shape();
    shape[0] = size;
    inputs_.emplace_back(table.dtype(), shape, device);
    if (setup.gathers) gathers_.emplace_back(table, size);
  }
  indices_ = ingot::Tensor(ingot::DType::i32, {size}, device);
  host_indices_ = ingot::Tensor::pinned(ingot::DType::i32, {size}, device);

  const ingot::TensorInfo& output = engine.outputs()[0];
  const ingot::ShapeRange range = engine.output_shapes(shapes)[0];
  if (range.min != range.max || range.max[0] != size) {
    fail("For {} samples the engine's first output, \"{}\", is up to {}. It must have one row of a fixed size for each",
         size, output.name, shape_text(range.max));
  }
  output_ = ingot::Tensor(output.dtype, range.max, device);
  host_output_ = ingot::Tensor::pinned(output.dtype, range.max, device);
}

std::vector<ingot::Tensor> RowLane::run(const BatchSize& batch, std::span<const std::int32_t> table_rows) {
  const std::int64_t count = std::ssize(table_rows);
  ingot::Context& context =
      inference_->enqueue(batch, assemble(batch.size, table_rows), rows(output_, 0, batch.size), stream_);
  rows(host_output_, 0, count).copy_from(rows(output_, 0, count), stream_);
  std::vector<ingot::Tensor> responses;
  responses.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) responses.push_back(rows(host_output_, i, 1));
  stream_.synchronize();
  context.check();
  return responses;
}

void RowLane::rehearse(const BatchSize& batch) {
  std::vector<std::int32_t> backwards;
  for (std::int64_t i = batch.size; i > 0; --i) backwards.push_back(i % tables_[0].shape()[0]);
  run(batch, backwards);
}

std::vector<ingot::Tensor> RowLane::assemble(std::int64_t size, std::span<const std::int32_t> table_rows) {
  const std::vector<Stretch> stretches = stretches_of(table_rows);
  std::vector<ingot::Tensor> inputs;
  for (const ingot::Tensor& buffer : inputs_) inputs.push_back(rows(buffer, 0, size));
  if (!gathers_.empty() && stretches.size() > kMostCopies) {
    gather(inputs, table_rows);
    return inputs;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ingot::Tensor& table = tables_[i];
    if (stretches[0].count == size && table.device() == stream_.device() && inputs[i].bytes() >= kInPlaceBytes) {
      inputs[i] = rows(table, stretches[0].first, size);
      continue;
    }
    std::int64_t filled = 0;
    for (const auto [first, count] : stretches) {
      rows(inputs[i], filled, count).copy_from(rows(table, first, count), stream_);
      filled += count;
    }
  }
  return inputs;
}

void RowLane::gather(std::span<const ingot::Tensor> inputs, std::span<const std::int32_t> table_rows) {
  // The padding is gathered too, so that the gather meets only the shapes that it has rehearsed.
  const std::int64_t size = inputs[0].shape()[0];
  const ingot::Tensor on_host = rows(host_indices_, 0, size), on_device = rows(indices_, 0, size);
  const std::span<std::int32_t> values = on_host.values<std::int32_t>();
  std::fill(std::ranges::copy(table_rows, values.begin()).out, values.end(), table_rows[0]);
  on_device.copy_from(on_host, stream_);
  for (std::size_t i = 0; i < inputs.size(); ++i) gathers_[i].enqueue(on_device, inputs[i], stream_);
}

}  // namespace ingot_tools::harness
