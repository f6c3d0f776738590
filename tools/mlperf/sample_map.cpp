#include "sample_map.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/console.h"
#include "text_file.h"

namespace ingot_tools::harness {

SampleMap read_sample_map(const std::string& path) {
  constexpr std::string_view kSeparators = " \t,;\"";
  SampleMap map;
  const std::vector<Line> lines = read_lines(path);
  const Line* unlabelled = nullptr;
  for (const Line& line : lines) {
    const std::string_view uncommented =
        std::string_view(line.text).substr(0, std::min(line.text.find(" # "), line.text.find("\t#")));
    std::string_view name = trimmed(uncommented, kSeparators);
    if (name.empty()) continue;
    // The label is looked for from the right, because a name may hold spaces.
    const std::size_t gap = name.find_last_of(kSeparators);
    double label = 0;  // Spreadsheets and pandas may write 289 as 289.0.
    if (gap != std::string_view::npos && std::from_chars(&name[gap + 1], name.end(), label).ptr == name.end() &&
        label == std::trunc(label) && std::abs(label) < 1e9) {
      map.labels.push_back(label);
      name = trimmed(name.substr(0, gap), kSeparators);
    } else if (unlabelled == nullptr) {
      unlabelled = &line;
    }
    map.names.emplace_back(name);
  }
  if (map.names.empty()) fail("{} lists no samples. Each line is a sample's name, then its label", path);
  if (unlabelled != nullptr && !map.labels.empty()) {
    fail("{}: \"{}\" does not end in a whole number, as the lines with labels do. If it is a heading, put # before it",
         unlabelled->place, unlabelled->text);
  }
  return map;
}

}  // namespace ingot_tools::harness
