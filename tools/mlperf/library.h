#pragma once

#include <query_sample_library.h>

#include <string>
#include <vector>

#include "engines.h"
#include "sample_files.h"

namespace ingot_tools::harness {

/// LoadGen's query sample library. Loaded samples are the rows of one table for each input, in the order in which
/// LoadGen names them. Offline and MultiStream ask for them in that order, so their batches are already whole.
class Library final : public mlperf::QuerySampleLibrary {
 public:
  /// Holds `capacity` samples at once, and starts with the first ones. `names` must outlive it.
  Library(const Options& options, const std::vector<std::string>& names, const std::vector<Engines>& devices,
          std::size_t capacity);

  const std::string& Name() override { return name_; }
  std::size_t TotalSampleCount() override { return row_of_.size(); }
  std::size_t PerformanceSampleCount() override { return capacity_; }
  void LoadSamplesToRam(const std::vector<mlperf::QuerySampleIndex>& samples) override;
  void UnloadSamplesFromRam(const std::vector<mlperf::QuerySampleIndex>& /*samples*/) override {}

  /// The sample in each row that is in use.
  const std::vector<mlperf::QuerySampleIndex>& loaded() const { return loaded_; }
  std::int32_t row_of(mlperf::QuerySampleIndex sample) const { return row_of_[sample]; }
  /// For each input, on that device with --start_from_device, and otherwise in pinned memory. They never move.
  const std::vector<ingot::Tensor>& tables(std::size_t device) const {
    return device_tables_.empty() ? host_tables_ : device_tables_[device];
  }

 private:
  void load(const std::vector<mlperf::QuerySampleIndex>& samples);

  std::string name_;
  std::size_t capacity_;
  std::vector<SampleFiles> files_;
  std::vector<mlperf::QuerySampleIndex> loaded_;
  std::vector<std::int32_t> row_of_;
  std::vector<ingot::Tensor> host_tables_;
  std::vector<std::vector<ingot::Tensor>> device_tables_;
};

}  // namespace ingot_tools::harness
