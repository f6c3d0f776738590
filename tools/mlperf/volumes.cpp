#include "volumes.h"

#include <algorithm>
#include <cstring>

#include "common/values.h"
#include "sample_files.h"

namespace ingot_tools::harness {
namespace {

/// Keeps a whole volume's windows and scores on the device, so that each score is written once and read once.
class VolumeLane final : public Lane {
 public:
  VolumeLane(const Volumes& volumes, std::size_t device, const WindowEngines& engines, std::vector<BatchRange> ranges,
             const Setup& setup)
      : volumes_(volumes),
        device_(device),
        engines_(engines),
        ranges_(std::move(ranges)),
        inference_(setup.inference),
        stream_(setup.copy_stream()),
        windows_(engines) {}

  std::vector<ingot::Tensor> run(const BatchSize& /*batch*/, std::span<const std::int32_t> table_rows) override {
    ingot::Tensor volume = volumes_.volume(table_rows[0], device_);
    const ingot::Extents shape = volume.shape();
    make_room(volume);
    if (volume.device() != stream_.device()) {
      leading(volume_, shape).copy_from(volume, stream_);
      volume = leading(volume_, shape);
    }
    windows_.cut(volume, cut_, stream_);
    ingot::Context* context = nullptr;
    for (std::int64_t done = 0, count = windows_in(volume); done < count;) {
      const BatchSize batch = next_batch(count - done);
      context = &inference_->enqueue(batch, std::vector{rows(cut_, done, batch.size)}, rows(scores_, done, batch.size),
                                     stream_);
      done += batch.size;
    }
    windows_.blend(scores_, leading(labels_, shape), stream_);
    const ingot::Tensor response = leading(host_labels_, shape);
    response.copy_from(leading(labels_, shape), stream_);
    stream_.synchronize();
    if (context != nullptr) context->check();
    return {response};
  }

  void rehearse(const BatchSize& batch) override {
    std::int32_t smallest = 0;
    for (std::int32_t row = 0; row < std::ssize(volumes_.loaded()); ++row) {
      make_room(volumes_.volume(row, device_));
      if (volumes_.volume(row, device_).count() < volumes_.volume(smallest, device_).count()) smallest = row;
    }
    run(batch, std::vector{smallest});
  }

 private:
  std::int64_t windows_in(const ingot::Tensor& volume) const {
    return window_count(window_grid(volume.shape(), engines_.side));
  }

  /// The largest that needs no padding, or else the smallest.
  BatchSize next_batch(std::int64_t left) const {
    const auto size = [left](const BatchRange& range) { return std::clamp(left, range.least, range.most); };
    const BatchRange range = std::ranges::max(
        ranges_, {}, [&](const BatchRange& each) { return size(each) <= left ? size(each) : -size(each); });
    return {size(range), range.engine, range.profile};
  }

  void make_room(const ingot::Tensor& volume) {
    const ingot::Device device = stream_.device();
    if (volume.count() > labels_.count()) {
      if (volume.device() != device) volume_ = ingot::Tensor(volume.dtype(), volume.shape(), device);
      labels_ = ingot::Tensor(ingot::DType::u8, volume.shape(), device);
      host_labels_ = ingot::Tensor::pinned(ingot::DType::u8, volume.shape(), device);
    }
    const std::int64_t padded = windows_in(volume) + next_batch(1).size - 1, side = engines_.side;
    if (padded <= cut_.shape()[0]) return;
    cut_ = ingot::Tensor(volume.dtype(), {padded, 1, side, side, side}, device);
    scores_ =
        ingot::Tensor(inference_->engine(0).outputs()[0].dtype, {padded, engines_.classes, side, side, side}, device);
  }

  const Volumes& volumes_;
  std::size_t device_;
  const WindowEngines& engines_;
  std::vector<BatchRange> ranges_;
  std::shared_ptr<Inference> inference_;
  ingot::Stream stream_;
  ingot::Tensor volume_, cut_, scores_, labels_, host_labels_;
  Windows windows_;
};

}  // namespace

Volumes::Volumes(const Sources& sources) : Library(sources), sources_(sources) {
  if (sources.options.coalesced_tensor) fail("Volumes differ in size, so 3d-unet cannot use --coalesced_tensor");
  require_sample_files(sources.options.tensor_paths[0], sources.names);
  for (const Engines& engines : sources.devices) window_engines_.emplace_back(engines[0]);
}

std::unique_ptr<Lane> Volumes::lane(std::size_t device, const Lane::Setup& setup) const {
  const std::optional<std::int64_t> limit = sources_.options.batch_size;
  std::vector<BatchRange> ranges = batch_ranges(sources_.devices[device], limit.value_or(1));
  for (BatchRange& range : ranges) range.most = std::clamp(limit.value_or(range.most), range.least, range.most);
  return std::make_unique<VolumeLane>(*this, device, window_engines_[device], std::move(ranges), setup);
}

std::string Volumes::description() const {
  double windows = 0;
  for (const auto& [sample, copies] : held_)
    windows += window_count(window_grid(copies[0].shape(), window_engines_[0].side));
  return fmt::format("in {} memory, of {:.1f} windows on average",
                     sources_.options.start_from_device ? "device" : "host", windows / held_.size());
}

void Volumes::read_loaded() {
  std::erase_if(held_, [this](const auto& entry) { return row_of(entry.first) < 0; });
  for (const mlperf::QuerySampleIndex sample : loaded()) {
    if (!held_.contains(sample)) held_[sample] = read(sample);
  }
}

std::vector<ingot::Tensor> Volumes::read(mlperf::QuerySampleIndex sample) const {
  const std::filesystem::path file = sample_file(sources_.options.tensor_paths[0], sources_.names[sample]);
  const ingot::Tensor stored = ingot::Tensor::load(file);
  const ingot::Engine& engine = sources_.devices[0][0];
  const std::int64_t side = window_engines_[0].side;
  ingot::Extents shape = stored.shape();
  while (shape.size() > 3 && shape[0] == 1) shape.erase(shape.begin());
  const auto holds_windows = [side](std::int64_t extent) { return extent >= side && extent % (side / 2) == 0; };
  if (stored.dtype() != engine.inputs()[0].dtype || shape.size() != 3 || !std::ranges::all_of(shape, holds_windows)) {
    fail(
        "{} is {} {}, but the engine takes {} volumes whose sides are multiples of {}, from {} up. "
        "ingot-mlperf-prepare makes samples and an engine that agree",
        file.string(), name_of(stored.dtype()), shape_text(stored.shape()), name_of(engine.inputs()[0].dtype), side / 2,
        side);
  }
  std::vector<ingot::Tensor> copies;
  if (!sources_.options.start_from_device) {
    copies.push_back(ingot::Tensor::pinned(stored.dtype(), shape, engine.device()));
    std::memcpy(copies[0].data(), stored.data(), stored.bytes());
    return copies;
  }
  for (const Engines& engines : sources_.devices) {
    const ingot::Stream stream(engines[0].device());
    copies.emplace_back(stored.dtype(), shape, stream.device()).copy_from(leading(stored, shape), stream);
    stream.synchronize();
  }
  return copies;
}

}  // namespace ingot_tools::harness
