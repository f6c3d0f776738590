// A timing or calibration cache, or a file of the plan cache. The kernel cache has no structure beyond a checksum.
#include <unistd.h>

#include <fstream>

#include "format/engine_file.h"
#include "fuzz/checksums.h"
#include "fuzz/target.h"
#include "ingot/quantisation.h"
#include "tune/timing_cache.h"

void ingot::test::read(std::span<const std::byte> bytes) {
  static const std::filesystem::path file = cache_directory() / ("fuzzed-" + std::to_string(getpid()));
  std::ofstream(file, std::ios::binary) << as_text(bytes);
  allowing_refusal([] { TimingCache(file).find(""); });
  allowing_refusal([&] { parse_calibration_cache(as_text(bytes)); });

  const std::vector<Section> sections = unpack_sections(share(with_right_checksums(bytes)));
  Weights weights;
  weights.add(sections);
  for (const Section& section : sections) {
    std::vector<Plan> plans;
    if (section.kind == Section::Kind::plans) decode(section.contents.bytes, weights, plans);
  }
}
