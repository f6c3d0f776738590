// ingot-nvinfer-overhead ENGINE...: times engines of fixed shapes through nvinfer1 and through Ingot's own API.
#include <NvInfer.h>
#include <ingot/ingot.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>

namespace {

struct Logger final : nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) std::fprintf(stderr, "%s\n", message);
  }
};

/// Of one run, among back-to-back ones.
template <class Enqueue>
double microseconds(const ingot::Stream& stream, Enqueue enqueue) {
  constexpr int kRuns = 20;
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < kRuns; ++run) enqueue();
  stream.synchronize();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kRuns;
}

double median(std::vector<double> values) { return std::ranges::sort(values), values[values.size() / 2]; }

void compare(const char* file) {
  const ingot::Engine engine = ingot::Engine::load(file);
  const std::vector<std::byte> plan = engine.serialize();
  Logger logger;
  const std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(logger));
  const std::unique_ptr<nvinfer1::ICudaEngine> wrapped(runtime->deserializeCudaEngine(plan.data(), plan.size()));
  const std::unique_ptr<nvinfer1::IExecutionContext> theirs(wrapped->createExecutionContext());
  ingot::Context ours = engine.context();
  for (const auto tensors : {engine.inputs(), engine.outputs()}) {
    for (const auto& [name, dtype, shape] : tensors) {
      const ingot::Tensor zeros(dtype, shape);
      std::memset(zeros.data(), 0, zeros.bytes());
      const ingot::Tensor tensor = zeros.to(engine.device());
      ours.bind(name, tensor);
      theirs->setTensorAddress(name.c_str(), tensor.data());
    }
  }

  const ingot::Stream stream(engine.device());
  std::vector<double> own, layered;
  for (int round = 0; round < 21; ++round) {  // In turn, so that both meet the same clocks.
    own.push_back(microseconds(stream, [&] { ours.enqueue(stream); }));
    layered.push_back(microseconds(stream, [&] {
      if (!theirs->enqueueV3(static_cast<cudaStream_t>(stream.handle()))) std::exit(1);
    }));
  }
  std::printf("%s: Ingot %.1f us, nvinfer1 %.1f us, %+.2f%%\n", file, median(own), median(layered),
              100 * (median(layered) / median(own) - 1));
}

}  // namespace

int main(int argc, char** argv) { std::for_each(argv + 1, argv + argc, compare); }
