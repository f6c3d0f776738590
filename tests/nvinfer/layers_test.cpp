// Each kind of layer, with its shape while building and its values worked out by hand. The input counts from 1.
#include <cmath>

#include "workbench.h"

namespace nvinfer1::test {
namespace {

class Layers : public Workbench {
 protected:
  void expect(ILayer* last, const std::vector<std::int64_t>& shape, const Floats& values) {
    ASSERT_NE(last, nullptr);
    EXPECT_EQ(extents(out(last).getDimensions()), shape);
    EXPECT_THAT(run(build(&out(last)), counting(volume(network->getInput(0)->getDimensions()))), is_near(values));
  }

  ITensor& image() { return input(Dims4(1, 1, 3, 3)); }
  ITensor& matrix() { return input(Dims2(2, 3)); }
};

TEST_F(Layers, Convolution) {
  auto* layer = network->addConvolutionNd(image(), 1, DimsHW(2, 2), weights({1, 0, 0, 1}), weights({10}));
  EXPECT_THAT(extents(out(layer).getDimensions()), ElementsAre(1, 1, 2, 2));
  layer->setStrideNd(DimsHW(2, 2));
  layer->setPrePadding(DimsHW(1, 1));
  expect(layer, {1, 1, 2, 2}, {11, 13, 17, 24});
}

TEST_F(Layers, GroupedDeconvolution) {
  auto* layer = network->addDeconvolutionNd(input(Dims4(1, 2, 1, 2)), 2, DimsHW(1, 2), weights({1, 2, 3, 4}), {});
  layer->setStrideNd(DimsHW(1, 2));
  layer->setNbGroups(2);
  expect(layer, {1, 2, 1, 4}, {1, 2, 2, 4, 9, 12, 12, 16});
}

TEST_F(Layers, MaxPoolingRoundedUp) {
  auto* layer = network->addPoolingNd(image(), PoolingType::kMAX, DimsHW(2, 2));
  layer->setStrideNd(DimsHW(2, 2));
  layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_UP);
  expect(layer, {1, 1, 2, 2}, {5, 6, 8, 9});
}

TEST_F(Layers, AveragePoolingLeavesOutPadding) {
  auto* layer = network->addPoolingNd(image(), PoolingType::kAVERAGE, DimsHW(3, 3));
  layer->setStrideNd(DimsHW(2, 2));
  layer->setPaddingNd(DimsHW(1, 1));
  expect(layer, {1, 1, 2, 2}, {3, 4, 6, 7});
}

TEST_F(Layers, PaddingAndCropping) {
  expect(network->addPaddingNd(image(), DimsHW(-2, 1), DimsHW(0, 0)), {1, 1, 1, 4}, {0, 7, 8, 9});
}

TEST_F(Layers, FullyConnected) {
  expect(network->addFullyConnected(input(Dims4(1, 2, 1, 1)), 2, weights({1, 2, 3, 4}), weights({1, -1})), {1, 2, 1, 1},
         {6, 10});
}

TEST_F(Layers, MatrixMultiply) {
  ITensor& x = matrix();
  expect(network->addMatrixMultiply(x, MatrixOperation::kNONE, x, MatrixOperation::kTRANSPOSE), {2, 2},
         {14, 32, 32, 77});
}

TEST_F(Layers, Einsum) {
  ITensor* x = &matrix();
  expect(network->addEinsum(std::array{x, x}.data(), 2, "ij,ij->i"), {2}, {14, 77});
}

TEST_F(Layers, ScaleByChannel) {
  expect(network->addScale(input(Dims4(1, 2, 1, 2)), ScaleMode::kCHANNEL, weights({1, 0}), weights({2, -1}),
                           weights({2, 1})),
         {1, 2, 1, 2}, {9, 25, -3, -4});
}

TEST_F(Layers, UnaryAndActivation) {
  auto* layer =
      network->addActivation(out(network->addUnary(matrix(), UnaryOperation::kNEG)), ActivationType::kLEAKY_RELU);
  layer->setAlpha(0.5F);
  expect(layer, {2, 3}, {-0.5, -1, -1.5, -2, -2.5, -3});
}

TEST_F(Layers, ElementWiseAndParametricRelu) {
  ITensor& centred = out(network->addElementWise(matrix(), constant(Dims2(1, 1), {3}), ElementWiseOperation::kSUB));
  expect(network->addParametricReLU(centred, constant(Dims2(1, 3), {2, 3, 4})), {2, 3}, {-4, -3, 0, 1, 2, 3});
}

TEST_F(Layers, Select) {
  ITensor &x = matrix(), &limit = constant(Dims2(1, 1), {4});
  expect(network->addSelect(out(network->addElementWise(x, limit, ElementWiseOperation::kLESS)), x, limit), {2, 3},
         {1, 2, 3, 4, 4, 4});
}

TEST_F(Layers, SoftMax) {
  auto* layer = network->addSoftMax(matrix());
  layer->setAxes(1 << 1);
  expect(layer, {2, 3}, {0.090, 0.245, 0.665, 0.090, 0.245, 0.665});
}

TEST_F(Layers, Lrn) { expect(network->addLRN(input(Dims4(1, 2, 1, 1)), 3, 3, 1, 5), {1, 2, 1, 1}, {0.1, 0.2}); }

TEST_F(Layers, Normalization) {
  expect(
      network->addNormalization(matrix(), constant(Dims2(1, 3), {1, 1, 2}), constant(Dims2(1, 3), {0, 5, 0}), 1 << 1),
      {2, 3}, {-1.2247, 5, 2.4495, -1.2247, 5, 2.4495});
}

TEST_F(Layers, Reduce) {
  expect(network->addReduce(matrix(), ReduceOperation::kAVG, 1, true), {1, 3}, {2.5, 3.5, 4.5});
}

TEST_F(Layers, TopKAndCast) {
  ITensor& indices = out(network->addTopK(matrix(), TopKOperation::kMAX, 2, 1 << 1), 1);
  EXPECT_EQ(indices.getType(), DataType::kINT32);
  expect(network->addCast(indices, DataType::kFLOAT), {2, 2}, {2, 1, 2, 1});
}

TEST_F(Layers, QuantizeAndDequantize) {
  ITensor &x = matrix(), &scale = constant(Dims{}, {2});
  expect(network->addDequantize(out(network->addQuantize(x, scale)), scale), {2, 3}, {0, 2, 4, 4, 4, 6});
}

TEST_F(Layers, Concatenation) {
  auto* layer = network->addConcatenation(std::array{&matrix(), &constant(Dims2(2, 1), {8, 9})}.data(), 2);
  layer->setAxis(1);
  expect(layer, {2, 4}, {1, 2, 3, 8, 4, 5, 6, 9});
}

TEST_F(Layers, Shuffle) {
  auto* layer = network->addShuffle(matrix());
  layer->setFirstTranspose({1, 0});
  layer->setReshapeDimensions(Dims3(0, 1, -1));
  expect(layer, {3, 1, 2}, {1, 4, 2, 5, 3, 6});
}

TEST_F(Layers, ShuffleToAComputedShape) {
  ITensor& x = matrix();
  auto* layer = network->addShuffle(x);
  layer->setInput(1, out(network->addGather(out(network->addShape(x)), integers(Dims{1, {2}}, {1, 0}), 0)));
  expect(layer, {3, 2}, counting(6));
}

TEST_F(Layers, SqueezeAndUnsqueeze) {
  ITensor& squeezed = out(network->addSqueeze(image(), integers(Dims{1, {2}}, {0, 1})));
  expect(network->addUnsqueeze(squeezed, integers(Dims{1, {1}}, {2})), {3, 3, 1}, counting(9));
}

TEST_F(Layers, SliceBackwards) {
  expect(network->addSlice(matrix(), Dims2(1, 2), Dims2(1, 2), Dims2(1, -2)), {1, 2}, {6, 4});
}

TEST_F(Layers, SliceThatClamps) {
  auto* layer = network->addSlice(matrix(), Dims2(0, -1), Dims2(1, 5), Dims2(1, 1));
  layer->setMode(SampleMode::kCLAMP);
  expect(layer, {1, 5}, {1, 1, 2, 3, 3});
}

TEST_F(Layers, Gather) {
  expect(network->addGather(matrix(), integers(Dims{1, {2}}, {2, 0}), 1), {2, 2}, {3, 1, 6, 4});
}

TEST_F(Layers, Scatter) {
  expect(network->addScatter(matrix(), integers(Dims2(1, 2), {1, 1}), constant(Dims{1, {1}}, {0}), ScatterMode::kND),
         {2, 3}, {1, 2, 3, 4, 0, 6});
}

TEST_F(Layers, OneHot) {
  expect(network->addOneHot(integers(Dims{1, {2}}, {2, 0}), input(Dims{1, {2}}), integers(Dims{}, {3}), 1), {2, 3},
         {1, 1, 2, 2, 1, 1});
}

TEST_F(Layers, ResizeToTheNearest) {
  auto* layer = network->addResize(input(Dims4(1, 1, 1, 2)));
  layer->setScales(std::array<float, 4>{1, 1, 1, 2}.data(), 4);
  expect(layer, {1, 1, 1, 4}, {1, 1, 2, 2});
}

TEST_F(Layers, ResizeLinearly) {
  auto* layer = network->addResize(input(Dims4(1, 1, 1, 2)));
  layer->setOutputDimensions(Dims4(1, 1, 1, 3));
  layer->setResizeMode(ResizeMode::kLINEAR);
  layer->setAlignCorners(true);
  expect(layer, {1, 1, 1, 3}, {1, 1.5, 2});
}

TEST_F(Layers, GridSample) {
  auto* layer = network->addGridSample(image(), constant(Dims4(1, 1, 2, 2), {0.5, 0, -1, 1}));
  layer->setInterpolationMode(InterpolationMode::kLINEAR);
  layer->setAlignCorners(true);
  expect(layer, {1, 1, 1, 2}, {5.5, 7});
}

TEST_F(Layers, PoolingRoundedUpKeepsAWindowThatIsAllPadding) {
  auto* layer = network->addPoolingNd(input(Dims4(1, 1, 1, -1)), PoolingType::kMAX, DimsHW(1, 2));
  layer->setStrideNd(DimsHW(1, 2));
  layer->setPaddingNd(DimsHW(0, 1));
  layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_UP);
  const unique_ptr<IExecutionContext> context(build(&out(layer))->createExecutionContext());
  context->setInputShape("x", Dims4(1, 1, 1, 5));
  EXPECT_THAT(run(*context, counting(5)), ElementsAre(1, 3, 5, -INFINITY));
  context->setInputShape("x", Dims4(1, 1, 1, 4));
  EXPECT_THAT(run(*context, counting(4)), ElementsAre(1, 3, 4));

