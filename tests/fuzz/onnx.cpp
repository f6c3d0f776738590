// A model, through the importer and every pass.
#include "fuzz/planning.h"
#include "fuzz/target.h"
#include "onnx/import.h"

void ingot::test::read(std::span<const std::byte> bytes) {
  const Precision precision = bytes.size() % 2 == 0 ? Precision::as_model : Precision::fp16;
  plan_for_fake_device(make_portable(import_onnx(Onnx(bytes), {}).graph, precision, {}), {}, precision);
}
