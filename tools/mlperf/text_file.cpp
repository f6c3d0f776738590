#include "text_file.h"

#include <algorithm>

#include "common/console.h"
#include "common/files.h"

namespace ingot_tools::harness {

std::vector<Line> read_lines(const std::string& path) {
  const std::string contents = read_text_file(path);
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