  network->getInput(0)->setDimensions(Dims4(1, 1, 1, 5));
  layer->setPoolingType(PoolingType::kAVERAGE);
  expect(layer, {1, 1, 1, 4}, {1, 2.5, 4.5, 0});
}

TEST_F(Layers, ConvolutionRoundedUp) {
  auto* layer = network->addConvolutionNd(input(Dims4(1, 1, 1, 5)), 1, DimsHW(1, 2), weights({1, 10}), {});
  layer->setStrideNd(DimsHW(1, 2));
  layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_UP);
  expect(layer, {1, 1, 1, 3}, {21, 43, 5});
}

TEST_F(Layers, SameDeconvolutionDoesNotGrowToFillAStride) {
  auto* layer = network->addDeconvolutionNd(input(Dims4(1, 1, 1, 3)), 1, DimsHW(1, 1), weights({1}), {});
  layer->setStrideNd(DimsHW(1, 2));
  layer->setPaddingMode(PaddingMode::kSAME_UPPER);
  expect(layer, {1, 1, 1, 5}, {1, 0, 2, 0, 3});
  layer->setKernelSizeNd(DimsHW(1, 3));
  layer->setKernelWeights(weights({1, 10, 100}));
  expect(layer, {1, 1, 1, 6}, {1, 10, 102, 20, 203, 30});
  layer->setPaddingMode(PaddingMode::kSAME_LOWER);
  expect(layer, {1, 1, 1, 6}, {10, 102, 20, 203, 30, 300});
}

