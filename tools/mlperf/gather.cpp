#include "gather.h"

#include "model_writer.h"

namespace ingot_tools::harness {
namespace {

/// A tensor as rows of integers, which an engine moves unchanged, and as wide ones if they fit.
ingot::Tensor as_words(const ingot::Tensor& tensor) {
  const std::int64_t count = tensor.shape()[0], row_bytes = tensor.bytes() / count;
  const ingot::DType word = row_bytes % 4 == 0 ? ingot::DType::i32 : ingot::DType::u8;
  return ingot::Tensor::borrow(tensor.data(), word, {count, row_bytes / static_cast<std::int64_t>(size_of(word))},
                               tensor.device());
}

ingot::Engine gather_engine(const ingot::Tensor& table, std::int64_t most) {
  ModelWriter model;
  const std::string batch = model.node(
      "Gather", {model.input("table", table.dtype(), table.shape()), model.input("indices", ingot::DType::i32, {-1})});
  return model.build(batch, table.device(), {{{"indices", {.min = {1}, .opt = {most}, .max = {most}}}}});
}

}  // namespace

Gather::Gather(const ingot::Tensor& table, std::int64_t most)
    : context_(gather_engine(as_words(table), most).context()) {
  context_.bind("table", as_words(table));
}

void Gather::enqueue(const ingot::Tensor& indices, const ingot::Tensor& batch, const ingot::Stream& stream) {
  context_.bind("indices", indices);
  context_.bind("result", as_words(batch));
  context_.enqueue(stream);
}

}  // namespace ingot_tools::harness
