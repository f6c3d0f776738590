#include "serve/protocol/inference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "serve/core/datatypes.h"
#include "serve/protocol/classification.h"

namespace ingot_tools::serve {
namespace {

constexpr std::int64_t kLargestSize = INT32_MAX;
constexpr std::uint64_t kLongestTimeoutMicroseconds = 1'000'000'000'000;

ingot::Tensor tensor_of(Service& service, const InferRequest& request, const GivenInput& input) {
  const Port& port = request.port_of(input);
  const std::size_t needed = input.count() * size_of(port.dtype);
  if (const std::size_t given = input.shared ? input.shared->size : input.bytes.size; given != needed)
    fail("input {:?} needs {} bytes for its shape {}, but has {}", port.name, needed, input.shape, given);
  Bytes bytes = input.bytes;
  if (input.shared) {
    const SharedMemory& memory = service.shared_memory_for(request.is_on_loopback);
    check_request_size(needed, service.options.max_request_bytes);
    bytes = service.buffers.for_request(needed);
    memory.read(*input.shared, {bytes.data(), needed});
  }
  if (port.dtype == ingot::DType::boolean) {
    for (char& value : std::span(bytes.data(), needed)) value = static_cast<char>(value != 0);
  }
  return bytes.as_tensor(port.dtype, port.to_engine(input.shape));
}

std::int64_t common_rows(std::span<const ingot::Tensor> inputs) {
  const auto rows = [](const ingot::Tensor& input) { return input.shape().empty() ? 0 : input.shape()[0]; };
  const auto agrees = [&](const ingot::Tensor& input) { return rows(input) == rows(inputs[0]); };
  return !inputs.empty() && std::ranges::all_of(inputs, agrees) ? rows(inputs[0]) : 0;
}

/// A request may shorten the time that its model's configuration lets it wait, if that allows it.
Clock::time_point deadline_of(const InferRequest& request) {
  const auto& policy = request.model->config.dynamic_batching().default_queue_policy();
  if (policy.timeout_action() == ModelConfig::DynamicBatching::QueuePolicy::DELAY) return Clock::time_point::max();
  const auto or_longest = [](std::uint64_t time) {
    return time == 0 ? kLongestTimeoutMicroseconds : std::min(time, kLongestTimeoutMicroseconds);
  };
  const bool may_override = policy.allow_timeout_override() || !request.model->is_configured;
  const std::uint64_t own = or_longest(may_override ? request.timeout_microseconds : 0);
  return Clock::now() + std::chrono::microseconds(std::min(own, or_longest(policy.default_timeout_microseconds())));
}

Job job_of(Service& service, const InferRequest& request) {
  const Signature& signature = request.model->signature;
  Job job{.wanted = std::vector<bool>(signature.outputs.size()), .abandoned = request.abandoned};
  for (std::size_t port = 0; port < signature.inputs.size(); ++port) {
    const auto given = std::ranges::find(request.inputs, port, &GivenInput::port);
    if (given == request.inputs.end()) fail("input {:?} is missing", signature.inputs[port].name);
    job.inputs.push_back(tensor_of(service, request, *given));
  }
  job.rows = common_rows(job.inputs);
  if (signature.max_batch_size > 0 && (job.rows < 1 || job.rows > signature.max_batch_size))
    fail("all inputs must have the same number of rows, from 1 to the max_batch_size of {}", signature.max_batch_size);
  for (const WantedOutput& output : request.outputs) {
    if (output.shared) service.shared_memory_for(request.is_on_loopback);
    if (output.shared && output.classes > 0) fail("an output in shared memory cannot be a classification");
    job.wanted[output.port] = true;
  }
  job.deadline = deadline_of(request);
  return job;
}

InferResponse response_to(Service& service, const InferRequest& request, const std::vector<ingot::Tensor>& results) {
  const Model& model = *request.model;
  InferResponse response{model.name, model.version, request.id};
  for (const WantedOutput& wanted : request.outputs) {
    const Port& port = model.signature.outputs[wanted.port];
    const ingot::Tensor& values = results[wanted.port];
    MadeOutput& made = response.outputs.emplace_back(wanted, port.name, port.from_engine(values.shape()), values);
    if (wanted.shared) service.shared_memory_for(request.is_on_loopback).write(*wanted.shared, made.bytes().view());
    if (wanted.classes == 0) continue;
    const bool has_rows = model.is_configured ? model.signature.max_batch_size > 0 : port.shape.size() > 1;
    const std::int64_t rows = has_rows ? made.shape[0] : 1;
    made.classes = classify(values, rows, wanted.classes, port.labels);
    const std::int64_t each = rows == 0 ? 0 : std::ssize(made.classes) / rows;
    made.shape = has_rows ? ingot::Extents{rows, each} : ingot::Extents{each};
  }
  return response;
}

void finish(Service& service, const InferRequest& request, std::exception_ptr error,
            const std::vector<ingot::Tensor>& results, Clock::time_point arrived, const Done<InferResponse>& done) {
  InferResponse response;
  try {
    if (!error) response = response_to(service, request, results);
  } catch (...) {
    error = std::current_exception();
  }
  request.model->statistics.add_request(!error, arrived);
  done(error, std::move(response));
}

}  // namespace

InferRequest::InferRequest(std::shared_ptr<Model> model) : model(std::move(model)) {
  if (!this->model->batcher)
    fail("{:?} is a language model. POST to its /generate or /generate_stream over HTTP", this->model->name);
}

GivenInput& InferRequest::add_input(std::string_view name, std::string_view datatype, ingot::Extents shape) {
  const std::size_t place = model->signature.input(name);
  const Port& port = model->signature.inputs[place];
  if (std::ranges::count(inputs, place, &GivenInput::port) > 0) fail("input {:?} is given twice", name);
  if (datatype != datatype_of(port.dtype))
    fail("input {:?} is {} in the model, but {} in the request", name, datatype_of(port.dtype), excerpt(datatype));
  const auto suits = [](std::int64_t size, std::int64_t taken) {
    return size >= 0 && size <= kLargestSize && (taken < 0 || size == taken);
  };
  if (!std::ranges::equal(shape, port.shape, suits)) {
    shape.resize(std::min<std::size_t>(shape.size(), 16));
    fail("input {:?} has the shape {}, but the model takes {}", name, shape, port.shape);
  }
  double count = 1;  // An empty tensor's other sizes must not overflow either.
  for (const std::int64_t size : shape) count *= std::max<std::int64_t>(size, 1);
  if (count > kLargestSize) fail("input {:?} has the shape {}, which is too large", name, shape);
  return inputs.emplace_back(place, std::move(shape));
}

WantedOutput& InferRequest::add_output(std::string_view name) {
  const std::size_t place = model->signature.output(name);
  if (std::ranges::count(outputs, place, &WantedOutput::port) > 0) fail("output {:?} is asked for twice", name);
  return outputs.emplace_back(place);
}

void InferRequest::want_all_outputs(bool as_bytes) {
  for (std::size_t port = 0; port < model->signature.outputs.size(); ++port) outputs.emplace_back(port, as_bytes);
}

std::size_t GivenInput::count() const {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

void InferRequest::check_count(const GivenInput& input, std::size_t count) const {
  if (count == input.count()) return;
  fail("input {:?} has {} values, but its shape {} needs {}", port_of(input).name, count, input.shape, input.count());
}

std::string_view MadeOutput::datatype() const { return wanted.classes > 0 ? "BYTES" : datatype_of(values.dtype()); }

Bytes MadeOutput::bytes() const {
  if (wanted.classes == 0) return Bytes::of(values);
  std::string joined;
  for (const std::string& text : classes) {
    const auto length = static_cast<std::uint32_t>(text.size());
    joined.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return Bytes::of(std::move(joined));
}

void infer(Service& service, InferRequest given, Done<InferResponse> done) {
  const Clock::time_point arrived = Clock::now();
  const auto request = std::make_shared<InferRequest>(std::move(given));
  try {
    Job job = job_of(service, *request);
    request->inputs.clear();  // Their memory is free again as soon as the job has run.
    job.done = [=, &service, done = std::move(done)](const std::exception_ptr& error,
                                                     std::vector<ingot::Tensor> results) {
      service.network.post(
          [=, &service, results = std::move(results)] { finish(service, *request, error, results, arrived, done); });
    };
    request->model->batcher->submit(std::move(job));
  } catch (...) {
    request->model->statistics.add_request(false, arrived);
    throw;
  }
}

}  // namespace ingot_tools::serve
