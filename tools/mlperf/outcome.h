// What LoadGen decided about a run, and why.
#pragma once

#include <test_settings.h>

#include <filesystem>
#include <map>
#include <string>

namespace ingot_tools::harness {

/// The file that LoadGen writes a log such as "detail" to.
std::filesystem::path log_file(const mlperf::LogSettings& log, std::string_view name);

/// The results of a performance run, as LoadGen logged them.
class Outcome {
 public:
  Outcome(const mlperf::TestSettings& settings, const mlperf::LogSettings& log);

  bool is_valid() const { return text("result_validity") == "VALID"; }
  bool ended_early() const { return !met("result_min_duration_met"); }
  /// Whether a Server run had too many late queries, for its percentile or for confidence in it.
  bool was_late() const;
  /// Queries a second, or samples a second for Offline.
  double rate() const;

  /// The scenario's metric, for people.
  std::string headline() const;
  /// A line for each condition that an invalid run missed, with the setting to change.
  std::string explanation() const;

 private:
  const std::string& text(const std::string& key) const;
  double number(const std::string& key) const { return std::stod(text(key)); }
  bool met(const std::string& key) const { return text(key) == "true"; }

  mlperf::TestSettings settings_;
  std::map<std::string, std::string> values_;
};

}  // namespace ingot_tools::harness
