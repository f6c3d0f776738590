#include "ingot/engine.h"
#include "support/expectations.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

// Protobuf's encoding, for numbers and lengths below 128.
std::string field(char number, char value) { return {static_cast<char>(number << 3), value}; }
std::string field(char number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// y = x + w, for 16 floats, with w at byte 64 of "weights".
std::string model_with_external_weights() {
  const auto port = [](const char* name) {
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, field(1, field(1, 16)))));
  };
  const auto entry = [](const char* key, const char* value) { return field(13, field(1, key) + field(2, value)); };
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Add");
  const std::string weights =
      field(1, 16) + field(2, 1) + field(8, "w") + entry("location", "weights") + entry("offset", "64") + field(14, 1);
  const std::string graph = field(1, node) + field(5, weights) + field(11, port("x")) + field(12, port("y"));
  return field(1, 9) + field(7, graph) + field(8, field(2, 18));
}

TEST(ExternalWeights, AreNotNeededOnceTheEngineIsBuilt) {
  const Tensor x = floats({16}), stored = floats({32}, 2);
  std::vector<float> expected(16);
  for (int i = 0; i < 16; ++i) expected[i] = x.values<float>()[i] + stored.values<float>()[16 + i];

  for (const Refitting refitting : {Refitting::none, Refitting::allowed}) {
    const TemporaryFolder folder;
    folder.write("weights", {static_cast<const char*>(stored.data()), stored.bytes()});
    const std::filesystem::path model = folder.write("model.onnx", model_with_external_weights());
    const Engine engine = Engine::build(model, {.device = Device::cpu(), .refitting = refitting});
    const std::vector<std::byte> saved = engine.serialize();
    for (const std::size_t size : {stored.bytes(), std::size_t{0}}) {
      for (const char* name : {"weights", "model.onnx"}) folder.write(name, std::string(size, '\0'));
      const Tensor y = engine.context().run({{"x", x}}).at("y");
      EXPECT_THAT(y.values<float>(), testing::ElementsAreArray(expected));
      EXPECT_TRUE(engine.serialize() == saved);
    }
  }
}

}  // namespace
}  // namespace ingot::test