TEST_F(Layers, ResizeByScalesSamplesByTheRatioOfLengths) {
  auto* layer = network->addResize(input(Dims2(-1, 3)));
  EXPECT_EQ(layer->getScales(0, nullptr), -1);
  layer->setScales(std::array<float, 2>{1.5, 1.5}.data(), 2);
  layer->setResizeMode(ResizeMode::kLINEAR);
  const unique_ptr<IExecutionContext> context(build(&out(layer))->createExecutionContext());
  context->setInputShape("x", Dims2(1, 3));
  EXPECT_THAT(run(*context, counting(3)), is_near({1, 1.75, 2.5, 3}));
}

TEST_F(Layers, ASetterTakesThePlaceOfAnEarlierInput) {
  auto* slice = network->addSlice(image(), Dims4(), Dims4(), Dims4());
  slice->setInput(1, integers(Dims{1, {4}}, {0, 0, 0, 0}));
  slice->setInput(2, integers(Dims{1, {4}}, {1, 1, 1, 1}));
  slice->setInput(3, integers(Dims{1, {4}}, {1, 1, 1, 1}));
  EXPECT_EQ(slice->getStart().nbDims, -1);
  slice->setStart(Dims4(0, 0, 1, 0));
  slice->setSize(Dims4(1, 1, 2, 2));
  slice->setStride(Dims4(1, 1, 1, 2));
  auto* shuffle = network->addShuffle(out(slice));
  shuffle->setInput(1, integers(Dims{1, {2}}, {2, 2}));
  shuffle->setReshapeDimensions(Dims2(1, 4));
  auto* top = network->addTopK(out(shuffle), TopKOperation::kMAX, 1, 1 << 1);
  top->setInput(1, integers(Dims{}, {2}));
  EXPECT_EQ(top->getK(), -1);
  top->setK(3);
  expect(top, {1, 3}, {9, 7, 6});
}

