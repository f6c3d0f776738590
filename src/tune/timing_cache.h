#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "plan/plan.h"

namespace ingot {

/// The winners of earlier tuning, in a text file: a heading, then a key and a tactic's text on each line. A winner is
/// used only if the back end still offers it, so a stale or damaged line costs time and nothing else.
class TimingCache {
 public:
  /// An empty path keeps nothing. Throws if the file exists and is something else, since saving would destroy it.
  explicit TimingCache(std::filesystem::path file);

  /// `symbols` holds just the task's own.
  static std::string key(const Task& task, const Bindings& symbols, const Target& target);
  /// The winner's text, or nothing.
  std::string find(const std::string& key) const;
  void add(const std::string& key, const Tactic& winner);
  /// Adds the entries of a file's contents, unless their keys are taken.
  void merge(std::string_view contents);
  /// Notes what this build has settled on, timed or not.
  void note_choice(const std::string& key, const Tactic& winner);
  /// Those alone, as the contents of a file: with them, a build makes the same plan and times nothing.
  std::string choices() const;
  /// Keeps what other builds have added to the file in the meantime.
  void save();

 private:
  void merge_file();

  std::filesystem::path file_;
  std::map<std::string, std::string> winners_, choices_;
};

}  // namespace ingot
