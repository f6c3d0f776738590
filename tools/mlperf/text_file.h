// Text files as people save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot_mlperf {

struct Line {
  std::string place;  ///< "FILE:NUMBER", for messages.
  std::string text;
};

/// The lines of a UTF-8 file, trimmed, without those that are blank or start with #.
std::vector<Line> read_lines(const std::string& path);

std::string_view trimmed(std::string_view text, std::string_view padding = " \t");

}  // namespace ingot_mlperf
