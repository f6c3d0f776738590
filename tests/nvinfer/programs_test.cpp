// Programs as TensorRT's users wrote them, each of which crashed or failed there.
// INGOT_TEST_ENGINE names an engine with fixed shapes and FP32 inputs and outputs to use in place of the small one.
#include <fstream>
#include <sstream>
#include <thread>

#include "workbench.h"

namespace nvinfer1::test {
namespace {

class Programs : public Workbench {
 protected:
  void SetUp() override {
    const char* file = std::getenv("INGOT_TEST_ENGINE");
    const std::string model = onnx_bytes(R"((float[1, 1, 8, 8] x) => (float[1, 2, 7, 7] y, float[1, 2, 7, 7] z)
        <float[2, 1, 2, 2] w = {1, -2, 3, 4, 5, 6, -7, 8}> { z = Conv(x, w) y = LeakyRelu(z) })");
    const ingot::Engine engine = file != nullptr ? ingot::Engine::load(file)
                                                 : ingot::Engine::build(ingot::Onnx(std::as_bytes(std::span(model))));
    const std::vector<std::byte> bytes = engine.serialize();
    plan_.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());

    const auto& [name, dtype, shape] = engine.inputs()[0];
    const ingot::Tensor x(dtype, shape);
    for (float& value : x.values<float>()) image_.push_back(value = static_cast<float>(image_.size() % 13) / 13);
    const ingot::Tensor y = engine.context().run({{name, x}}).at(engine.outputs()[0].name);
    expected_.assign(y.values<float>().begin(), y.values<float>().end());
  }

  std::string plan_;
  Floats image_, expected_;
};

/// The memory of all an engine's bindings, whose first is its one input.
struct Buffers {
  Buffers(const ICudaEngine& engine, const Floats& image, cudaStream_t stream) {
    for (int i = 0; i < engine.getNbBindings(); ++i) {
      owners.push_back(i == 0 ? upload(image, stream) : allocate(volume(engine.getBindingDimensions(i))));
      pointers.push_back(owners.back().get());
    }
  }

  std::vector<std::shared_ptr<void>> owners;
  std::vector<void*> pointers;
};

class Detector {
 public:
  Detector(std::istream& file, const std::array<int, 5>& order) : order_(order) {
    std::stringstream contents;
    contents << file.rdbuf();
    runtime_ = createInferRuntime(*logger_);
    engine_ = runtime_->deserializeCudaEngine(contents.str().data(), contents.str().size());
    context_ = engine_->createExecutionContext();
  }

  ~Detector() {
    for (const int member : order_) {
      if (member == 0) delete runtime_;
      if (member == 1) delete engine_;
      if (member == 2) context_->destroy();
      if (member == 3) stream_.reset();
      if (member == 4) delete logger_;
    }
  }

  /// Leaves its work in flight.
  Buffers start(const Floats& image) {
    Buffers buffers(*engine_, image, stream_.get());
    for (int i = 0; i < engine_->getNbIOTensors(); ++i) {
      context_->setTensorAddress(engine_->getIOTensorName(i), buffers.pointers[i]);
    }
    EXPECT_TRUE(context_->enqueueV3(stream_.get())) << logger_->errors;
    return buffers;
  }

 private:
  std::array<int, 5> order_;
  Logger* logger_ = new Logger;
  IRuntime* runtime_;
  ICudaEngine* engine_;
  IExecutionContext* context_;
  std::shared_ptr<CUstream_st> stream_ = make_stream();
};

TEST_F(Programs, AClassDeletesItsMembersInAnyOrder) {
  std::array order{0, 1, 2, 3, 4};
  do {
    std::istringstream file(plan_);
    const Buffers buffers = Detector(file, order).start(image_);
    ASSERT_EQ(download(buffers.pointers[1], expected_.size()), expected_);
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Programs, APlanIsReadFromAnOffsetInTheirOwnFile) {
  auto file = std::make_unique<std::string>("LABELS:" + plan_ + "and more");
  IRuntime* runtime = createInferRuntime(logger);
  ICudaEngine* engine = runtime->deserializeCudaEngine(file->data() + 7, plan_.size(), nullptr);
  file.reset();
  runtime->destroy();
  ASSERT_NE(engine, nullptr);
  IExecutionContext* context = engine->createExecutionContext();
  const Buffers buffers(*engine, image_, nullptr);
  EXPECT_TRUE(context->executeV2(buffers.pointers.data()));
  EXPECT_EQ(download(buffers.pointers[1], expected_.size()), expected_);
  engine->destroy();
  context->destroy();
}

TEST_F(Programs, EachFrameIsEnqueuedFromANewThreadWithNoSynchronisation) {
  const unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  const unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan_.data(), plan_.size()));
  const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  const auto stream = make_stream();
  for (int frame = 0; frame < 4; ++frame) {
    const Buffers buffers(*engine, image_, stream.get());
    std::jthread([&] { EXPECT_TRUE(context->enqueueV2(buffers.pointers.data(), stream.get(), nullptr)); }).join();
    EXPECT_EQ(download(buffers.pointers[1], expected_.size(), stream.get()), expected_);
  }
}

}  // namespace
}  // namespace nvinfer1::test
