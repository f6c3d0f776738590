#include "inputs.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "common/console.h"
#include "elements.h"
#include "files.h"

namespace ingot_tools::exec {
namespace {

/// Floats convert to other floats, and integers to other integers that hold them.
ingot::Tensor convert(const ingot::Tensor& tensor, const ingot::TensorInfo& input, const std::string& file) {
  if (tensor.dtype() == input.dtype) return tensor;
  const std::string mismatch = fmt::format("{} holds {} values, but input \"{}\" takes {}", file,
                                           ingot::name_of(tensor.dtype()), input.name, ingot::name_of(input.dtype));
  if (is_integer(tensor.dtype()) != is_integer(input.dtype)) fail("{}", mismatch);
  ingot::Tensor converted = tensor.to(input.dtype);
  if (is_integer(input.dtype) && exact_values(converted) != exact_values(tensor)) {
    fail("{}, and some do not fit", mismatch);
  }
  info("{}: converted", mismatch);
  return converted;
}

/// Floats in [-1, 1] and bytes over their whole range. Wider integers are usually indices or masks, so they are 0 or 1.
ingot::Tensor random_tensor(ingot::DType dtype, const ingot::Extents& shape, std::minstd_rand& generator) {
  const ingot::Tensor tensor(ingot::DType::f32, shape);
  const auto fill = [&](auto distribution) {
    std::ranges::generate(tensor.values<float>(), [&] { return static_cast<float>(distribution(generator)); });
    return tensor.to(dtype);
  };
  if (dtype == ingot::DType::u8) return fill(std::uniform_int_distribution(0, 255));
  if (dtype == ingot::DType::i8) return fill(std::uniform_int_distribution(-128, 127));
  if (is_integer(dtype)) return fill(std::uniform_int_distribution(0, 1));
  return fill(std::uniform_real_distribution(-1.0F, 1.0F));
}

}  // namespace

Inputs::Inputs(const Options& options, const RefPair& pair, std::span<const ingot::TensorInfo> declared)
    : declared_(declared.begin(), declared.end()),
      files_(resolve(pair.inputs, declared)),
      shapes_(resolve_shapes(options.shapes, declared)) {
  for (const ingot::TensorInfo& input : declared) {
    const auto found = files_.find(input.name);
    if (found == files_.end() || !is_tensor_file(found->second)) continue;
    const std::string& file = found->second;
    const ingot::Tensor tensor = ingot::Tensor::load(file);
    check_shape(input, tensor.shape(), file);
    const ingot::Extents& shape = shapes_.try_emplace(input.name, tensor.shape()).first->second;
    if (shape != tensor.shape()) {
      fail("{} gives input \"{}\" the shape {}, but --shapes gives it {}", file, input.name, shape_text(tensor.shape()),
           shape_text(shape));
    }
    tensors_[input.name] = convert(tensor, input, file);
  }
}

ingot::Extents Inputs::shape_for(const ingot::TensorInfo& input, const ingot::Profile& profile) const {
  const auto given = shapes_.find(input.name);
  if (const auto found = profile.find(input.name); found != profile.end()) {
    const ingot::ShapeRange& range = found->second;
    if (given == shapes_.end()) return range.opt;
    if (!std::ranges::equal(range.min, given->second, std::less_equal{}) ||
        !std::ranges::equal(given->second, range.max, std::less_equal{})) {
      fail(
          "Input \"{}\" has the shape {}, outside the profile's range of {} to {}; widen --minShapes or --maxShapes "
          "when building",
          input.name, shape_text(given->second), shape_text(range.min), shape_text(range.max));
    }
  }
  if (given != shapes_.end()) return given->second;

  ingot::Extents shape = input.shape;
  std::ranges::replace(shape, -1, 1);
  if (shape != input.shape) {
    warn(
        "Input \"{0}\" is {1} and was given no shape. Automatically overriding shape to: {2}; choose with "
        "--shapes={0}:{2}",
        input.name, shape_text(input.shape), shape_text(shape));
  }
  return shape;
}

void Inputs::complete(const ingot::Profile& profile) {
  std::minstd_rand generator;  // Unseeded, so that every run gets the same values.
  for (const ingot::TensorInfo& input : declared_) {
    const ingot::Extents shape = shape_for(input, profile);
    const auto file = files_.find(input.name);
    if (file == files_.end()) {
      tensors_[input.name] = random_tensor(input.dtype, shape, generator);
    } else if (!is_tensor_file(file->second)) {
      tensors_[input.name] = read_raw_tensor(file->second, input.name, input.dtype, shape);
    }
    info("Input \"{}\": {}, {}, {}", input.name, ingot::name_of(input.dtype), shape_text(shape),
         file == files_.end() ? "random values" : "from " + file->second);
  }
}

bool Inputs::zero_generated_integers() {
  bool any = false;
  for (const auto& [name, tensor] : tensors_) {
    if (files_.contains(name) || !is_integer(tensor.dtype()) || tensor.count() == 0) continue;
    std::memset(tensor.data(), 0, tensor.bytes());
    any = true;
  }
  return any;
}

}  // namespace ingot_tools::exec
