#include <array>
#include <bit>

#include "workbench.h"

namespace nvinfer1::test {
namespace {

/// Two batches whose largest magnitude is 127, so that a step is 1.
struct TwoBatches : IInt8MinMaxCalibrator {
  int32_t getBatchSize() const noexcept override { return 1; }
  bool getBatch(void* bindings[], const char* names[], int32_t count) noexcept override {
    EXPECT_EQ(count, 1);
    EXPECT_STREQ(names[0], "x");
    if (given == 2) return false;
    memory = upload(++given == 1 ? Floats{1, -2, 3, 4} : Floats{5, 6, -127, 8});
    synchronize(nullptr);
    bindings[0] = memory.get();
    return true;
  }
  const void* readCalibrationCache(size_t& length) noexcept override { return length = cache.size(), cache.data(); }
  void writeCalibrationCache(const void* text, size_t length) noexcept override {
    cache.assign(static_cast<const char*>(text), length);
  }

  int given = 0;
  std::shared_ptr<void> memory;
  std::string cache;
};

class Int8 : public Workbench {
 protected:
  void SetUp() override { config->setFlag(BuilderFlag::kINT8); }

  /// A product with the identity, so the result shows how its operand was rounded.
  ILayer* copy_of(ITensor& x) {
    return network->addMatrixMultiply(x, MatrixOperation::kNONE, constant(Dims2{2, 2}, {1, 0, 0, 1}),
                                      MatrixOperation::kNONE);
  }
  ITensor& negated_input() { return out(network->addUnary(input(Dims2{2, 2}), UnaryOperation::kNEG)); }

  const Floats values{1.2F, -2.7F, 0.4F, 200};
  TwoBatches calibrator;
};

TEST_F(Int8, ACalibratorGivesBatchesOnceAndThenItsCache) {
  ITensor& hidden = negated_input();
  hidden.setName("hidden");
  config->setInt8Calibrator(&calibrator);
  EXPECT_THAT(run(build(&out(copy_of(hidden))), values), is_near({-1, 3, 0, -128}));
  EXPECT_EQ(calibrator.cache, "TRT-101600-MinMaxCalibration\nhidden: 3f800000\nx: 3f800000\ny: 3f800000\n");

  calibrator.given = 0;
  calibrator.cache = "TRT-8601-MinMaxCalibration\nhidden: 40000000\n";
  EXPECT_THAT(run(build(), values), is_near({-2, 2, 0, -200}));
  EXPECT_EQ(calibrator.given, 0);
}

TEST_F(Int8, ACacheMayUseTensorRTsNamesForUnnamedResults) {
  calibrator.cache = "TRT-8601-EntropyCalibration2\n(Unnamed Layer* 0) [Unary]_output: 40000000\n";
  config->setInt8Calibrator(&calibrator);
  EXPECT_THAT(run(build(&out(copy_of(negated_input()))), values), is_near({-2, 2, 0, -200}));

  calibrator.cache = "TRT-8601-EntropyCalibration2\nconv1: 40000000\n";
  EXPECT_FALSE(build());
  EXPECT_THAT(logger.take(), HasSubstr("another model"));
}

TEST_F(Int8, DynamicBatchesTakeTheShapesOfTheCalibrationProfile) {
  ASSERT_TRUE(parse("(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 0, 0, 1}> { y = MatMul(x, w) }"));
  add_profile(Dims2{1, 2}, Dims2{64, 2});
  IOptimizationProfile* profile = builder->createOptimizationProfile();
  profile->setDimensions("x", OptProfileSelector::kOPT, Dims2{2, 2});
  config->setCalibrationProfile(profile);
  config->setInt8Calibrator(&calibrator);
  EXPECT_TRUE(build());
  EXPECT_THAT(calibrator.cache, HasSubstr("\nx: 3f800000\n"));
}

TEST_F(Int8, DynamicRangesSetScalesAndLayerPrecisionsOverrideThem) {
  ITensor& hidden = negated_input();
  ILayer* product = copy_of(hidden);
  EXPECT_THAT(run(build(&out(product)), values), is_near({-1.2F, 2.7F, -0.4F, -200}));
  EXPECT_THAT(logger.warnings, HasSubstr("setDynamicRange"));

  hidden.setDynamicRange(-254, 10);
  EXPECT_THAT(run(build(), values), is_near({-2, 2, 0, -200}));
  product->setPrecision(DataType::kHALF);
  EXPECT_THAT(run(build(), values), is_near({-1.2F, 2.7F, -0.4F, -200}));

  product->resetPrecision();
  hidden.setDynamicRange(-448, 448);
  config->setFlag(BuilderFlag::kFP8);
  EXPECT_THAT(run(build(), values), is_near({-1.25F, 2.75F, -0.40625F, -192}));
}

TEST_F(Int8, InputsAndOutputsHoldCodes) {
  ITensor& x = input(Dims2{2, 2});
  ITensor& y = out(copy_of(x));
  x.setType(DataType::kINT8);
  x.setDynamicRange(-127, 127);
  y.setType(DataType::kINT8);
  y.setDynamicRange(-254, 254);
  const unique_ptr<ICudaEngine> engine = build(&y);
  ASSERT_TRUE(engine);
  EXPECT_EQ(engine->getTensorDataType("x"), DataType::kINT8);

  using Codes = std::array<std::int8_t, 4>;  // They travel as one float.
  const Floats result = run(engine, {std::bit_cast<float>(Codes{10, -20, 30, 126})});
  EXPECT_EQ(std::bit_cast<Codes>(result.at(0)), (Codes{5, -10, 15, 63}));
}

}  // namespace
}  // namespace nvinfer1::test
