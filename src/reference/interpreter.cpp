// Runs a Nest one point at a time. Its Exprs are first compiled to steps over integer registers.
#include "reference/interpreter.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/fail.h"
#include "ir/scalar.h"
#include "sym/interval.h"

namespace ingot::reference {
namespace {

using Registers = std::vector<std::int64_t>;

/// An offset plus multiples of registers.
struct Sum {
  std::int64_t offset = 0;
  std::vector<std::pair<std::int64_t, int>> terms;

  std::int64_t operator()(const Registers& registers) const {
    std::int64_t sum = offset;
    for (const auto& [scale, source] : terms) sum += scale * registers[source];
    return sum;
  }
};

/// Computes an atom, or with no `kind` a product.
struct IndexStep {
  std::optional<Atom::Kind> kind;
  int target = 0;
  Sum a, b;

  void run(Registers& registers) const {
    const std::int64_t x = a(registers), y = b(registers);
    registers[target] = kind ? apply(*kind, x, y) : x * y;
  }
};

struct Step {
  const Instruction* instruction = nullptr;
  std::vector<IndexStep> first;
  Sum index, guard;  ///< `index` is an address, or the value of an `index` instruction.
  Interval bounds;   ///< Of the address, or of the variable of as_index.
  int variable = 0;  ///< The register that as_index sets.
  DType operand = DType::f32;
};

struct Loop {
  Extents extents;
  int begin = 0, end = 0;
  std::vector<int> reductions;
};

/// Axis N is register N.
struct Program {
  Extents extents;
  std::vector<Loop> loops;
  std::vector<Step> steps;
  int registers = kFirstDataVariable;
};

class Compiler {
 public:
  Compiler(const Nest& nest, const Memory& memory, const Bindings& symbols)
      : nest_(nest), memory_(memory), symbols_(symbols) {}

  Program compile() && {
    program_.extents = ingot::evaluate(extents_of(nest_.axes), symbols_);
    for (const Stage& stage : nest_.stages) {
      Loop loop{ingot::evaluate(extents_of(stage.axes), symbols_), stage.begin, stage.end};
      computed_.clear();
      for (int id = stage.begin; id < stage.end; ++id) {
        add_step(nest_.code[id]);
        if (nest_.code[id].opcode == Opcode::reduce) loop.reductions.push_back(id);
      }
      program_.loops.push_back(std::move(loop));
    }
    return std::move(program_);
  }

 private:
  void add_step(const Instruction& instruction) {
    Step& step = program_.steps.emplace_back(Step{&instruction});
    step.guard = compile(instruction.guard);
    if (!instruction.args.empty()) step.operand = nest_.code[instruction.args.back()].dtype;
    if (instruction.opcode == Opcode::index) {
      step.index = compile(instruction.at[0]);
    } else if (instruction.opcode == Opcode::as_index) {
      const Atom& variable = *instruction.at[0].atom();
      step.bounds = {0, variable.a.evaluate(symbols_) - 1};
      step.variable = data_variables_[variable.id] = program_.registers++;
      if (step.bounds.max < 0) empty_variables_.push_back(instruction.at[0]);
    } else if (instruction.opcode == Opcode::load) {
      add_address(step, memory_.inputs[instruction.slot]);
    } else if (instruction.opcode == Opcode::reload || instruction.opcode == Opcode::store) {
      add_address(step, memory_.outputs[instruction.slot]);
    }
  }

  void add_address(Step& step, const Array& array) {
    step.bounds = array.bounds();
    step.index.offset = array.offset;
    for (std::size_t axis = 0; axis < array.strides.size(); ++axis) {
      const Expr& coordinate = step.instruction->at[axis];
      if (std::ranges::any_of(empty_variables_, [&](const Expr& v) { return coordinate.uses(v); })) step.guard = {};
      const Sum part = compile(coordinate);
      step.index.offset += part.offset * array.strides[axis];
      for (const auto& [scale, source] : part.terms) step.index.terms.emplace_back(scale * array.strides[axis], source);
    }
  }

  Sum compile(const Expr& expr) {
    Sum sum{expr.offset()};
    for (const Term& term : expr.terms()) {
      std::int64_t scale = term.coefficient;
      std::optional<int> source;
      for (const auto& factor : term.factors) {
        if (factor->kind == Atom::Kind::symbol) {
          scale *= Expr::symbol(factor->id).evaluate(symbols_);
        } else {
          const int next = register_of(*factor);
          source = source ? add({std::nullopt, 0, {0, {{1, *source}}}, {0, {{1, next}}}}) : next;
        }
      }
      if (source) sum.terms.emplace_back(scale, *source);
      if (!source) sum.offset += scale;
    }
    return sum;
  }

  int register_of(const Atom& atom) {
    if (atom.kind == Atom::Kind::variable) return atom.id < kFirstDataVariable ? atom.id : data_variables_.at(atom.id);
    if (const auto found = computed_.find(&atom); found != computed_.end()) return found->second;
    const int target = add({atom.kind, 0, compile(atom.a), compile(atom.b)});
    return computed_[&atom] = target;
  }

  int add(IndexStep step) {
    step.target = program_.registers++;
    return program_.steps.back().first.emplace_back(std::move(step)).target;
  }

