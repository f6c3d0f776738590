#include "batch_sizes.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <set>

#include "common/console.h"
#include "common/stopwatch.h"

namespace ingot_tools::harness {
namespace {

constexpr std::int64_t kUsualBatch = 256;  // For an engine that takes any size.
constexpr int kTimedRuns = 5;              // The first two bind the kernels and record the graph.

std::set<std::int64_t> wanted_sizes(const mlperf::TestSettings& settings, std::int64_t limit) {
  using enum mlperf::TestScenario;
  if (settings.scenario == SingleStream) return {1};
  if (settings.scenario == MultiStream) return {std::min<std::int64_t>(settings.multi_stream_samples_per_query, limit)};
  std::set<std::int64_t> sizes{limit};
  if (settings.scenario == Offline) return sizes;
  // 1, 2, 3, 4, 6, 8, 12 and so on: a context keeps the graphs of only 32 shapes.
  for (std::uint64_t size = 1; std::cmp_less(size, limit);
       size += std::max<std::uint64_t>(std::bit_floor(size) / 2, 1)) {
    sizes.insert(size);
  }
  return sizes;
}

/// What each profile has that is nearest to each wanted size. The largest come first, so that no arena has to grow.
std::vector<BatchSize> candidates_for(const std::set<std::int64_t>& wanted, const Engines& engines,
                                      std::int64_t limit) {
  std::vector<BatchSize> candidates;
  std::int64_t enough = limit;  // No use is made of a size above one that holds the largest batch.
  for (const BatchRange& range : batch_ranges(engines, limit)) {
    std::int64_t previous = 0;
    for (const std::int64_t size : wanted) {
      const std::int64_t nearest = std::clamp(size, range.least, range.most);
      if (std::exchange(previous, nearest) != nearest) candidates.push_back({nearest, range.engine, range.profile});
      if (nearest >= *wanted.rbegin()) enough = std::min(enough, nearest);
    }
  }
  std::erase_if(candidates, [&](const BatchSize& batch) { return batch.size > enough; });
  std::ranges::stable_sort(candidates, std::greater(), &BatchSize::size);
  return candidates;
}

std::vector<BatchSize> fastest_of(std::vector<BatchSize> candidates, const Engines& engines, const Library& library,
                                  int runs = kTimedRuns) {
  const std::unique_ptr<Lane> lane = library.lane(0, {std::make_shared<Inference>(engines), candidates.front()});
  for (BatchSize& batch : candidates) {
    // Rows in order take one copy, which leaves the engine's own time.
    std::vector<std::int32_t> in_order;
    for (std::int64_t i = 0; i < batch.size; ++i) in_order.push_back(i % library.loaded().size());
    batch.seconds = std::numeric_limits<double>::infinity();
    for (int run = 0; run < runs; ++run) {
      const Stopwatch stopwatch;
      lane->run(batch, in_order);
      batch.seconds = std::min(batch.seconds, stopwatch.seconds());
    }
  }
  std::ranges::sort(candidates, {}, [](const BatchSize& batch) { return std::pair(batch.size, batch.seconds); });
  candidates.erase(std::ranges::unique(candidates, {}, &BatchSize::size).begin(), candidates.end());
  return candidates;
}

std::int64_t largest_batch(const Engines& engines, std::int64_t unlimited) {
  return std::ranges::max(batch_ranges(engines, unlimited), {}, &BatchRange::most).most;
}

void warn_of_waste(const BatchSize& used, const Engines& engines, const Library& library) {
  constexpr double kWorthwhileGain = 1.25, kBriefSeconds = 2e-3;
  constexpr std::int64_t kProbeFactor = 16, kSmallForGpu = 32;
  const std::int64_t largest = largest_batch(engines, kUsualBatch);
  if (largest > used.size) {
    const std::vector<BatchSize> larger =
        candidates_for({std::min(used.size * kProbeFactor, largest)}, engines, largest);
    const BatchSize probe = fastest_of(larger, engines, library).back();
    const double gain = probe.size / probe.seconds / (used.size / used.seconds);
    if (probe.size == used.size || gain < kWorthwhileGain) return;
    warn(
        "A batch size of {} wastes the device: batches of {} give {:.1f} times the throughput. Raise --gpu_batch_size, "
        "or leave it out",
        used.size, probe.size, gain);
  } else if (used.size < kSmallForGpu && used.seconds < kBriefSeconds && engines[0].device() != ingot::Device::cpu()) {
    warn("A batch size of {} wastes most of a GPU, and the engines take no more. Build one for batches of {} or more",
         used.size, kUsualBatch);
  }
}

}  // namespace

std::int64_t batch_limit(const Engines& engines, const Options& options) {
  const std::int64_t asked = options.batch_size.value_or(kUsualBatch), largest = largest_batch(engines, asked);
  if (!options.batch_size) return largest;
  const std::int64_t smallest = std::ranges::min(batch_ranges(engines, asked), {}, &BatchRange::least).least;
  if (asked < smallest) {
    fail("--gpu_batch_size is {}, but no engine takes fewer than {} samples. Raise it, or leave it out", asked,
         smallest);
  }
  if (asked > largest) warn("--gpu_batch_size is {}, but no engine takes more than {} samples", asked, largest);
  return std::min(asked, largest);
}

std::vector<BatchSize> measure_batch_sizes(const Engines& engines, const Library& library,
                                           const mlperf::TestSettings& settings, std::int64_t limit) {
  std::vector<BatchSize> sizes =
      fastest_of(candidates_for(wanted_sizes(settings, limit), engines, limit), engines, library);
  for (const BatchSize& batch : sizes) {
    info("A batch of {} takes {:.3f} ms (engine {}, profile {})", batch.size, batch.seconds * 1e3, batch.engine,
         batch.profile);
  }
  if (settings.scenario == mlperf::TestScenario::SingleStream && sizes[0].size > 1) {
    warn("Each sample is padded to a batch of {}. For less latency, add an engine that takes a batch of 1",
         sizes[0].size);
  }
  if (!is_stream(settings.scenario) && settings.mode != mlperf::TestMode::AccuracyOnly)
    warn_of_waste(sizes.back(), engines, library);
  return sizes;
}

std::vector<BatchSize> measure_lone_sample(const Engines& engines, const Library& library) {
  return fastest_of({{.size = 1}}, engines, library, 2);
}

const BatchSize& best_batch_size(std::span<const BatchSize> sizes, std::int64_t waiting) {
  const auto above = std::ranges::lower_bound(sizes, waiting, {}, &BatchSize::size);
  if (above == sizes.end()) return sizes.back();
  if (above == sizes.begin() || above->size == waiting) return *above;
  const BatchSize& below = above[-1];
  return below.size / below.seconds > waiting / above->seconds ? below : *above;
}

}  // namespace ingot_tools::harness
