#include "compile/timing_cache.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/system.h"
#include "plan/text.h"

namespace ingot {
namespace {

constexpr std::string_view kHeading = "ingot timing cache 1\n";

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

void TimingCache::merge_file() {
  if (std::error_code ignored; !std::filesystem::exists(file_, ignored)) return;
  const SharedBytes contents = read_file(file_);
  std::string_view rest(reinterpret_cast<const char*>(contents.bytes.data()), contents.bytes.size());
  if (!kHeading.starts_with(rest.substr(0, kHeading.size()))) {
    fail(ErrorCode::invalid_argument,
         "'{}' is not a timing cache of this release of Ingot. Remove it, or name another file", file_.string());
  }
  rest.remove_prefix(std::min(rest.size(), kHeading.size()));
  for (std::size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    const std::string_view line = rest.substr(0, end);
    if (const std::size_t space = line.find(' '); space != std::string_view::npos) {
      winners_.emplace(line.substr(0, space), line.substr(space + 1));
    }
    rest.remove_prefix(end + 1);
  }
}

void TimingCache::save() {
  if (file_.empty()) return;
  merge_file();
  std::string contents(kHeading);
  for (const auto& [key, winner] : winners_) contents += fmt::format("{} {}\n", key, winner);
  const std::span<const std::byte> bytes = std::as_bytes(std::span(contents));
  write_atomically(file_, {&bytes, 1});
}

}  // namespace ingot
