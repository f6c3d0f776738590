#include "format/engine_file.h"

#include <cstring>
#include <random>

#include "base/platform/platform.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "support/expectations.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"

namespace ingot::test {
namespace {

using Bytes = std::vector<std::byte>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr ErrorCode kRefused = ErrorCode::invalid_engine;
const LoadOptions kOnCpu{.device = Device::cpu()};

auto loading(std::span<const std::byte> bytes, const LoadOptions& options = kOnCpu) {
  return [=] { Engine::load(bytes, options); };
}

auto loading(std::string_view text) { return loading(std::as_bytes(std::span(text))); }

void check_layer(const Engine& engine) {
  const Tensor x = floats({3, 32});
  expect_outputs(layer_graph(), {x}, {engine.context().run({{"x", x}}).at("y")});
}

class EngineFileTest : public testing::Test {
 protected:
  static Bytes layer_bytes() { return engine_of(layer_graph(), Device::cpu()).serialize(); }

  TemporaryFolder folder_;
  Variable cache_{"INGOT_CACHE_DIR", folder_.path().string()}, device_{"INGOT_DEVICE", ""};
  Warnings warnings_;
};

TEST_F(EngineFileTest, GraphsAndPlansSurviveExactly) {
  for (const Graph& graph : {layer_graph(), lookup_graph(), filter_graph(), branch_graph(), loop_graph()}) {
    const std::vector plans{FakeDevice().plan_of(graph)};
    const Bytes bytes = join_pieces(write_engine({.graph = graph}, plans));
    const EngineFile file = EngineFile::copy_of(bytes);
    EXPECT_EQ(text(file.model().graph), text(graph));
    EXPECT_EQ(text(file.plans().at(0)), text(plans[0]));
    EXPECT_EQ(join_pieces(write_engine(file.model(), file.plans())), bytes);
  }
}

TEST_F(EngineFileTest, EveryKindOfExpressionSurvives) {
  const Expr a = Expr::symbol(0, {1, 99}), b = Expr::symbol(1), i = Expr::variable(0, a + 1);
  Model model, read;
  for (const Expr& expr : {a * b * 3 - 7, (b + i) / a, b % 6, min(a, b), max(a, b / 2), less(a, b), equal(a, b)}) {
    model.graph.checks.push_back({expr});
  }
  Weights weights;
  decode(encode(model, weights).bytes, weights, read);
  ASSERT_EQ(read.graph.checks.size(), model.graph.checks.size());
  for (std::size_t n = 0; n < model.graph.checks.size(); ++n) {
    EXPECT_EQ(read.graph.checks[n].condition, model.graph.checks[n].condition);
  }
}

TEST_F(EngineFileTest, EqualWeightsAreStoredOnce) {
  const Tensor weights = floats({100, 100});
  const Plan plan{.constants = {weights, weights, floats({100, 100}), floats({0})}};
  EXPECT_LT(join_pieces(write_engine({}, {plan})).size(), weights.bytes() + 2000);
}

TEST_F(EngineFileTest, LoadsFromUnalignedBytesThatAreThenFreed) {
  Bytes larger = layer_bytes();
  larger.insert(larger.begin(), 3, std::byte{1});
  larger.insert(larger.end(), 5, std::byte{1});
  const Engine engine = Engine::load(std::span(larger).subspan(3), {.require_matching_plan = true});
  std::ranges::fill(larger, std::byte{0});
  check_layer(engine);
}

TEST_F(EngineFileTest, OutlivesItsFile) {
  const std::filesystem::path file = folder_.path() / "layer.engine";
  Engine::load(layer_bytes()).save(file);
  const Engine engine = Engine::load(file);
  std::filesystem::resize_file(file, 0);
  check_layer(engine);
  EXPECT_EQ(engine.serialize(), layer_bytes());
}

TEST_F(EngineFileTest, WithLargeWeightsSetAsideStillRunsWhateverBecomesOfItsFile) {
  Graph graph;
  Builder b(graph);
  b.output("y", b.matmul(b.input("x", {DType::f32, {1, 1024}}), b.constant(floats({1024, 1100}))));
  const Engine original = engine_of(graph, Device::cpu());
  const std::filesystem::path file = folder_.path() / "large.engine";
  original.save(file);
  const Engine replaced = Engine::load(file);
  original.save(file);
  const Engine emptied = Engine::load(file);
  std::filesystem::resize_file(file, 0);

  const Tensor x = floats({1, 1024});
  for (const Engine& engine : {replaced, emptied})
    expect_outputs(graph, {x}, {engine.context().run({{"x", x}}).at("y")});
  EXPECT_TRUE(replaced.serialize() == original.serialize());
  if (platform::Descriptor::kCanStandIn) {
    EXPECT_THAT([&] { emptied.serialize(); }, fails(ErrorCode::io, "has been written over"));
  } else {
    EXPECT_TRUE(emptied.serialize() == original.serialize());
  }
}

TEST_F(EngineFileTest, SaysWhatAFileIsInstead) {
  EXPECT_THAT(loading(""), fails(kRefused, "is empty"));
  EXPECT_THAT(loading("hello"), fails(kRefused, "is not an Ingot engine"));
  EXPECT_THAT(loading("\x08\x09\x12\x07pytorch"), fails(kRefused, "is an ONNX model"));
  EXPECT_THAT(loading("version https://git-lfs.github.com/spec/v1\n"), fails(kRefused, "Git LFS pointer"));
  EXPECT_THAT(loading("\n<!DOCTYPE html>"), fails(kRefused, "HTML page"));
}

TEST_F(EngineFileTest, RefusesANewerFormat) {
  Bytes bytes = layer_bytes();
  bytes[8] = std::byte{kFormatVersion + 1};
  EXPECT_THAT(loading(bytes), fails(kRefused, "is damaged"));
  const std::uint64_t checksum = hash_bytes(std::span(bytes).first(32));
  std::memcpy(&bytes[32], &checksum, sizeof checksum);
  EXPECT_THAT(loading(bytes), fails(kRefused, "is newer than this release"));
}

TEST_F(EngineFileTest, TruncationsAndBitFlipsAreRefusedOrHarmless) {
  const Bytes bytes = layer_bytes();
  std::mt19937 random(1);
  for (std::size_t trial = 0; trial < 1000; ++trial) {
    // The first trials walk through the header and the table.
    const std::size_t at = trial < 200 ? trial : random() % bytes.size();
    EXPECT_THAT(loading(std::span(bytes).first(at)), fails(kRefused, at == 0 ? "is empty" : "is cut short"));
    Bytes flipped = bytes;
    flipped[at] ^= std::byte{1} << random() % 8;
    try {
      check_layer(Engine::load(flipped));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr(at < 8 ? "is not an Ingot engine" : "is damaged"));
    }
  }
}

TEST_F(EngineFileTest, AGraphThatPassesItsChecksumIsStillVerified) {
  Model model{.graph = layer_graph()};
  model.graph.nodes.back().inputs[0].node = 1000;
  EXPECT_THAT(loading(join_pieces(write_engine(model, {}))), fails(kRefused, "is damaged"));
}

TEST_F(EngineFileTest, ASizeThatNoInputGivesIsRefused) {
  Model model;
  {
    Builder b(model.graph);
    b.output("y", b.broadcast(b.input("x", {DType::f32, {1}}), {Expr::symbol(77)}));
  }
  EXPECT_THAT(loading(join_pieces(write_engine(model, {}))), fails(kRefused, "is damaged"));
}

TEST_F(EngineFileTest, AForeignEngineIsSpecialisedOnceWithAWarning) {
  const Bytes bytes = foreign_engine(layer_graph());
  EXPECT_THAT(loading(bytes, {.require_matching_plan = true}), fails(kRefused, "was built for Elsewhere"));
  for (int load = 0; load < 2; ++load) check_layer(Engine::load(bytes));
  EXPECT_THAT(warnings_.messages, ElementsAre(AllOf(HasSubstr("Elsewhere"), HasSubstr(Device::cpu().model()))));

  for (const auto& cached : std::filesystem::directory_iterator(folder_.path() / "plans")) {
    std::filesystem::resize_file(cached, 100);
  }
  check_layer(Engine::load(bytes));
  EXPECT_EQ(warnings_.messages.size(), 2);
}

TEST_F(EngineFileTest, AChangedPlanRunsOnlyIfItIsTrusted) {
  const EngineFile file = EngineFile::copy_of(layer_bytes());
  std::vector<Plan> plans = file.plans();
  plans[0].steps[0].origins = {"planted"};
  const Bytes forged = join_pieces(write_engine(file.model(), plans));
  EXPECT_THAT(Engine::load(forged).explain(), testing::Not(HasSubstr("planted")));
  EXPECT_THAT(Engine::load(forged, {.trust_plans = true}).explain(), HasSubstr("planted"));
  check_layer(Engine::load(forged));
}

TEST_F(EngineFileTest, AGpuEngineMovesToTheCpuOnlyWhenAsked) {
  if (Device::best() != Device::cpu()) GTEST_SKIP() << "this machine has a GPU";
  const Bytes bytes = foreign_engine(layer_graph(), {}, "cuda");
  EXPECT_THAT(loading(bytes, {}), fails(ErrorCode::device, "was built for a GPU", "--device=cpu"));
  check_layer(Engine::load(bytes, kOnCpu));
}

}  // namespace
}  // namespace ingot::test