  const Nest& nest_;
  const Memory& memory_;
  const Bindings& symbols_;
  Program program_;
  std::unordered_map<const Atom*, int> computed_;
  std::map<int, int> data_variables_;
  std::vector<Expr> empty_variables_;
};

/// One thread's state.
class Machine {
 public:
  Machine(const Program& program, const Memory& memory)
      : program_(program), memory_(memory), registers_(program.registers), values_(program.steps.size()) {}

  bool run(std::int64_t begin, std::int64_t end) {
    locate(begin, program_.extents, registers_.data());
    for (std::int64_t point = begin; point < end; ++point, advance(program_.extents, registers_.data())) {
      for (const Loop& loop : program_.loops) run(loop);
    }
    return in_range_;
  }

 private:
  static DType accumulator(DType dtype) { return is_float(dtype) ? DType::f64 : dtype; }

  void run(const Loop& loop) {
    for (const int id : loop.reductions) {
      const Instruction& reduce = *program_.steps[id].instruction;
      values_[id] = identity_of(reduce.reduction, reduce.dtype);
    }
    std::int64_t* const inner = registers_.data() + program_.extents.size();
    for (bool more = count_of(loop.extents) > 0; more; more = advance(loop.extents, inner)) {
      for (int id = loop.begin; id < loop.end; ++id) values_[id] = execute(program_.steps[id], values_[id]);
    }
    for (const int id : loop.reductions) {
      const DType dtype = program_.steps[id].instruction->dtype;
      values_[id] = convert(values_[id], accumulator(dtype), dtype);
    }
  }

  std::int64_t address(const Step& step) const {
    const std::int64_t address = step.index(registers_);
    if (address < step.bounds.min || address > step.bounds.max) {
      fail(ErrorCode::internal, "a loop nest reaches outside a tensor at {}", text(step.instruction->at));
    }
    return address;
  }

  Number load(const Step& step, const Array& array) const {
    if (step.guard(registers_) == 0) return {};
    const Instruction& instruction = *step.instruction;
    const Number value = instruction.opcode == Opcode::reload ? memory_.reload(instruction.slot, address(step))
                         : array.compute                      ? array.compute(address(step))
                                                              : load_number(array.data, array.dtype, address(step));
    return array.dtype == instruction.dtype ? value : convert(value, array.dtype, instruction.dtype);
  }

  Number with_noise(Number value, DType dtype) const {
    constexpr double kMost = 0x1p-22;
    if (memory_.noise == nullptr || dtype != DType::f32) return value;
    return {.real = value.real * (1 + std::uniform_real_distribution(-kMost, kMost)(*memory_.noise))};
  }

  Number execute(const Step& step, Number previous) {
    for (const IndexStep& index : step.first) index.run(registers_);
    const Instruction& instruction = *step.instruction;
    const DType dtype = instruction.dtype;
    std::array<Number, 3> args;
    for (std::size_t i = 0; i < instruction.args.size(); ++i) args[i] = values_[instruction.args[i]];
    switch (instruction.opcode) {
      case Opcode::constant:
        return {.integer = instruction.bits};
      case Opcode::index:
        return {.integer = step.index(registers_)};
      case Opcode::load:
        return load(step, memory_.inputs[instruction.slot]);
      case Opcode::reload:
        return load(step, memory_.outputs[instruction.slot]);
      case Opcode::apply: {
        const Number result =
            apply(instruction.fn, step.operand, dtype, std::span(args).first(instruction.args.size()));
        return traits(instruction.fn).is_exact ? result : with_noise(result, dtype);
      }
      case Opcode::narrow:
        return convert(args[0], dtype, instruction.narrow_to);
      case Opcode::as_index: {
        const std::int64_t clamped = std::max<std::int64_t>(std::min(args[0].integer, step.bounds.max), 0);
        if ((clamped != args[0].integer || step.bounds.max < 0) && step.guard(registers_) != 0) in_range_ = false;
        return {.integer = registers_[step.variable] = clamped};
      }
      case Opcode::reduce:
        args[1] = previous;
        previous = apply(function_of(instruction.reduction), dtype, accumulator(dtype), std::span(args).first(2));
        return traits(function_of(instruction.reduction)).is_exact ? previous : with_noise(previous, dtype);
      case Opcode::store:
        if (step.guard(registers_) != 0) memory_.store(instruction.slot, address(step), args[0], step.operand);
        return {};
      case Opcode::anchor:
        break;
    }
    fail(ErrorCode::internal, "an epilogue cannot run without its anchor");
  }

  const Program& program_;
  const Memory& memory_;
  Registers registers_;
  std::vector<Number> values_;
  bool in_range_ = true;
};

}  // namespace

Work prepare_nest(const Nest& nest, const Memory& memory, const Bindings& symbols) {
  Program program = Compiler(nest, memory, symbols).compile();
  Work work{count_of(program.extents)};
  for (const Loop& loop : program.loops)
    work.cost += static_cast<double>(count_of(loop.extents)) * (loop.end - loop.begin);
  work.run = [program = std::move(program), &memory](std::int64_t begin, std::int64_t end) {
    return Machine(program, memory).run(begin, end);
  };
  return work;
}

}  // namespace ingot::reference