TEST_F(Layers, AStrictSliceFailsOutOfBounds) {
  auto* layer = network->addSlice(input(Dims{1, {-1}}), Dims{1, {1}}, Dims{1, {3}}, Dims{1, {1}});
  EXPECT_THAT(extents(out(layer).getDimensions()), ElementsAre(3));
  const unique_ptr<IExecutionContext> context(build(&out(layer))->createExecutionContext());
  context->setInputShape("x", Dims{1, {5}});
  EXPECT_THAT(run(*context, counting(5)), ElementsAre(2, 3, 4));
  context->setInputShape("x", Dims{1, {3}});
  EXPECT_THAT(run(*context, counting(3)), testing::IsEmpty());
  EXPECT_NE(logger.take(), "");

  network->getInput(0)->setDimensions(Dims{1, {5}});
  layer->setInput(1, integers(Dims{1, {1}}, {-4}));
  layer->setName("window");
  EXPECT_EQ(build(), nullptr);
  EXPECT_THAT(logger.take(), HasSubstr("window"));
}

TEST_F(Layers, ASliceMayTakeItsStartAndSizeFromData) {
  ITensor& bounds = out(network->addCast(input(Dims{1, {2}}), DataType::kINT32));
  const auto part = [&](int i) -> ITensor& { return out(network->addGather(bounds, integers(Dims{1, {1}}, {i}), 0)); };
  auto* layer = network->addSlice(constant(Dims{1, {4}}, counting(4)), {}, {}, Dims{1, {1}});
  layer->setInput(1, part(0));
  layer->setInput(2, part(1));
  const auto engine = build(&out(network->addReduce(out(layer), ReduceOperation::kSUM, 1, true)));
  EXPECT_THAT(run(engine, {1, 2}), ElementsAre(5));
  EXPECT_THAT(run(engine, {3, 2}), testing::IsEmpty());
  EXPECT_NE(logger.take(), "");
}

TEST_F(Layers, EveryGatherGivesZeroOutOfRange) {
  ITensor& indices = out(network->addCast(input(Dims2(2, 2)), DataType::kINT32));
  auto* layer = network->addGather(constant(Dims2(2, 2), counting(4)), indices, 0);
  EXPECT_THAT(run(build(&out(layer)), {1, 2, -2, -3}), ElementsAre(3, 4, 0, 0, 1, 2, 0, 0));
  layer->setNbElementWiseDims(1);
  layer->setGatherAxis(1);
  EXPECT_THAT(run(build(), {1, 2, -2, -3}), ElementsAre(2, 0, 3, 0));
  layer->setNbElementWiseDims(0);
  layer->setMode(GatherMode::kELEMENT);
  EXPECT_THAT(run(build(), {9, 0, 1, -9}), ElementsAre(0, 1, 4, 0));
  layer->setMode(GatherMode::kND);
  EXPECT_THAT(run(build(), {1, 0, 1, 2}), ElementsAre(3, 0));
}

TEST_F(Layers, AParsedGatherStillFailsOutOfRange) {
  ASSERT_TRUE(parse("(float[1] x) => (float[1] y) <float[2] w = {1, 2}> { i = Cast<to = 7>(x) y = Gather(w, i) }"));
  const unique_ptr<IExecutionContext> context(build()->createExecutionContext());
  run(*context, {2});
  run(*context, {0});
  EXPECT_THAT(logger.take(), HasSubstr("out of range"));
}

