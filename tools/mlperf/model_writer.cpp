#include "model_writer.h"

namespace ingot_tools::harness {
namespace {

// Enough of protobuf's encoding. The numbers of the fields are those of onnx.proto.
std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string field(int number, std::uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}
template <class T>
std::string field(int number, const std::vector<T>& items) {
  std::string bytes;
  for (const T& item : items) bytes += field(number, item);
  return bytes;
}

std::string attribute_value(std::int64_t value) { return field(3, value) + field(20, 2); }
std::string attribute_value(const ingot::Extents& values) { return field(8, values) + field(20, 7); }

std::string node_field(const std::string& op_type, const std::vector<std::string>& inputs, const std::string& output,
                       const ModelWriter::Attributes& attributes) {
  std::string node = field(1, inputs) + field(2, output) + field(4, op_type);
  for (const auto& [name, value] : attributes)
    node += field(5, field(1, name) + std::visit([](const auto& each) { return attribute_value(each); }, value));
  return field(1, node);
}

}  // namespace

std::string ModelWriter::input(const std::string& name, ingot::DType dtype, const ingot::Extents& shape) {
  std::string dimensions;
  for (const std::int64_t extent : shape) dimensions += field(1, extent < 0 ? field(2, new_name()) : field(1, extent));
  const std::string tensor_type = field(1, static_cast<std::uint64_t>(dtype)) + field(2, dimensions);
  graph_ += field(11, field(1, name) + field(2, field(1, tensor_type)));
  return name;
}

std::string ModelWriter::constant(const ingot::Tensor& tensor) {
  std::string name = new_name();
  graph_ += field(5, field(1, tensor.shape()) + field(2, static_cast<std::uint64_t>(tensor.dtype())) + field(8, name) +
                         field(9, std::string(static_cast<const char*>(tensor.data()), tensor.bytes())));
  return name;
}

std::string ModelWriter::integers(ingot::Extents values) {
  return constant(ingot::Tensor::borrow(values.data(), ingot::DType::i64, {std::ssize(values)}));
}

std::string ModelWriter::node(const std::string& op_type, const std::vector<std::string>& inputs,
                              const Attributes& attributes) {
  std::string name = new_name();
  graph_ += node_field(op_type, inputs, name, attributes);
  return name;
}

ingot::Engine ModelWriter::build(const std::string& value, ingot::Device device,
                                 std::vector<ingot::Profile> profiles) const {
  constexpr int kIrVersion = 8, kOpset = 13;
  const std::string graph =
      graph_ + node_field("Identity", {value}, "result", {}) + field(2, "harness") + field(12, field(1, "result"));
  const std::string model = field(1, kIrVersion) + field(7, graph) + field(8, field(2, kOpset));
  return ingot::Engine::build(ingot::Onnx(std::as_bytes(std::span(model))),
                              {.device = device, .profiles = std::move(profiles), .effort = 0});
}

}  // namespace ingot_tools::harness
