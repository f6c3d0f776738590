#include "gather.h"

#include <string>

namespace ingot_tools::harness {
namespace {

/// A tensor as rows of integers, which an engine moves unchanged, and as wide ones if they fit.
ingot::Tensor as_words(const ingot::Tensor& tensor) {
  const std::int64_t count = tensor.shape()[0], row_bytes = tensor.bytes() / count;
  const ingot::DType word = row_bytes % 4 == 0 ? ingot::DType::i32 : ingot::DType::u8;
  return ingot::Tensor::borrow(tensor.data(), word, {count, row_bytes / static_cast<std::int64_t>(size_of(word))},
                               tensor.device());
}

// Enough of protobuf's encoding for a model of one node. The numbers of the fields are those of onnx.proto.
std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string field(int number, std::uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string value_info(const std::string& name, ingot::DType dtype, const ingot::Extents& shape) {
  std::string dimensions;
  for (const std::int64_t extent : shape) dimensions += field(1, extent < 0 ? field(2, "count") : field(1, extent));
  const std::string tensor_type = field(1, static_cast<std::uint64_t>(dtype)) + field(2, dimensions);
  return field(1, name) + field(2, field(1, tensor_type));
}

/// batch = Gather(table, indices)
std::string gather_model(const ingot::Tensor& table) {
  const std::string node = field(1, "table") + field(1, "indices") + field(2, "batch") + field(4, "Gather");
  const std::string graph = field(1, node) + field(2, "gather") +
                            field(11, value_info("table", table.dtype(), table.shape())) +
                            field(11, value_info("indices", ingot::DType::i32, {-1})) +
                            field(12, value_info("batch", table.dtype(), {-1, table.shape()[1]}));
  constexpr int kIrVersion = 8, kOpset = 13;
  return field(1, kIrVersion) + field(7, graph) + field(8, field(2, kOpset));
}

ingot::Engine gather_engine(const ingot::Tensor& table, std::int64_t most) {
  const std::string model = gather_model(table);
  const ingot::Profile profile{{"indices", {.min = {1}, .opt = {most}, .max = {most}}}};
  return ingot::Engine::build(ingot::Onnx(std::as_bytes(std::span(model))),
                              {.device = table.device(), .profiles = {profile}, .effort = 0});
}

}  // namespace

Gather::Gather(const ingot::Tensor& table, std::int64_t most)
    : context_(gather_engine(as_words(table), most).context()) {
  context_.bind("table", as_words(table));
}

void Gather::enqueue(const ingot::Tensor& indices, const ingot::Tensor& batch, const ingot::Stream& stream) {
  context_.bind("indices", indices);
  context_.bind("batch", as_words(batch));
  context_.enqueue(stream);
}

}  // namespace ingot_tools::harness