TEST_F(Layers, QuantizeByBlocksWithAZeroPoint) {
  ITensor &x = input(Dims2(2, 2)), &scales = constant(Dims2(1, 2), {1, 4});
  auto* codes = network->addQuantize(x, scales);
  auto* layer = network->addDequantize(out(codes), scales);
  expect(layer, {2, 2}, {1, 0, 3, 4});
  codes->setInput(2, constant(Dims2(1, 2), {1, 1}));
  expect(layer, {2, 2}, {2, 4, 4, 8});
}

TEST_F(Layers, NormalizationOfHalvesKeepsASmallEpsilon) {
  ITensor& zeros = out(network->addElementWise(matrix(), constant(Dims2(1, 1), {0}), ElementWiseOperation::kPROD));
  auto* layer = network->addNormalization(out(network->addCast(zeros, DataType::kHALF)), constant(Dims2(1, 1), {1}),
                                          constant(Dims2(1, 1), {2}), 1 << 1);
  layer->setEpsilon(1e-12F);
  expect(network->addCast(out(layer), DataType::kFLOAT), {2, 3}, Floats(6, 2));
}

TEST_F(Layers, AnInputOfIntegersMayBecomeOneOfFloats) {
  ITensor& x = *network->addInput("x", DataType::kINT32, Dims{1, {1}});
  x.setType(DataType::kFLOAT);
  EXPECT_THAT(run(build(&out(network->addUnary(x, UnaryOperation::kNEG))), {0.5}), ElementsAre(-0.5));
}

TEST_F(Layers, WhatWouldBeIgnoredIsRefused) {
  const auto refusal = [&](ILayer* layer) {
    EXPECT_EQ(build(&out(layer)), nullptr);
    network.reset(builder->createNetworkV2(1));
    return logger.take();
  };
  auto* softmax = network->addSoftMax(matrix());
  softmax->setAxes(0b11);
  EXPECT_THAT(refusal(softmax), HasSubstr("one axis"));
  ILayer* relu = network->addActivation(matrix(), ActivationType::kRELU);
  relu->setInput(1, *network->getInput(0));
  EXPECT_THAT(refusal(relu), HasSubstr("as input 1"));
  EXPECT_THAT(refusal(network->addElementWise(integers(Dims2(1, 1), {2}), matrix(), ElementWiseOperation::kPROD)),
              HasSubstr("Add a cast"));
}

TEST_F(Layers, MayFollowAParsedModel) {
  ASSERT_TRUE(parse("(float[2, 3] x) => (float[2, 3] negated) { negated = Neg(x) }"));
  ITensor& negated = *network->getOutput(0);
  network->unmarkOutput(negated);
  expect(network->addReduce(negated, ReduceOperation::kSUM, 1 << 1, false), {2}, {-6, -15});
}

TEST_F(Layers, TooFewWeightsNameTheLayer) {
  auto* layer = network->addConvolutionNd(image(), 2, DimsHW(2, 2), weights({1, 2, 3}), {});
  layer->setName("stem");
  EXPECT_EQ(build(&out(layer)), nullptr);
  EXPECT_THAT(logger.take(), testing::AllOf(HasSubstr("stem"), HasSubstr("3"), HasSubstr("8")));
}

TEST_F(Layers, AnImplicitBatchIsGivenWhenRunning) {
  builder->setMaxBatchSize(4);
  network.reset(builder->createNetworkV2(0));
  auto* layer = network->addFullyConnected(input(Dims3(2, 1, 1)), 1, weights({1, 10}), {});
  const auto engine = build(&out(layer));
  ASSERT_NE(engine, nullptr);
  EXPECT_THAT(extents(engine->getBindingDimensions(1)), ElementsAre(1, 1, 1));
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  const auto x = upload(counting(6)), y = allocate(3);
  EXPECT_TRUE(context->execute(3, std::array{x.get(), y.get()}.data()));
  EXPECT_THAT(download(y.get(), 3), ElementsAre(21, 43, 65));
  EXPECT_FALSE(context->execute(5, std::array{x.get(), y.get()}.data()));
  EXPECT_THAT(logger.take(), HasSubstr("4"));
}

}  // namespace
}  // namespace nvinfer1::test
