#include "scenes.h"

#include "common/values.h"
#include "row_lane.h"

namespace ingot_tools::harness {
namespace {

struct Slot {
  Box box;
  float score, label;
};
constexpr std::int64_t kSlotFloats = sizeof(Slot) / sizeof(float);

class SceneLane final : public RowLane {
 public:
  SceneLane(const Scenes& scenes, std::size_t device, const Setup& setup)
      : RowLane(scenes.tables(device), setup), scenes_(scenes), detections_(setup.largest.size) {}

  std::vector<ingot::Tensor> run(const BatchSize& batch, std::span<const std::int32_t> table_rows) override {
    std::vector<ingot::Tensor> responses = RowLane::run(batch, table_rows);
    for (std::size_t i = 0; i < responses.size(); ++i) {
      const auto sample = static_cast<float>(scenes_.loaded()[table_rows[i]]);
      std::vector<Detection>& found = detections_[i];
      found.clear();
      for (const Slot& slot : records<Slot>(responses[i])) {
        if (slot.score > 0) found.push_back({sample, slot.box, slot.score, slot.label});
      }
      responses[i] = ingot::Tensor::borrow(found.data(), ingot::DType::f32, {std::ssize(found), kSlotFloats + 1});
    }
    return responses;
  }

 private:
  const Scenes& scenes_;
  std::vector<std::vector<Detection>> detections_;
};

}  // namespace

Scenes::Scenes(const Sources& sources) : Tables(sources) {
  const ingot::TensorInfo& output = sources.devices[0][0].outputs()[0];
  if (output.dtype != ingot::DType::f32 || output.shape.size() != 3 || output.shape[2] != kSlotFloats) {
    fail(
        "The engine's first output, \"{}\", is {} {}, but for retinanet it must have six FP32 numbers for each "
        "detection. ingot-mlperf-prepare --model=retinanet builds such an engine",
        output.name, name_of(output.dtype), shape_text(output.shape));
  }
}

std::unique_ptr<Lane> Scenes::lane(std::size_t device, const Lane::Setup& setup) const {
  return std::make_unique<SceneLane>(*this, device, setup);
}

}  // namespace ingot_tools::harness
