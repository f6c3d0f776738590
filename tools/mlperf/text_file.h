// Text files as people save them.
#pragma once

#include <string>
#include <vector>

#include "ingot/text.h"

namespace ingot_tools::harness {

using ingot::trimmed;

struct Line {
  std::string place;  ///< "FILE:NUMBER", for messages.
  std::string text;
};

/// The lines of a UTF-8 file, trimmed, without those that are blank or start with #.
std::vector<Line> read_lines(const std::string& path);

}  // namespace ingot_tools::harness
