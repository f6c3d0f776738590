#include "cpu/nest/assembler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/host/threads.h"
#include "cpu/nest/flatten.h"
#include "ir/scalar.h"

namespace ingot::cpu {

Register Assembler::add_loop(const Loop& loop) {
  const Register origin = permanent(DType::i64, kUniform);
  const std::int64_t extent = std::max<std::int64_t>(extent_of(loop.variable), 0);
  auto& counters = program_.stages.empty() ? program_.counters : program_.stages.back().counters;
  counters.push_back({origin.index, loop.role, extent, loop.step, divide_up(extent, loop.step)});
  return origin;
}

void Assembler::begin_stage() {
  program_.stages.emplace_back();
  stage_begins_.push_back(++now_);
}

Register Assembler::fresh(DType dtype, Variation variation) {
  // One spare cache line keeps registers out of each other's cache sets.
  const std::size_t bytes = (variation == kUniform ? 0 : round_up(lanes_ * sizeof(std::int64_t), 64)) + 64;
  lives_.push_back({bytes, now_, now_, static_cast<int>(stage_begins_.size()) - 1});
  return {static_cast<int>(lives_.size()) - 1, dtype, variation};
}

Register Assembler::permanent(DType dtype, Variation variation) {
  const Register result = fresh(dtype, variation);
  lives_.back().begin = 0;
  lives_.back().end = kForever;
  return result;
}

void Assembler::emit(const std::vector<Register>& uses, std::function<void(Frame&)> step) {
  for (const Register used : uses) {
    if (!used) continue;
    Life& life = lives_[used.index];
    life.end = std::max(life.end, now_);
    life.lasts_through_stage |= life.stage + 1 != static_cast<int>(stage_begins_.size());
  }
  program_.stages.back().body.push_back(std::move(step));
  ++now_;
}

Register Assembler::invariant(DType dtype, const std::function<std::function<void(Frame&)>(Register)>& step_for) {
  const Register result = permanent(dtype, kUniform);
  lives_.back().constant = true;
  program_.prologue.push_back(step_for(result));
  return result;
}

Register Assembler::constant(DType dtype, Number value) {
  return invariant(dtype, [=](Register result) {
    return [=](Frame& frame) { store_number(frame.registers[result.index], dtype, 0, value); };
  });
}

Register Assembler::spread(Register value, Variation variation) {
  variation |= value.variation;
  if (variation == value.variation) return value;
  if (!lives_[value.index].constant) {
    const Register result = fresh(value.dtype, variation);
    emit({result, value}, spread_step(result, value));
    return result;
  }
  Register& result = spread_constants_[value.index];
  if (!result) {
    result = permanent(value.dtype, kByColumn);
    program_.prologue.push_back([step = spread_step(result, value), lanes = lanes_](Frame& frame) {
      frame.columns = lanes;
      step(frame);
    });
  }
  return {result.index, value.dtype, variation};
}

Register Assembler::map(Operation operation, DType dtype, std::vector<Register> arguments) {
  Variation variation = kUniform;
  for (const Register argument : arguments) variation |= argument.variation;
  for (Register& argument : arguments) argument = spread(argument, variation);
  arguments.resize(3, arguments[0]);
  const Register result = fresh(dtype, variation);
  emit({result, arguments[0], arguments[1], arguments[2]},
       [operation = std::move(operation), result, a = arguments[0].index, b = arguments[1].index,
        c = arguments[2].index](Frame& frame) {
         void** at = frame.registers;
         operation(at[result.index], {at[a], at[b], at[c]}, frame.count(result.variation));
       });
  return result;
}

Register Assembler::apply(Fn fn, const std::vector<Register>& arguments) {
  const DType dtype = arguments.back().dtype;
  const bool compares = fn == Fn::equal || fn == Fn::less || fn == Fn::less_equal;
  const DType result = compares ? DType::boolean : dtype;
  return map(operation_of(fn, dtype, result), result, arguments);
}

Register Assembler::convert(Register value, DType to) {
  return value.dtype == to ? value : map(conversion_of(value.dtype, to), to, {value});
}

Register Assembler::reduce(Reduction reduction, Register value, Variation across) {
  const Register identity = constant(value.dtype, identity_of(reduction, value.dtype));
  const Register total = fresh(value.dtype, value.variation & ~across);
  lives_.back().begin = stage_begins_.back();
  lives_.back().lasts_through_stage = true;
  program_.stages.back().before.push_back(spread_step(total, identity));
  if (across == kByRow && total.variation == kByColumn) {
    const Register halves = fresh(value.dtype, value.variation);
    emit({total, value, halves},
         [=, combine = operation_of(function_of(reduction), value.dtype, value.dtype)](Frame& frame) {
           const std::size_t row_bytes = frame.columns * size_of(value.dtype);
           void* const at = frame.registers[total.index];
           auto* const spare = frame.values<std::byte>(halves.index);
           const auto* from = frame.values<const std::byte>(value.index);
           for (std::int64_t rows = frame.rows; rows > 0; rows /= 2, from = spare) {
             if (rows % 2 != 0) combine(at, {at, from + (rows - 1) * row_bytes}, frame.columns);
             combine(spare, {from, from + rows / 2 * row_bytes}, rows / 2 * frame.columns);
           }
         });
  } else if (across != kUniform) {
    emit({total, value}, [=, fold = folding_of(reduction, value.dtype)](Frame& frame) {
      fold(frame.registers[total.index], frame.registers[value.index], frame.count(value.variation));
    });
  } else {
    emit({total, value}, [=, combine = operation_of(function_of(reduction), value.dtype, value.dtype)](Frame& frame) {
      void* at = frame.registers[total.index];
      combine(at, {at, frame.registers[value.index]}, frame.count(total.variation));
    });
  }
  return total;
}

void Assembler::assign_homes() {
  stage_begins_.push_back(kForever);
  for (Life& life : lives_) {
    if (life.lasts_through_stage && life.end != kForever) life.end = *std::ranges::upper_bound(stage_begins_, life.end);
  }
  std::vector<int> order(lives_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return lives_[index].begin; });
  program_.homes.resize(lives_.size());
  std::vector<int> tenants;  // The latest register in each home that may be reused.
  for (const int index : order) {
    const Life& life = lives_[index];
    const auto gone = std::ranges::find_if(
        tenants, [&](int tenant) { return lives_[tenant].end < life.begin && lives_[tenant].bytes == life.bytes; });
    if (gone != tenants.end()) {
      program_.homes[index] = program_.homes[std::exchange(*gone, index)];
    } else {
      program_.homes[index] = std::exchange(program_.storage_bytes, program_.storage_bytes + life.bytes);
      if (life.end != kForever) tenants.push_back(index);
    }
  }
}

Program Assembler::finish() {
  assign_homes();
  return std::move(program_);
}

}  // namespace ingot::cpu
