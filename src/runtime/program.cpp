#include "runtime/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "plan/text.h"
#include "plan/variant.h"
#include "runtime/deciding_sizes.h"
#include "runtime/loading.h"

namespace ingot {
namespace {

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
    for (const int id : ids) {
      if (!scope.contains(id))
        fail(ErrorCode::invalid_engine, "the engine is damaged: no input gives one of its sizes");
      first = std::max(first, scope.at(id));
    }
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
    if (buffer.kind == Buffer::Kind::scratch && program.lifetimes[i].last >= 0 && !program.read_backs.contains(i)) {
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

void write_formulas(const Plan& plan, Segment& segment) {
  const auto add = [&](std::span<const Expr> exprs) {
    std::vector<Formula> all;
    for (const Expr& expr : exprs) all.push_back(segment.formulas.add(expr));
    return all;
  };
  for (const int check : segment.checks)
    segment.conditions.push_back(segment.formulas.add(plan.checks[check].condition));
  for (const int buffer : segment.scratch) segment.scratch_shapes.push_back(add(plan.buffers[buffer].type.shape));
  for (const int buffer : segment.outputs)
    segment.output_shapes.push_back(add(plan.outputs[plan.buffers[buffer].index].shape));
  std::map<int, std::vector<Formula>> by_routine;
  for (int step = segment.begin; step < segment.end; ++step) {
    const auto [symbols, is_new] = by_routine.try_emplace(plan.steps[step].routine);
    if (is_new) symbols->second = add(deciding_sizes(plan.routines[symbols->first].task));
    if (plan.steps[step].bypassed > 0)
      segment.bypass_conditions.push_back(segment.formulas.add(plan.steps[step].condition));
    segment.step_symbols.push_back(symbols->second);
    const Routine& routine = plan.routines[symbols->first];
    segment.step_sizes.push_back(segment.formulas.add(routine.variants.empty() ? 0 : problem_size(routine.task)));
  }
}

bool indexes_by_data(const Task& task) {
  return std::ranges::count(task.nest.code, Opcode::as_index, &Instruction::opcode) > 0 ||
         std::ranges::any_of(task.parts, indexes_by_data) || std::ranges::any_of(task.members, indexes_by_data);
}

std::unique_ptr<Program> load_program(const Plan& plan, Executor& executor, const Allocator& allocator,
                                      std::vector<std::string> input_names, Scope scope,
                                      std::vector<const Step*>& fault_steps, const Program::OnPacked& on_packed = {}) {
  auto program = std::make_unique<Program>(plan, executor, allocator, std::move(input_names));
  for (auto& [id, segment] : scope) segment = 0;  // Outer symbols are known from the start.
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    program->inputs.add(plan.inputs[i].shape, fmt::format("input '{}' has shape", program->input_names[i]), scope, 0);
  }

  program->cache_of_input.resize(plan.inputs.size());
  program->cache_of_output.resize(plan.outputs.size());
  for (const Cache& cache : plan.caches)
    program->cache_of_input.at(cache.input) = program->cache_of_output.at(cache.output) = &cache;

  std::vector<Segment>& segments = program->segments;
  segments.emplace_back();
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    Program::LoadedStep& loaded = program->steps.emplace_back();
    loaded.name = name_of(plan, step);
    for (const auto& body : step.bodies) {
      std::vector<std::string> names(body->inputs.size(), step.origins.empty() ? "body" : step.origins.front());
      for (std::size_t n = 0; n < names.size(); ++n) names[n] += fmt::format(":{}", n);
      loaded.bodies.push_back(load_program(*body, executor, allocator, std::move(names), scope, fault_steps));
    }
    if (step.host_op) {
      if (!runs_on_host(*step.host_op)) fail(ErrorCode::invalid_engine, "'{}' cannot run on the host", loaded.name);
      Signature results = results_of(plan, step, scope, static_cast<int>(segments.size()));
      segments.push_back({.host_step = i, .begin = i + 1, .results = std::move(results)});
    } else if (indexes_by_data(plan.routines[step.routine].task)) {
      loaded.fault = static_cast<int>(fault_steps.size());
      fault_steps.push_back(&step);
    }
    segments.back().end = i + 1;
  }
  program->order = order_of(plan);
  program->lifetimes = lifetimes_of(plan);
  if (!is_host(executor)) program->read_backs = find_read_backs(plan);
  furnish_segments(*program, scope);
  for (Segment& segment : segments) write_formulas(plan, segment);

  load_kernels_and_constants(*program, on_packed);
  return program;
}

}  // namespace

bool is_aligned(const void* address) {
  return address != nullptr && reinterpret_cast<std::uintptr_t>(address) % kBufferAlignment == 0;
}

std::unique_ptr<const Program> Program::load(const Plan& plan, Executor& executor, std::vector<std::string> input_names,
                                             std::vector<std::string> output_names, const OnPacked& on_packed,
                                             const Allocator& allocator) {
  const auto entered = executor.enter();
  std::vector<const Step*> fault_steps{nullptr};
  std::unique_ptr<Program> program =
      load_program(plan, executor, allocator, std::move(input_names), {}, fault_steps, on_packed);
  program->output_names = std::move(output_names);
  program->fault_steps = std::move(fault_steps);
  return program;
}

}  // namespace ingot
