// LoadGen's settings, from its built-in rules, the conf files and --set.
#pragma once

#include <test_settings.h>

#include <string>
#include <vector>

#include "options.h"

namespace ingot_tools::harness {

/// The rules that are built into LoadGen for this model and scenario.
mlperf::TestSettings official_settings(const Options& options);

/// Those rules, overridden by mlperf.conf, then by user.conf, then by flags.
mlperf::TestSettings read_settings(const Options& options);

/// The ways in which `settings` ask less than the rules do, for people.
std::vector<std::string> shortenings(const mlperf::TestSettings& settings, const mlperf::TestSettings& official);

}  // namespace ingot_tools::harness
