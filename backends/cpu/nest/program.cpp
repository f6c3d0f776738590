#include "cpu/nest/program.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>

#include "base/fail.h"
#include "cpu/nest/assembler.h"
#include "cpu/simd/elementwise.h"
#include "ir/saturation.h"

namespace ingot::cpu {
namespace {

std::int64_t lanes_of(const std::vector<Loop>& loops) {
  std::int64_t lanes = 1;
  for (const Loop& loop : loops) lanes *= loop.step;
  return lanes;
}

std::int64_t most_lanes(const Schedule& schedule) {
  std::int64_t lanes = lanes_of(schedule.parallel);
  for (const auto& loops : schedule.stages) lanes = std::max(lanes, lanes_of(schedule.parallel) * lanes_of(loops));
  return lanes;
}

/// The first thread to set the extent also gives the index.
void report(Fault& fault, std::int64_t index, std::int64_t extent) {
  std::int64_t none = Fault().extent;
  if (std::atomic_ref(fault.extent).compare_exchange_strong(none, extent)) fault.index = index;
}

class Translator {
 public:
  Translator(const Task& task, const Nest& nest, const Schedule& schedule)
      : task_(task), nest_(nest), schedule_(schedule), code_(most_lanes(schedule)) {}

  Program translate() {
    const std::vector<bool> is_needed = needed();
    enter(schedule_.parallel);
    for (std::size_t i = 0; i < nest_.stages.size(); ++i) {
      code_.begin_stage();
      const Scope outside = scope_;
      stage_lanes_ = enter(schedule_.stages[i]);
      for (int at = nest_.stages[i].begin; at < nest_.stages[i].end; ++at) {
        if (is_needed[at]) values_[at] = nearest_to(at) ? nearest_code(at) : translate(nest_.code[at]);
      }
      if (!schedule_.stages[i].empty()) scope_ = outside;
    }
    return code_.finish();
  }

 private:
  /// A loop's variable is `value` plus the lane's place in the direction `along`.
  struct Variable {
    Register value;
    Variation along = kUniform;
  };
  struct Scope {
    std::map<int, Variable> variables;
    std::vector<std::pair<Atom, Register>> atoms;  ///< Those computed so far.
  };

  /// Returns the directions that these loops give to blocks.
  Variation enter(const std::vector<Loop>& loops) {
    Variation lanes = kUniform;
    for (const Loop& loop : loops) {
      const Variation along = loop.role == Role::rows ? kByRow : loop.role == Role::columns ? kByColumn : kUniform;
      scope_.variables[loop.variable.atom()->id] = {code_.add_loop(loop), along};
      lanes |= along;
    }
    return lanes;
  }

  Register translate(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    std::vector<Register> args;
    for (const int arg : instruction.args) {
      const Instruction& source = nest_.code[arg];
      const bool tests = instruction.opcode == Opcode::apply && instruction.fn == Fn::cast && dtype == DType::boolean;
      args.push_back(source.opcode != Opcode::index ? values_.at(arg)
                     : tests                        ? condition(source.at[0])
                                                    : value(source.at[0]));
    }
    switch (instruction.opcode) {
      case Opcode::constant:
        return code_.constant(dtype, std::bit_cast<Number>(instruction.bits));
      case Opcode::index:
        return {};  // Left to its users, since most want only a boolean.
      case Opcode::load:
      case Opcode::reload:
        return load(instruction);
      case Opcode::apply:
        return instruction.fn == Fn::cast ? code_.convert(args[0], dtype) : code_.apply(instruction.fn, args);
      case Opcode::narrow:
        return code_.convert(code_.convert(args[0], instruction.narrow_to), dtype);
      case Opcode::as_index:
        return as_index(instruction, args[0]);
      case Opcode::reduce:
        return code_.reduce(instruction.reduction, code_.spread(args[0], stage_lanes_), stage_lanes_);
      case Opcode::store:
        store(instruction, args[0]);
        return {};
      case Opcode::anchor:
        break;
    }
    fail(ErrorCode::internal, "an epilogue has no heavy operation");
  }

  // ---- Saturation to i8 or u8, which is one step here and five in the Nest

  std::optional<int> nearest_to(int at) const {
    return is_integer(nest_.code[at].narrow_to) ? saturated_value(nest_, at) : std::nullopt;
  }

  Register nearest_code(int at) {
    return code_.map(elementwise_kernels().saturation(nest_.code[at].narrow_to), DType::i32,
                     {values_.at(nearest_to(at).value())});
  }

