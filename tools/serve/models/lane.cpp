#include "serve/models/lane.h"

#include <algorithm>
#include <bit>

namespace ingot_tools::serve {
namespace {

using ingot::Tensor;

Tensor view_of(const Tensor& memory, std::size_t offset, ingot::DType dtype, ingot::Extents shape) {
  return Tensor::borrow(static_cast<char*>(memory.data()) + offset, dtype, std::move(shape), memory.device(),
                        std::make_shared<Tensor>(memory));
}

Tensor rows_of(const Tensor& whole, std::int64_t first, std::int64_t count) {
  ingot::Extents shape = whole.shape();
  const std::size_t row_bytes = whole.bytes() / std::exchange(shape[0], count);
  return view_of(whole, first * row_bytes, whole.dtype(), std::move(shape));
}

}  // namespace

bool profile_takes(const ingot::Profile& profile, const std::string& name, const ingot::Extents& shape,
                   std::size_t first_axis) {
  const auto found = profile.find(name);
  if (found == profile.end()) return true;
  const ingot::ShapeRange& range = found->second;
  for (std::size_t axis = first_axis; axis < std::min(shape.size(), range.max.size()); ++axis) {
    if (shape[axis] < range.min[axis] || shape[axis] > range.max[axis]) return false;
  }
  return true;
}

Lane::Lane(ingot::Engine engine, const Signature& signature, int threads, Buffers& buffers)
    : engine_(std::move(engine)),
      signature_(signature),
      buffers_(buffers),
      stream_(engine_.device()),
      memory_(signature.inputs.size()) {
  const auto is_awaited = [this] { return !std::ranges::all_of(running_, &Job::is_abandoned); };
  for (int profile = 0; profile < std::max<int>(engine_.profiles().size(), 1); ++profile)
    contexts_.push_back(engine_.context({.profile = profile, .threads = threads, .keep_going = is_awaited}));
}

std::vector<std::vector<Tensor>> Lane::run(std::span<const Job> jobs) {
  running_ = jobs;
  std::vector<Tensor> outputs;
  try {
    outputs = compute(jobs);
  } catch (...) {
    stream_.synchronize();  // Copies may still be reading the jobs' memory.
    throw;
  }
  if (jobs.size() == 1) return {outputs};
  std::vector<std::vector<Tensor>> shares;
  for (std::int64_t first = 0; const Job& job : jobs) {
    std::vector<Tensor>& share = shares.emplace_back(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (job.wanted[i]) share[i] = rows_of(outputs[i], first, job.rows);
    }
    first += job.rows;
  }
  return shares;
}

std::vector<Tensor> Lane::upload(std::span<const Job> jobs) {
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < memory_.size(); ++i) {
    ingot::Extents shape = jobs[0].inputs[i].shape();
    std::size_t bytes = 0;
    for (const Job& job : jobs) bytes += job.inputs[i].bytes();
    for (const Job& job : jobs.subspan(1)) shape[0] += job.rows;
    if (memory_[i].bytes() < std::bit_ceil(bytes))
      memory_[i] = Tensor(ingot::DType::u8, {std::int64_t(std::bit_ceil(bytes))}, engine_.device());
    for (std::size_t offset = 0; const Job& job : jobs) {
      const Tensor& part = job.inputs[i];
      view_of(memory_[i], offset, part.dtype(), part.shape()).copy_from(part, stream_);
      offset += part.bytes();
    }
    inputs.push_back(view_of(memory_[i], 0, signature_.inputs[i].dtype, std::move(shape)));
  }
  return inputs;
}

ingot::Context& Lane::context_for(std::span<const Tensor> inputs) {
  for (std::size_t index = 0; const ingot::Profile& profile : engine_.profiles()) {
    bool takes_all = true;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      takes_all &= profile_takes(profile, signature_.inputs[i].name, inputs[i].shape(), 0);
    if (takes_all) return contexts_[index];
    ++index;
  }
  return contexts_[0];  // Binding says what it takes.
}

std::vector<Tensor> Lane::compute(std::span<const Job> jobs) {
  const std::vector<Tensor> inputs = upload(jobs);
  ingot::Context& context = context_for(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) context.bind(signature_.inputs[i].name, inputs[i]);
  context.enqueue(stream_);
  std::vector<Tensor> outputs(signature_.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (std::ranges::none_of(jobs, [&](const Job& job) -> bool { return job.wanted[i]; })) continue;
    const Tensor made = context.output(signature_.outputs[i].name);
    outputs[i] = buffers_.for_answer(made.bytes()).as_tensor(made.dtype(), made.shape());
    outputs[i].copy_from(made, stream_);
  }
  stream_.synchronize();
  context.wait();
  return outputs;
}

}  // namespace ingot_tools::serve
