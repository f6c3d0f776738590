#include "library.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "common/console.h"

namespace ingot_tools::harness {

Library::Library(const Options& options, const std::vector<std::string>& names, const std::vector<Engines>& devices,
                 std::size_t capacity)
    : name_(options.map_path), capacity_(capacity), row_of_(names.size()) {
  const ingot::Engine& engine = devices[0][0];
  if (options.tensor_paths.size() != engine.inputs().size()) {
    fail("--tensor_path needs an entry for each of the engine's {} inputs, but has {}", engine.inputs().size(),
         options.tensor_paths.size());
  }
  if (options.start_from_device) device_tables_.resize(devices.size());
  for (const ingot::TensorInfo& input : engine.inputs()) {
    const SampleFiles& files =
        files_.emplace_back(options.tensor_paths[files_.size()], options.coalesced_tensor, names, input);
    const ingot::Extents shape = batch_shape(capacity, files.shape());
    host_tables_.push_back(ingot::Tensor::pinned(files.dtype(), shape, engine.device()));
    for (std::size_t device = 0; device < device_tables_.size(); ++device) {
      device_tables_[device].emplace_back(files.dtype(), shape, devices[device][0].device());
    }
  }
  std::vector<mlperf::QuerySampleIndex> first(capacity);
  std::iota(first.begin(), first.end(), 0);
  load(first);
}

void Library::LoadSamplesToRam(const std::vector<mlperf::QuerySampleIndex>& samples) {
  try {
    if (samples != loaded_) load(samples);
  } catch (const std::exception& error) {
    abandon(error);
  }
}

void Library::load(const std::vector<mlperf::QuerySampleIndex>& samples) {
  loaded_.clear();
  std::ranges::fill(row_of_, -1);
  for (const mlperf::QuerySampleIndex sample : samples) {
    if (row_of_[sample] >= 0) continue;  // MultiStream repeats the first few at the end.
    if (loaded_.size() == capacity_) {
      fail("audit.config asks for more than {} samples at once. Raise --performance_sample_count to match", capacity_);
    }
    row_of_[sample] = loaded_.size();
    loaded_.push_back(sample);
    for (std::size_t input = 0; input < files_.size(); ++input) {
      const ingot::Tensor source = files_[input].read(sample);
      std::memcpy(rows(host_tables_[input], row_of_[sample], 1).data(), source.data(), source.bytes());
    }
  }
  for (const std::vector<ingot::Tensor>& tables : device_tables_) {
    const ingot::Stream stream(tables[0].device());
    for (std::size_t input = 0; input < tables.size(); ++input) tables[input].copy_from(host_tables_[input], stream);
    stream.synchronize();
  }
}

}  // namespace ingot_tools::harness
