// A libcuda.so.1 that describes an H100, keeps its memory on the host and runs nothing, but notes what it is asked.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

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
};
[[gnu::visibility("default")]] MockDriver& mock_driver();

}  // namespace ingot::test
