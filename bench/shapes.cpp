// Runs an engine as a service would, and prints the mean milliseconds of a run as JSON.
//
//     ingot-shapes ENGINE DxD... ...    every input takes each of these shapes in turn
#include <ingot/ingot.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <sstream>

namespace {

using namespace ingot;

Tensors ones_for(const Engine& engine, const char* text) {
  Extents shape;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, 'x');) shape.push_back(std::stol(part));
  const Tensor ones(DType::f32, shape);
  std::ranges::fill(ones.values<float>(), 1);
  Tensors feed;
  for (const auto& input : engine.inputs()) feed[input.name] = ones.to(input.dtype).to(engine.device());
  return feed;
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) throw std::invalid_argument("Usage: ingot-shapes ENGINE DxD... ...");
  const Engine engine = Engine::load(words[1]);
  Context context = engine.context();
  const Stream stream(engine.device());
  std::vector<Tensors> feeds;
  for (const char* text : std::span(words + 2, count - 2)) feeds.push_back(ones_for(engine, text));

  const auto run = [&](const Tensors& feed) {
    const auto start = std::chrono::steady_clock::now();
    for (const auto& [name, tensor] : feed) context.bind(name, tensor);
    context.enqueue(stream);
    context.wait();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  const auto mean_after = [&](int earlier_runs) {
    double sum = 0;
    for (const Tensors& feed : feeds) {
      for (int i = 0; i < earlier_runs; ++i) run(feed);
      sum += run(feed);
    }
    return sum / static_cast<double>(feeds.size());
  };
  run(feeds.back());
  const double fresh = mean_after(0), seen = mean_after(0), repeated = mean_after(2);
  std::printf("{\"new\": %.3f, \"seen\": %.3f, \"repeated\": %.3f}\n", fresh, seen, repeated);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
