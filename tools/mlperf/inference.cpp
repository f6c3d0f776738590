#include "inference.h"

namespace ingot_tools::harness {

ingot::Context& Inference::enqueue(const BatchSize& batch, std::span<const ingot::Tensor> inputs,
                                   const ingot::Tensor& output, const ingot::Stream& copies) {
  const std::scoped_lock lock(mutex_);
  const ingot::Engine& engine = engines_[batch.engine];
  const std::pair key(batch.engine, batch.profile);
  if (!contexts_.contains(key)) contexts_.emplace(key, engine.context({.profile = batch.profile}));
  ingot::Context& context = contexts_.at(key);
  for (std::size_t i = 0; i < inputs.size(); ++i) context.bind(engine.inputs()[i].name, inputs[i]);
  context.bind(engine.outputs()[0].name, output);

  const bool is_apart = copies.handle() != stream_.handle();
  if (is_apart) stream_.wait(copies.record());
  context.enqueue(stream_);
  if (is_apart) copies.wait(stream_.record());
  return context;
}

}  // namespace ingot_tools::harness
