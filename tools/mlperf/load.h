// How much work LoadGen is told to prepare. With too little a run ends early, and with too much a Server is late.
#pragma once

#include <test_settings.h>

#include "system.h"

namespace ingot_tools::harness {

/// The rate that `settings` expect: samples a second for Offline and Server, and queries a second for the streams.
double expected_rate(const mlperf::TestSettings& settings);
void set_expected_rate(mlperf::TestSettings& settings, double rate);

/// Keeps the system busy for about `seconds`, and returns the best rate that it reached, in the same unit. If samples
/// are uneven, Offline's queries hold as many different ones as the test's will.
double warm_up(System& system, const mlperf::TestSettings& settings, double seconds, bool is_uneven);

/// The fewest queries that a Server run passes with, if none of them is late.
std::uint64_t fewest_server_queries(const mlperf::TestSettings& settings);

/// Warns if the rate that the user has set cannot give a valid run on a system that reaches `measured`.
void warn_of_doomed_rate(const mlperf::TestSettings& settings, double measured);

}  // namespace ingot_tools::harness
