#pragma once

#include "library.h"
#include "sample_files.h"

namespace ingot_tools::harness {

/// Samples of one shape, as the rows of a table for each input. Offline and MultiStream ask for them in the order of
/// the rows, so their batches are already whole.
class Tables : public Library {
 public:
  explicit Tables(const Sources& sources) : Tables(sources, sources.options.start_from_device) {}

  std::unique_ptr<Lane> lane(std::size_t device, const Lane::Setup& setup) const override;
  std::string description() const override;

  /// For each input, on that device or else in pinned memory. They never move.
  const std::vector<ingot::Tensor>& tables(std::size_t device) const {
    return device_tables_.empty() ? host_tables_ : device_tables_[device];
  }

 protected:
  Tables(const Sources& sources, bool on_devices);
  void read_loaded() override;

 private:
  std::vector<SampleFiles> files_;
  std::vector<ingot::Tensor> host_tables_;
  std::vector<std::vector<ingot::Tensor>> device_tables_;
};

}  // namespace ingot_tools::harness
