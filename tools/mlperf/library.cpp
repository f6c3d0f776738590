#include "library.h"

#include <algorithm>
#include <numeric>

#include "common/console.h"

namespace ingot_tools::harness {

Library::Library(const Sources& sources)
    : name_(sources.options.map_path), capacity_(sources.capacity), row_of_(sources.names.size()) {
  const std::size_t inputs = sources.devices[0][0].inputs().size(), paths = sources.options.tensor_paths.size();
  if (paths != inputs)
    fail("--tensor_path needs an entry for each of the engine's {} inputs, but has {}", inputs, paths);
}

void Library::load_first_samples() {
  std::vector<mlperf::QuerySampleIndex> first(capacity_);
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
  }
  read_loaded();
}

}  // namespace ingot_tools::harness
