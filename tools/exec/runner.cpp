#include "runner.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <future>

#include "common/stopwatch.h"
#include "interrupt.h"

namespace ingot_tools::exec {
namespace {

/// Enough work ahead of the GPU that it never waits for the host to wake up.
constexpr std::size_t kRunsInFlight = 4;

}  // namespace

ingot::Context make_context(const ingot::Engine& engine, const Options& options) {
  return engine.context({.profile = options.use_profile, .threads = options.cpu_threads, .keep_going = keep_going});
}

/// One moment on both the device's clock and the host's.
struct Runner::Origin {
  ingot::Event device;
  Stopwatch host;

  double host_ms() const { return 1000 * host.seconds(); }

  Interval interval(const Marks& marks) const {
    return {marks.start.milliseconds_since(device), marks.end.milliseconds_since(marks.start)};
  }

  /// Waits for the run.
  RunTimes times(const QueuedRun& run) const {
    const Interval compute = interval(run.compute);
    return {.enqueue = run.enqueue,
            .h2d = run.h2d ? interval(*run.h2d) : Interval{compute.start},
            .compute = compute,
            .d2h = run.d2h ? interval(*run.d2h) : Interval{compute.end()}};
  }
};

Runner::Runner(const ingot::Engine& engine, const ingot::Tensors& inputs, const Options& options)
    : engine_(engine),
      upload_(engine.device()),
      compute_(engine.device()),
      download_(engine.device()),
      transfers_(engine.device() != ingot::Device::cpu() && !options.no_data_transfers),
      outputs_(engine.outputs().size()),
      context_(make_context(engine, options)) {
  const bool shares_memory = transfers_ && engine.device().shares_host_memory();
  if (shares_memory) share_outputs(inputs);
  for (const auto& [name, tensor] : inputs) {
    if (shares_memory && tensor.count() > 0) {
      std::memcpy(share(name, tensor.dtype(), tensor.shape()).host.data(), tensor.data(), tensor.bytes());
      continue;
    }
    const ingot::Tensor on_device = tensor.to(engine.device());
    context_.bind(name, on_device);
    if (!transfers_ || tensor.count() == 0) continue;
    inputs_.push_back({ingot::Tensor::pinned(tensor.dtype(), tensor.shape(), engine.device()), on_device});
    std::memcpy(inputs_.back().host.data(), tensor.data(), tensor.bytes());
  }
  if (shares_memory) {
    info("The GPU shares the host's memory, so {} of {} inputs and outputs are not copied", shared_,
         inputs.size() + outputs_.size());
  }
  context_.enqueue(compute_);
  if (engine.device() != ingot::Device::cpu()) context_.enqueue(compute_);  // This one captures the graph.
  context_.wait();
  if (transfers_) queue_downloads().end.wait();
}

Runner::Copy Runner::share(const std::string& name, ingot::DType dtype, const ingot::Extents& shape) {
  const auto host = std::make_shared<ingot::Tensor>(ingot::Tensor::pinned(dtype, shape, engine_.device()));
  const Copy both{*host, ingot::Tensor::borrow(host->data(), dtype, shape, engine_.device(), host)};
  context_.bind(name, both.device);
  ++shared_;
  return both;
}

// Those whose size depends on the data stay with the context, and are copied.
void Runner::share_outputs(const ingot::Tensors& inputs) {
  std::map<std::string, ingot::Extents> shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const std::vector<ingot::ShapeRange> ranges = engine_.output_shapes(shapes);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const ingot::TensorInfo& output = engine_.outputs()[i];
    if (ranges[i].min == ranges[i].max && !inputs.contains(output.name))
      outputs_[i] = share(output.name, output.dtype, ranges[i].max);
  }
}

// Every run has the same inputs and outputs, so one set of buffers serves even when copies overlap other runs.
Runner::Marks Runner::queue_uploads() {
  const ingot::Event start = upload_.record();
  for (const Copy& input : inputs_) input.device.copy_from(input.host, upload_);
  return {start, upload_.record()};
}

