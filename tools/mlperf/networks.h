#pragma once

#include <memory>
#include <string_view>

#include "library.h"
#include "score.h"

namespace ingot_tools::harness {

/// What sets one of MLPerf's networks apart.
struct Network {
  std::unique_ptr<Library> (*library)(const Library::Sources& sources);
  std::unique_ptr<Score> (*score)(const SampleMap& map, const std::filesystem::path& truth);
  bool is_uneven = false;   ///< Samples differ in their work, so a few of them do not show the rate.
  bool runs_alone = false;  ///< A sample is many rows of the engine's batch.
};

/// By --model. A name that it does not know is taken for a classifier's.
Network network_named(std::string_view model);

}  // namespace ingot_tools::harness
