// An engine file: its plans are decoded, and its graph is planned again. Stored plans are code, so they are not run.
#include "format/engine_file.h"
#include "fuzz/checksums.h"
#include "fuzz/planning.h"
#include "fuzz/target.h"

void ingot::test::read(std::span<const std::byte> bytes) {
  allowing_refusal([&] { EngineFile::copy_of(bytes); });
  const EngineFile file = EngineFile::copy_of(with_right_checksums(bytes));
  allowing_refusal([&] { file.plans(); });
  const Model& model = file.model();
  plan_for_fake_device(model.graph, model.options.profiles.empty() ? Profile() : model.options.profiles[0],
                       model.options.precision);
}