Runner::Marks Runner::queue_downloads() {
  const ingot::Event start = download_.record();
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const ingot::Tensor output = context_.output(engine_.outputs()[i].name);
    if (output.count() == 0) continue;
    Copy& copy = outputs_[i];
    if (output.data() != copy.device.data() || output.shape() != copy.device.shape()) {
      download_.synchronize();  // The buffers about to be dropped may be in use.
      copy = {ingot::Tensor::pinned(output.dtype(), output.shape(), engine_.device()), output};
    }
    if (copy.host.data() != copy.device.data()) copy.host.copy_from(copy.device, download_);
  }
  return {start, download_.record()};
}

Runner::QueuedRun Runner::queue_run(const Origin& origin, const QueuedRun* previous) {
  QueuedRun run;
  if (transfers_) {
    run.h2d = queue_uploads();
    compute_.wait(run.h2d->end);
  }
  // Without copies, runs are back to back, and a second event between them would only add its own cost.
  run.compute.start = previous && !transfers_ ? previous->compute.end : compute_.record();
  run.enqueue.start = origin.host_ms();
  context_.enqueue(compute_);
  run.enqueue.length = origin.host_ms() - run.enqueue.start;
  run.compute.end = compute_.record();
  if (transfers_) {
    download_.wait(run.compute.end);
    run.d2h = queue_downloads();
  }
  return run;
}

Trace Runner::measure(const Origin& origin, const Options& options) {
  Trace trace;
  std::deque<QueuedRun> queued;
  std::size_t started = 0;
  const auto finish_all_but = [&](std::size_t keep) {
    for (; queued.size() > keep; queued.pop_front()) trace.runs.push_back(origin.times(queued.front()));
  };
  const auto start_run = [&] {
    queued.push_back(queue_run(origin, queued.empty() ? nullptr : &queued.back()));
    ++started;
    finish_all_but(kRunsInFlight);
  };

  while (origin.host_ms() < options.warm_up_ms && !interrupted()) start_run();
  trace.warm_up_runs = started;

  const std::size_t least_runs = trace.warm_up_runs + options.iterations;
  const double end_ms = origin.host_ms() + (1000 * options.duration_seconds);
  do {
    start_run();
  } while (!interrupted() && (started < least_runs || options.duration_seconds < 0 || origin.host_ms() < end_ms));

  finish_all_but(0);
  context_.wait();
  trace.runs.erase(trace.runs.begin(), trace.runs.begin() + static_cast<std::ptrdiff_t>(trace.warm_up_runs));
  return trace;
}

Trace Runner::measure(std::span<Runner> runners, const Options& options) {
  const Origin origin{runners.front().compute_.record()};
  std::vector<std::future<Trace>> others;
  for (Runner& runner : runners.subspan(1)) {
    others.push_back(std::async(std::launch::async, [&] { return runner.measure(origin, options); }));
  }
  Trace merged = runners.front().measure(origin, options);
  for (std::future<Trace>& other : others) {
    const Trace trace = other.get();
    merged.warm_up_runs += trace.warm_up_runs;
    merged.runs.insert(merged.runs.end(), trace.runs.begin(), trace.runs.end());
  }
  std::ranges::stable_sort(merged.runs, {}, [](const RunTimes& run) { return run.h2d.start; });
  return merged;
}

std::vector<ingot::Tensor> Runner::outputs() const {
  std::vector<ingot::Tensor> outputs;
  for (const ingot::TensorInfo& output : engine_.outputs()) {
    outputs.push_back(context_.output(output.name).to(ingot::Device::cpu()));
  }
  return outputs;
}

void Runner::check_identical(int runs) {
  const auto hash_a_run = [&] {
    fail_if_interrupted();
    context_.enqueue(compute_);
    context_.wait();
    queue_downloads().end.wait();
    std::vector<std::size_t> hashes;
    for (const Copy& copy : outputs_) {
      hashes.push_back(std::hash<std::string_view>()({static_cast<const char*>(copy.host.data()), copy.host.bytes()}));
    }
    return hashes;
  };
  const std::vector<std::size_t> first = hash_a_run();
  for (int run = 1; run <= runs; ++run) {
    const auto differing = std::ranges::mismatch(first, hash_a_run()).in1;
    if (differing == first.end()) continue;
    fail("Output \"{}\" changed in run {} of {}", engine_.outputs()[differing - first.begin()].name, run, runs);
  }
  info("{} runs gave identical bits", runs);
}

}  // namespace ingot_tools::exec
