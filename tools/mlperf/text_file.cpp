#include "text_file.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/console.h"
#include "common/files.h"

namespace ingot_tools::harness {

std::vector<Line> read_lines(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail_to("read", path, errno);
  if (std::filesystem::is_directory(path)) fail_to("read", path, EISDIR);
  const std::string contents = (std::ostringstream() << file.rdbuf()).str();
  if (contents.find('\0') != std::string::npos) fail("{} is UTF-16, or not text. Save it as UTF-8", path);

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view rest = contents;
  std::vector<Line> lines;
  for (int number = 1; !rest.empty(); ++number) {
    if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view text = trimmed(rest.substr(0, end));
    if (!text.empty() && !text.starts_with('#'))
      lines.push_back({fmt::format("{}:{}", path, number), std::string(text)});
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
  return lines;
}

}  // namespace ingot_tools::harness
