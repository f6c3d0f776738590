#include "runtime/loading.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>
#include <utility>

#include "base/memory.h"
#include "base/system.h"
#include "runtime/runner.h"

namespace ingot {
namespace {

Tensor aligned(const Tensor& tensor) {
  if (is_aligned(tensor.data())) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  if (copy.bytes() > 0) std::memcpy(copy.data(), tensor.data(), copy.bytes());
  return copy;
}

/// Counts down the uses of each constant's memory, which several constants may share.
class PackingWatch {
 public:
  PackingWatch(const Program& program, const Program::OnPacked& on_packed) : program_(program), on_packed_(on_packed) {
    for (const Step& step : program.plan.steps) {
      if (!step.bodies.empty()) on_packed_ = nullptr;  // A body may read any of them.
      for (const int buffer : step.inputs) {
        if (const Tensor* constant = constant_in(buffer)) ++uses_[constant->data()];
      }
    }
  }

  void loaded(int index) {
    const std::vector<int>& inputs = program_.plan.steps[index].inputs;
    for (int slot = 0; slot < std::ssize(inputs) && on_packed_; ++slot) {
      const Tensor* constant = constant_in(inputs[slot]);
      const auto packs = [&](const auto& kernel) { return kernel->packs(slot); };
      if (constant != nullptr && std::ranges::all_of(program_.steps[index].kernels, packs) &&
          --uses_.at(constant->data()) == 0) {
        on_packed_({static_cast<const std::byte*>(constant->data()), constant->bytes()});
      }
    }
  }

 private:
  const Tensor* constant_in(int index) const {
    const Buffer& buffer = program_.plan.buffers[index];
    return buffer.kind == Buffer::Kind::constant ? &program_.host_constants.at(buffer.index) : nullptr;
  }

  const Program& program_;
  Program::OnPacked on_packed_;
  std::map<const void*, std::atomic<int>> uses_;
};

void load_kernels(Program& program, const Program::OnPacked& on_packed) {
  PackingWatch watch(program, on_packed);
  const Plan& plan = program.plan;
  // Steps with one routine and the same constants share a kernel.
  using Key = std::pair<int, std::vector<const void*>>;
  std::map<Key, std::vector<int>> sharers;
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    if (step.host_op) continue;
    std::vector<const void*> constants;
    for (const Operand& operand : plan.routines[step.routine].task.inputs) {
      const int index = plan.buffers[step.inputs[constants.size()]].index;
      constants.push_back(operand.constant ? program.host_constants.at(index).data() : nullptr);
    }
    sharers[{step.routine, std::move(constants)}].push_back(i);
  }

  std::vector<std::function<void()>> jobs;
  for (const auto& [key, steps] : sharers) {
    const Routine& routine = plan.routines[key.first];
    for (const int step : steps) {
      program.steps[step].kernels.resize(1 + routine.variants.size());
      program.steps[step].first_sharer = steps[0];
    }
    // One job for all the ways, so that a later one can share the weights that an earlier one has packed.
    jobs.emplace_back([&] {
      const auto entered = program.executor.enter();
      auto& kernels = program.steps[steps[0]].kernels;
      kernels[0] = program.executor.load(routine, key.second, program.allocator);
      for (std::size_t i = 0; i < routine.variants.size(); ++i) {
        const Variant& variant = routine.variants[i];
        kernels[i + 1] =
            program.executor.load({routine.task, variant.tactic, variant.code}, key.second, program.allocator);
      }
      for (const int step : steps) {
        program.steps[step].kernels = kernels;
        watch.loaded(step);
      }
    });
  }
  // The largest weights come last in most networks, and go first here so that all cores finish together.
  if (!is_host(program.executor)) return parallel_for(jobs.size(), [&](std::size_t i) { jobs.rbegin()[i](); });
  // A CPU kernel already uses every core to pack its weights.
  for (const auto& job : jobs) job();
}

std::set<int> constants_read_on_device(const Program& program) {
  std::set<int> constants;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.plan.steps[i];
    for (int slot = 0; slot < std::ssize(step.inputs); ++slot) {
      const Buffer& buffer = program.plan.buffers[step.inputs[slot]];
      const auto packs = [&](const auto& kernel) { return kernel->packs(slot); };
      const bool read = step.host_op ? is<op::If, op::Loop, op::Plugin>(*step.host_op)
                                     : !std::ranges::all_of(program.steps[i].kernels, packs);
      if (buffer.kind == Buffer::Kind::constant && read) constants.insert(buffer.index);
    }
  }
  return constants;
}

void place_constants(Program& program) {
  Executor& executor = program.executor;
  for (const Tensor& constant : program.host_constants) {
    program.device_constants.push_back(is_host(executor) ? constant.data() : nullptr);
  }
  if (is_host(executor)) return;

  const std::set<int> needed = constants_read_on_device(program);
  if (needed.empty()) return;
  const auto room = [&](int index) { return align_up(program.host_constants[index].bytes() + 1, kArenaAlignment); };
  std::size_t total = 0;
  for (const int index : needed) total += room(index);
  program.constant_memory = program.allocator ? allocate_from(program.allocator, total) : executor.allocate(total);
  const std::shared_ptr<void> stream = executor.create_stream();
  auto* next = static_cast<std::byte*>(program.constant_memory.get());
  for (const int index : needed) {
    const Tensor& constant = program.host_constants[index];
    if (constant.bytes() > 0) executor.copy(next, constant.data(), constant.bytes(), stream.get());
    program.device_constants[index] = std::exchange(next, next + room(index));
  }
  executor.synchronize(stream.get());
}

}  // namespace

void load_kernels_and_constants(Program& program, const Program::OnPacked& on_packed) {
  for (const Tensor& constant : program.plan.constants) program.host_constants.push_back(aligned(constant));
  if (const Plan* setup = program.plan.setup.get()) {
    const auto early = Program::load(*setup, program.executor, {}, std::vector<std::string>(setup->outputs.size()));
    Runner runner(*early, is_host(program.executor) ? Device::cpu() : Device::cuda(), 0);
    std::ranges::copy(runner.run({}), std::back_inserter(program.host_constants));
  }
  load_kernels(program, on_packed);
  place_constants(program);
}

}  // namespace ingot
