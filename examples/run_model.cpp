// Builds an engine, saves it, loads it again and runs it once:
//
//   run_model model.onnx model.engine first_input.npy second_input.npy ...

#include <ingot/ingot.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "Usage: run_model MODEL.onnx OUTPUT.engine INPUT.npy...\n";
    return 1;
  }

  // Building takes seconds, so a real program does it once and ships the engine file.
  ingot::Engine::build(argv[1]).save(argv[2]);
  const ingot::Engine engine = ingot::Engine::load(argv[2]);

  ingot::Tensors inputs;
  for (int next = 3; const ingot::TensorInfo& input : engine.inputs()) {
    if (next < argc) inputs[input.name] = ingot::Tensor::load(argv[next++]);
  }

  for (const auto& [name, output] : engine.context().run(inputs)) {
    const ingot::Tensor floats = output.to(ingot::DType::f32);
    const std::span<const float> values = floats.values<float>();
    std::cout << name << ':';
    for (const float value : values.first(std::min<std::size_t>(values.size(), 8))) std::cout << ' ' << value;
    std::cout << (values.size() > 8 ? " ...\n" : "\n");
  }
} catch (const ingot::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
