#pragma once

#include <string>
#include <vector>

namespace ingot_tools::harness {

/// The samples that a file such as val_map.txt lists, in its order.
struct SampleMap {
  std::vector<std::string> names;
  std::vector<int> labels;  ///< Empty if the file has none.

  /// Whether they have the names that ingot-mlperf-prepare gives to synthetic samples.
  bool has_stand_ins() const { return names[0].starts_with("noise_"); }
};

/// Tabs, spaces, commas or semicolons may part a name from its label, and either may be in quotes.
SampleMap read_sample_map(const std::string& path);

}  // namespace ingot_tools::harness