  /// Leaves out the arithmetic that only such saturations use.
  std::vector<bool> needed() const {
    std::vector<bool> is_needed(nest_.code.size());
    for (int at = static_cast<int>(nest_.code.size()) - 1; at >= 0; --at) {
      if (nest_.code[at].opcode == Opcode::apply && !is_needed[at]) continue;
      is_needed[at] = true;
      const std::optional<int> x = nearest_to(at);
      for (const int arg : x ? std::vector{*x} : nest_.code[at].args) is_needed[arg] = true;
    }
    return is_needed;
  }

  // ---- Memory

  int output_buffer(int slot) const { return static_cast<int>(task_.inputs.size()) + slot; }

  static Variation variation_of(const Address& address, Register guard) {
    return (address.row_stride != 0 ? kByRow : kUniform) | (address.column_stride != 0 ? kByColumn : kUniform) |
           address.by_row.variation | address.by_column.variation | guard.variation;
  }

  static std::vector<Register> registers_of(const Address& address, Register guard, Register data) {
    std::vector<Register> used{address.by_row, address.by_column, guard, data};
    for (const auto& term : address.uniform) used.push_back({term.first});
    return used;
  }

  Address address_of(const Expr& expr) {
    Address address{expr.offset()};
    for (const Term& term : expr.terms()) {
      const Atom& first = *term.factors[0];
      const bool is_variable = term.factors.size() == 1 && first.kind == Atom::Kind::variable;
      const Variable part = is_variable ? scope_.variables.at(first.id) : Variable{product(term)};
      if (part.along != kUniform)
        (part.along == kByRow ? address.row_stride : address.column_stride) = term.coefficient;
      if (part.value.variation == kUniform) {
        address.uniform.emplace_back(part.value.index, term.coefficient);
      } else {
        accumulate(part.value.variation == kByRow ? address.by_row : address.by_column, part.value, term.coefficient);
      }
    }
    return address;
  }

  Register guard_of(const Instruction& instruction) {
    return instruction.guard == 1 ? Register() : condition(instruction.guard);
  }

  Register load(const Instruction& instruction) {
    if (instruction.guard == 0) return code_.constant(instruction.dtype, {});
    const bool is_input = instruction.opcode == Opcode::load;
    const DType stored = (is_input ? task_.inputs : task_.outputs)[instruction.slot].dtype;
    const Address address = address_of(instruction.at[0]);
    const Register guard = guard_of(instruction);
    // Such as a scale that is found at run time, which would otherwise be spread over the lanes of every block.
    const Operand* input = is_input ? &task_.inputs[instruction.slot] : nullptr;
    if (input && stored == DType::f32 && !guard && ingot::product(input->shape) == 1 && instruction.at[0].constant()) {
      const auto step = [&](Register to) { return load_step(to, instruction.slot, address, {}, true); };
      return code_.convert(code_.invariant(stored, step), instruction.dtype);
    }
    // A caller's booleans may be any byte.
    const Register raw = code_.fresh(stored == DType::boolean ? DType::u8 : stored, variation_of(address, guard));
    code_.emit(registers_of(address, guard, raw),
               load_step(raw, is_input ? instruction.slot : output_buffer(instruction.slot), address, guard, is_input));
    const Register result = code_.convert(code_.convert(raw, stored), instruction.dtype);
    const bool zero_bits_mean_zero = stored != DType::f8e8m0;
    if (!guard || zero_bits_mean_zero) return result;
    return code_.apply(Fn::select, {guard, result, code_.constant(instruction.dtype, {})});
  }

  void store(const Instruction& instruction, Register data) {
    if (instruction.guard == 0) return;
    const Address address = address_of(instruction.at[0]);
    const Register guard = guard_of(instruction);
    data = code_.spread(code_.convert(data, task_.outputs[instruction.slot].dtype), variation_of(address, guard));
    code_.emit(registers_of(address, guard, data), store_step(data, output_buffer(instruction.slot), address, guard));
  }

  Register as_index(const Instruction& instruction, Register data) {
    const Atom& variable = *instruction.at[0].atom();
    Register guard = condition(instruction.guard);
    data = code_.spread(code_.convert(data, DType::i64), guard.variation);
    guard = code_.spread(guard, data.variation);
    const Register index = code_.fresh(DType::i64, data.variation);
    code_.emit({index, data, guard}, [=, extent = variable.a.offset()](Frame& frame) {
      const auto* wanted = frame.values<std::int64_t>(data.index);
      const auto* checked = frame.values<std::uint8_t>(guard.index);
      auto* clamped = frame.values<std::int64_t>(index.index);
      std::int64_t outside = -1;
      for (std::int64_t i = 0, count = frame.count(index.variation); i < count; ++i) {
        if (checked[i] != 0 && (wanted[i] < 0 || wanted[i] >= extent)) outside = i;
        clamped[i] = std::max<std::int64_t>(std::min(wanted[i], extent - 1), 0);
      }
      if (outside >= 0) report(*frame.fault, wanted[outside], extent);
    });
    scope_.variables[variable.id] = {index};
    return index;
  }

