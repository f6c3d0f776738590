#include "serve/core/text_file.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <sstream>

#include "common/console.h"
#include "common/files.h"
#include "ingot/text.h"

namespace ingot_tools::serve {

std::string read_text(const std::filesystem::path& file) {
  const std::string text = read_text_file(file);
  if (only_utf8(text) != text) fail("{} is not UTF-8 text. Save it as UTF-8", file.string());
  if (std::ranges::adjacent_find(text, [](char a, char b) { return a == '\r' && b != '\r' && b != '\n'; }) !=
      text.end())
    fail("the lines of {} end in CR alone. Save it with LF or CRLF", file.string());
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

std::vector<std::string> read_lines(const std::filesystem::path& file) {
  std::istringstream text(read_text(file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.emplace_back(ingot::trimmed(line, " \t\r"));
  return lines;
}

std::string only_utf8(std::string_view text) {
  return boost::locale::conv::utf_to_utf<char>(text.data(), text.data() + text.size());
}

}  // namespace ingot_tools::serve
