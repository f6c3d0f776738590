#include "calibrate/probe.h"

namespace ingot {

Probe::Probe(std::shared_ptr<const Engine::State> engine)
    : engine_(std::move(engine)),
      stream_(engine_->device),
      pinned_(engine_->outputs.size()),
      runner_(*engine_->programs[0], engine_->device, 0) {}

Probe::Probe(const Graph& portable, const BuildOptions& options)
    : Probe(
          compile_state({.graph = portable},
                        {.device = options.device, .tf32 = options.tf32, .effort = 0, .progress = options.progress})) {}

std::vector<Tensor> Probe::run(const std::vector<Tensor>& inputs) {
  const Device device = engine_->device;
  Tensors named;
  for (const TensorInfo& input : engine_->inputs) named.emplace(input.name, inputs[named.size()].to(device));
  runner_.enqueue(stream_.handle(), checked_inputs(*engine_, 0, named), std::vector<Tensor>(pinned_.size()));
  runner_.wait();

  std::vector<Tensor> outputs;
  for (Tensor& pinned : pinned_) {
    Tensor& output = outputs.emplace_back(runner_.output(outputs.size()));
    if (device == Device::cpu()) continue;
    if (pinned.bytes() < output.bytes()) pinned = Tensor::pinned(output.dtype(), output.shape(), device);
    const Tensor copy = Tensor::borrow(pinned.data(), output.dtype(), output.shape());
    copy.copy_from(output, stream_);
    output = copy;
  }
  stream_.synchronize();
  return outputs;
}

}  // namespace ingot
