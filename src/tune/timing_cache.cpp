#include "tune/timing_cache.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/system.h"
#include "ingot/text.h"
#include "plan/text.h"

namespace ingot {
namespace {

constexpr std::string_view kHeading = "ingot timing cache 1";

// Version control and editors add carriage returns and blank lines to a file that is kept with a project.
constexpr std::string_view kBlanks = " \t\r\n";

std::string contents_of(const std::map<std::string, std::string>& winners) {
  std::string lines = fmt::format("{}\n", kHeading);
  for (const auto& [key, winner] : winners) lines += fmt::format("{} {}\n", key, winner);
  return lines;
}

}  // namespace

TimingCache::TimingCache(std::filesystem::path file) : file_(std::move(file)) { merge_file(); }

std::string TimingCache::key(const Task& task, const Bindings& symbols, const Target& target) {
  return digest(fmt::format("{}\n{}\n{}", text(target), symbols, text(task)));
}

std::string TimingCache::find(const std::string& key) const {
  const auto found = winners_.find(key);
  return found != winners_.end() ? found->second : "";
}

void TimingCache::add(const std::string& key, const Tactic& winner) { winners_[key] = text(winner); }

void TimingCache::merge(std::string_view contents) {
  // A line that was cut short names no tactic, so its task is timed again.
  while (!contents.empty()) {
    const std::size_t end = std::min(contents.find('\n'), contents.size() - 1) + 1;
    const std::string_view line = trimmed(contents.substr(0, end), kBlanks);
    contents.remove_prefix(end);
    const std::size_t space = line.find(' ');
    if (space != std::string_view::npos && line != kHeading)
      winners_.emplace(line.substr(0, space), line.substr(space + 1));
  }
}

void TimingCache::note_choice(const std::string& key, const Tactic& winner) { choices_[key] = text(winner); }

std::string TimingCache::choices() const { return contents_of(choices_); }

void TimingCache::merge_file() {
  if (std::error_code ignored; !std::filesystem::exists(file_, ignored)) return;
  const SharedBytes file = read_file(file_);
  const std::string_view all(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  const std::string_view start = trimmed(all, kBlanks);
  if (!kHeading.starts_with(trimmed(start.substr(0, start.find('\n')), kBlanks))) {
    fail(ErrorCode::invalid_argument,
         "'{}' is not a timing cache of this release of Ingot. Remove it, or name another file", file_.string());
  }
  merge(all);
}

void TimingCache::save() {
  if (file_.empty()) return;
  merge_file();
  const std::string lines = contents_of(winners_);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(lines));
  write_atomically(file_, {&bytes, 1});
}

}  // namespace ingot
