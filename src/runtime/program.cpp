#include "runtime/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/memory.h"
#include "base/system.h"
#include "plan/text.h"

namespace ingot {
namespace {

// ---- Segments

std::set<int> symbols_in(std::span<const Expr> exprs) {
  std::set<int> ids;
  for (const Expr& expr : exprs) {
    expr.for_each_leaf([&](const Atom& atom) { ids.insert(atom.id); });
  }
  return ids;
}

Signature results_of(const Plan& plan, const Step& step, Scope& scope, int segment) {
  Signature signature;
  const std::string node = summary(step.origins);
  if (const auto* bind = std::get_if<op::BindDims>(&*step.host_op)) {
    signature.add(bind->symbols, fmt::format("the data gives {} the sizes", node), scope, segment);
  }
  for (const int buffer : step.outputs) {
    signature.add(plan.buffers[buffer].type.shape, fmt::format("a result of {} has shape", node), scope, segment);
  }
  return signature;
}

// Gives each check and buffer to the first segment that knows all its symbols, and notes what each segment depends on.
void furnish_segments(Program& program, const Scope& scope) {
  const Plan& plan = program.plan;
  const auto assign = [&](std::span<const Expr> exprs, std::vector<int> Segment::* list, int item) {
    const std::set<int> ids = symbols_in(exprs);
    int first = 0;
    for (const int id : ids) first = std::max(first, scope.at(id));
    Segment& segment = program.segments[first];
    (segment.*list).push_back(item);
    segment.symbols.insert(segment.symbols.end(), ids.begin(), ids.end());
  };
  for (int i = 0; i < std::ssize(plan.checks); ++i) {
    const std::span condition(&plan.checks[i].condition, 1);
    const bool testable = std::ranges::all_of(symbols_in(condition), [&](int id) { return scope.contains(id); });
    if (testable) assign(condition, &Segment::checks, i);
  }
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.kind == Buffer::Kind::output) assign(plan.outputs[buffer.index].shape, &Segment::outputs, i);
    if (buffer.kind == Buffer::Kind::scratch && program.lifetimes[i].last >= 0) {
      assign(buffer.type.shape, &Segment::scratch, i);
    }
  }

  std::vector<std::set<int>> routine_symbols;
  for (const Routine& routine : plan.routines) routine_symbols.push_back(symbols_in(symbols_of(routine.task)));
  for (Segment& segment : program.segments) {
    std::set<int> symbols(segment.symbols.begin(), segment.symbols.end()), operands;
    for (int i = segment.begin; i < segment.end; ++i) {
      const Step& step = plan.steps[i];
      symbols.insert(routine_symbols[step.routine].begin(), routine_symbols[step.routine].end());
      operands.insert(step.inputs.begin(), step.inputs.end());
      operands.insert(step.outputs.begin(), step.outputs.end());
    }
    segment.symbols.assign(symbols.begin(), symbols.end());
    segment.operands.assign(operands.begin(), operands.end());
  }
}

// ---- Kernels and constants

Tensor aligned(const Tensor& tensor) {
  if (is_aligned(tensor.data())) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  if (copy.bytes() > 0) std::memcpy(copy.data(), tensor.data(), copy.bytes());
  return copy;
}

void load_kernels(Program& program) {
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
    for (const int step : steps) program.steps[step].kernels.resize(1 + routine.variants.size());
    // One job for all the ways, so that a later one can share the weights that an earlier one has packed.
    jobs.emplace_back([&] {
      const auto entered = program.executor.enter();
      auto& kernels = program.steps[steps[0]].kernels;
      kernels[0] = program.executor.load(routine, key.second);
      for (std::size_t i = 0; i < routine.variants.size(); ++i) {
        const Variant& variant = routine.variants[i];
        kernels[i + 1] = program.executor.load({routine.task, variant.tactic, variant.code}, key.second);
      }
      for (const int step : steps) program.steps[step].kernels = kernels;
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
      const bool read = step.host_op ? !step.bodies.empty() : !std::ranges::all_of(program.steps[i].kernels, packs);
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
  program.constant_memory = executor.allocate(total);
  const std::shared_ptr<void> stream = executor.create_stream();
  auto* next = static_cast<std::byte*>(program.constant_memory.get());
  for (const int index : needed) {
    const Tensor& constant = program.host_constants[index];
    if (constant.bytes() > 0) executor.copy(next, constant.data(), constant.bytes(), stream.get());
    program.device_constants[index] = std::exchange(next, next + room(index));
  }
  executor.synchronize(stream.get());
}

bool indexes_by_data(const Task& task) {
  return std::ranges::count(task.nest.code, Opcode::as_index, &Instruction::opcode) > 0 ||
         std::ranges::any_of(task.parts, indexes_by_data);
}

std::unique_ptr<Program> load_program(const Plan& plan, Executor& executor, std::vector<std::string> input_names,
                                      Scope scope, std::vector<const Step*>& fault_steps) {
  auto program = std::make_unique<Program>(plan, executor, std::move(input_names));
  for (auto& [id, segment] : scope) segment = 0;  // Outer symbols are known from the start.
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    program->inputs.add(plan.inputs[i].shape, fmt::format("input '{}' has shape", program->input_names[i]), scope, 0);
  }

  std::vector<Segment>& segments = program->segments;
  segments.emplace_back();
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    Program::LoadedStep& loaded = program->steps.emplace_back();
    for (const auto& body : step.bodies) {
      std::vector<std::string> names(body->inputs.size(), step.origins.empty() ? "body" : step.origins.front());
      for (std::size_t n = 0; n < names.size(); ++n) names[n] += fmt::format(":{}", n);
      loaded.bodies.push_back(load_program(*body, executor, std::move(names), scope, fault_steps));
    }
    if (step.host_op) {
      Signature results = results_of(plan, step, scope, static_cast<int>(segments.size()));
      segments.push_back({.host_step = i, .begin = i + 1, .results = std::move(results)});
    } else if (indexes_by_data(plan.routines[step.routine].task)) {
      loaded.fault = static_cast<int>(fault_steps.size());
      fault_steps.push_back(&step);
    }
    segments.back().end = i + 1;
  }
  program->lifetimes = lifetimes_of(plan);
  furnish_segments(*program, scope);

  for (const Tensor& constant : plan.constants) program->host_constants.push_back(aligned(constant));
  load_kernels(*program);
  place_constants(*program);
  return program;
}

}  // namespace

bool is_aligned(const void* address) {
  return address != nullptr && reinterpret_cast<std::uintptr_t>(address) % kBufferAlignment == 0;
}

std::unique_ptr<const Program> Program::load(const Plan& plan, Executor& executor, std::vector<std::string> input_names,
                                             std::vector<std::string> output_names) {
  const auto entered = executor.enter();
  std::vector<const Step*> fault_steps{nullptr};
  std::unique_ptr<Program> program = load_program(plan, executor, std::move(input_names), {}, fault_steps);
  program->output_names = std::move(output_names);
  program->fault_steps = std::move(fault_steps);
  return program;
}

}  // namespace ingot
