#include "tables.h"

#include <cstring>

#include "common/console.h"
#include "row_lane.h"

namespace ingot_tools::harness {

Tables::Tables(const Sources& sources, bool on_devices) : Library(sources) {
  const auto& [options, names, devices, capacity] = sources;
  const ingot::Engine& engine = devices[0][0];
  if (on_devices) device_tables_.resize(devices.size());
  for (const ingot::TensorInfo& input : engine.inputs()) {
    const SampleFiles& files =
        files_.emplace_back(options.tensor_paths[files_.size()], options.coalesced_tensor, names, input);
    const ingot::Extents shape = batch_shape(capacity, files.shape());
    host_tables_.push_back(ingot::Tensor::pinned(files.dtype(), shape, engine.device()));
    for (std::size_t device = 0; device < device_tables_.size(); ++device) {
      device_tables_[device].emplace_back(files.dtype(), shape, devices[device][0].device());
    }
  }
}

std::unique_ptr<Lane> Tables::lane(std::size_t device, const Lane::Setup& setup) const {
  return std::make_unique<RowLane>(tables(device), setup);
}

std::string Tables::description() const { return device_tables_.empty() ? "in host memory" : "in device memory"; }

void Tables::read_loaded() {
  for (const mlperf::QuerySampleIndex sample : loaded()) {
    for (std::size_t input = 0; input < files_.size(); ++input) {
      const ingot::Tensor source = files_[input].read(sample);
      std::memcpy(rows(host_tables_[input], row_of(sample), 1).data(), source.data(), source.bytes());
    }
  }
  for (const std::vector<ingot::Tensor>& tables : device_tables_) {
    const ingot::Stream stream(tables[0].device());
    for (std::size_t input = 0; input < tables.size(); ++input) tables[input].copy_from(host_tables_[input], stream);
    stream.synchronize();
  }
}

}  // namespace ingot_tools::harness
