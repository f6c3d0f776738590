#include "serve/core/text_file.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <fstream>
#include <sstream>

#include "common/console.h"
#include "common/files.h"
#include "ingot/text.h"

namespace ingot_tools::serve {

std::string read_text(const std::filesystem::path& file) {
  check_readable(file);
  if (std::filesystem::is_directory(file)) fail_to("read", file, EISDIR);
  std::string text = (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  if (only_utf8(text) != text || text.find('\0') != std::string::npos)
    fail("{} is not UTF-8 text. Save it as that", file.string());
  if (std::ranges::adjacent_find(text, [](char a, char b) { return a == '\r' && b != '\r' && b != '\n'; }) !=
      text.end())
    fail("the lines of {} end in CR alone. Save it with LF or CRLF", file.string());
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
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