  // ---- Index arithmetic

  static bool is_test(const Atom& atom) {
    return atom.kind == Atom::Kind::nonnegative || atom.kind == Atom::Kind::zero;
  }

  void accumulate(Register& sum, Register term, std::int64_t coefficient) {
    if (coefficient != 1) term = code_.apply(Fn::multiply, {term, code_.integer(coefficient)});
    sum = sum ? code_.apply(Fn::add, {sum, term}) : term;
  }

  Register value(const Expr& expr) {
    // Terms that vary alike are summed first, while they are still short.
    std::map<Variation, Register> sums;
    if (expr.offset() != 0 || expr.constant()) sums[kUniform] = code_.integer(expr.offset());
    for (const Term& term : expr.terms()) {
      const Register part = product(term);
      accumulate(sums[part.variation], part, term.coefficient);
    }
    Register total;
    for (const auto& [variation, sum] : sums) accumulate(total, sum, 1);
    return total;
  }

  /// Without the coefficient.
  Register product(const Term& term) {
    Register result;
    for (const auto& factor : term.factors) {
      const Register next = code_.convert(value(*factor), DType::i64);
      result = result ? code_.apply(Fn::multiply, {result, next}) : next;
    }
    return result;
  }

  Register condition(const Expr& expr) {
    if (expr.constant()) return code_.constant(DType::boolean, {.integer = expr != 0});
    const Term& term = expr.terms()[0];
    const bool is_conjunction = expr.offset() == 0 && expr.terms().size() == 1 &&
                                std::ranges::all_of(term.factors, [](const auto& atom) { return is_test(*atom); });
    if (!is_conjunction) return code_.convert(value(expr), DType::boolean);
    Register all;
    for (const auto& test : term.factors) all = all ? code_.apply(Fn::bit_and, {all, value(*test)}) : value(*test);
    return all;
  }

  /// A boolean for a test, and otherwise an i64.
  Register value(const Atom& atom) {
    for (const auto& [known, result] : scope_.atoms) {
      if (known.kind == atom.kind && known.id == atom.id && known.a == atom.a && known.b == atom.b) return result;
    }
    const Register result = atom.kind == Atom::Kind::variable ? indices(scope_.variables.at(atom.id)) : compute(atom);
    scope_.atoms.emplace_back(atom, result);
    return result;
  }

  Register indices(const Variable& variable) {
    if (variable.along == kUniform) return variable.value;
    const Register result = code_.fresh(DType::i64, variable.along);
    code_.emit({result}, [=, origin = variable.value.index](Frame& frame) {
      const std::int64_t first = *frame.values<std::int64_t>(origin), count = frame.count(result.variation);
      auto* out = frame.values<std::int64_t>(result.index);
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) out[i] = first + i;
    });
    return result;
  }

  Register compute(const Atom& atom) {
    const Register a = value(atom.a), b = value(atom.b);
    switch (atom.kind) {
      case Atom::Kind::divide:
        return code_.map(floor_quotients, DType::i64, {a, b});
      case Atom::Kind::modulo:
        return code_.map(floor_remainders, DType::i64, {a, b});
      case Atom::Kind::min:
        return code_.apply(Fn::min, {a, b});
      case Atom::Kind::max:
        return code_.apply(Fn::max, {a, b});
      case Atom::Kind::nonnegative:
        return code_.apply(Fn::less_equal, {code_.integer(0), a});
      case Atom::Kind::zero:
        return code_.apply(Fn::equal, {code_.integer(0), a});
      default:
        fail(ErrorCode::internal, "symbol {} has no value", atom.id);
    }
  }

  const Task& task_;
  const Nest& nest_;
  const Schedule& schedule_;
  Assembler code_;
  Scope scope_;
  std::map<int, Register> values_;  ///< By instruction.
  Variation stage_lanes_ = kUniform;
};

}  // namespace

Program make_program(const Task& task, const Nest& flattened, const Schedule& schedule) {
  return Translator(task, flattened, schedule).translate();
}

}  // namespace ingot::cpu
