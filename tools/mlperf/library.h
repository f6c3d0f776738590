#pragma once

#include <query_sample_library.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lane.h"

namespace ingot_tools::harness {

/// LoadGen's query sample library. Each loaded sample has a row, in the order in which LoadGen names them. A subclass
/// keeps the samples of one format, and makes the lanes that run them.
class Library : public mlperf::QuerySampleLibrary {
 public:
  using Queue = std::deque<mlperf::QuerySample>;

  /// All must outlive the library.
  struct Sources {
    const Options& options;
    const std::vector<std::string>& names;
    const std::vector<Engines>& devices;
    std::size_t capacity;  ///< The samples to hold at once.
  };

  const std::string& Name() final { return name_; }
  std::size_t TotalSampleCount() final { return row_of_.size(); }
  std::size_t PerformanceSampleCount() final { return capacity_; }
  void LoadSamplesToRam(const std::vector<mlperf::QuerySampleIndex>& samples) final;
  void UnloadSamplesFromRam(const std::vector<mlperf::QuerySampleIndex>& /*samples*/) final {}

  /// Fills every row, so that there is something to warm up on.
  void load_first_samples();
  /// The sample in each row that is in use.
  const std::vector<mlperf::QuerySampleIndex>& loaded() const { return loaded_; }
  std::int32_t row_of(mlperf::QuerySampleIndex sample) const { return row_of_[sample]; }

  /// The library must outlive it.
  virtual std::unique_ptr<Lane> lane(std::size_t device, const Lane::Setup& setup) const = 0;
  /// Puts a query's samples in the order that batches them best.
  virtual void arrange(const Queue::iterator& /*first*/, const Queue::iterator& /*last*/) const {}
  /// What is loaded and where, for people.
  virtual std::string description() const = 0;

 protected:
  explicit Library(const Sources& sources);

 private:
  /// Reads the samples of loaded().
  virtual void read_loaded() = 0;
  void load(const std::vector<mlperf::QuerySampleIndex>& samples);

  std::string name_;
  std::size_t capacity_;
  std::vector<mlperf::QuerySampleIndex> loaded_;
  std::vector<std::int32_t> row_of_;
};

}  // namespace ingot_tools::harness
