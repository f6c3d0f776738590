// A libcuda.so.1, or nvcuda.dll, that keeps its memory on the host and runs nothing, but notes what it is asked and
// refuses launches that are too large. It describes an H100, or the one of known_gpus() that INGOT_MOCK_GPU names.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/platform/compiler.h"

namespace ingot::test {

struct MockLaunch {
  std::string function;
  unsigned blocks;
  bool starts_early;
  bool operator==(const MockLaunch&) const = default;
};

struct MockDriver {
  std::vector<MockLaunch> launches;                     ///< Alone or in graphs.
  std::vector<std::vector<std::uint64_t>> tensor_maps;  ///< Their extents.
  std::map<std::string, int> calls;
  int newest_version = 0;  ///< That a function was asked for.
};
INGOT_VISIBLE MockDriver& mock_driver();

}  // namespace ingot::test
