#include "ir/nest_builder.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "ir/reflect.h"
#include "ir/scalar.h"

namespace ingot {
namespace {

/// The variables for `extents`, and the coordinates that stand for them.
std::pair<std::vector<Expr>, Coords> make_axes(const Shape& extents, std::size_t first_id) {
  if (first_id + extents.size() > kFirstDataVariable) {
    fail(ErrorCode::unsupported, "an operation may loop over at most {} axes", kFirstDataVariable);
  }
  std::vector<Expr> variables;
  Coords coords;
  for (const Expr& extent : extents) {
    variables.push_back(Expr::variable(static_cast<int>(first_id + variables.size()), extent));
    coords.push_back(extent == 1 ? 0 : variables.back());
  }
  return {variables, coords};
}

bool may_overflow(Fn fn) {
  return is_arithmetic(fn) || fn == Fn::power || fn == Fn::negate || fn == Fn::abs || fn == Fn::bit_not ||
         fn == Fn::shift_left || fn == Fn::shift_right;
}

/// Marks the instructions that some store needs, through its arguments or through the variables of as_index.
std::vector<bool> find_live(const std::vector<Instruction>& code) {
  std::vector<bool> live(code.size());
  std::map<int, bool> used;
  for (std::size_t i = code.size(); i-- > 0;) {
    const Instruction& instruction = code[i];
    if (instruction.opcode == Opcode::store) live[i] = true;
    if (instruction.opcode == Opcode::as_index && used[instruction.at[0].atom()->id]) live[i] = true;
    if (!live[i]) continue;
    for (const int arg : instruction.args) live[arg] = true;
    const auto note = [&used](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable) used[leaf.id] = true;
    };
    instruction.guard.for_each_leaf(note);
    for (const Expr& coordinate : instruction.at) coordinate.for_each_leaf(note);
  }
  return live;
}

Scalar like(Scalar value, double constant) { return value.builder->constant(value.dtype, constant); }

}  // namespace

struct NestBuilder::State {
  Nest nest;
  Coords coords;
  std::vector<int> stage_of;  ///< For each instruction.
  std::unordered_map<std::string, int> shared;
  int next_data_variable = kFirstDataVariable;

  bool in_loop() const { return !nest.stages.back().axes.empty(); }

  bool visible(int id) const {
    const bool current = stage_of[id] + 1 == std::ssize(nest.stages);
    return nest.code[id].opcode == Opcode::reduce ? !current : current || nest.stages[stage_of[id]].axes.empty();
  }

  int append(Instruction instruction) {
    for (int& arg : instruction.args) {
      if (visible(arg)) continue;
      if (nest.code[arg].opcode != Opcode::constant) fail(ErrorCode::internal, "a value is used outside its stage");
      arg = share(nest.code[arg]);
    }
    nest.code.push_back(std::move(instruction));
    stage_of.push_back(static_cast<int>(nest.stages.size()) - 1);
    return static_cast<int>(nest.code.size()) - 1;
  }

  /// The instruction that was remembered under `key`, if it can stand for another one here.
  std::optional<int> find(const std::string& key) const {
    const auto found = shared.find(key);
    if (found == shared.end()) return std::nullopt;
    const bool reduces = nest.code[found->second].opcode == Opcode::reduce;
    return visible(found->second) != reduces ? std::optional(found->second) : std::nullopt;
  }

  int share(Instruction instruction) {
    std::string key = key_of(instruction);
    if (const auto found = find(key)) return *found;
    const int id = append(std::move(instruction));
    return shared[std::move(key)] = id;
  }

  std::optional<Number> number(int id) const {
    if (nest.code[id].opcode != Opcode::constant) return std::nullopt;
    return Number{.integer = nest.code[id].bits};
  }

  /// The value of an index or a condition.
  std::optional<Expr> expr(int id) const {
    const Instruction& instruction = nest.code[id];
    if (instruction.dtype != DType::i64 && instruction.dtype != DType::boolean) return std::nullopt;
    if (instruction.opcode == Opcode::constant) return instruction.bits;
    if (instruction.opcode == Opcode::index) return instruction.at[0];
    if (instruction.opcode != Opcode::apply || instruction.fn != Fn::cast) return std::nullopt;
    const Instruction& source = nest.code[instruction.args[0]];
    return source.opcode == Opcode::index ? std::optional(negate(equal(source.at[0], 0))) : std::nullopt;
  }

  /// A simpler value that equals an `apply`.
  std::optional<Scalar> fold(NestBuilder& builder, const Instruction& apply) const {
    const std::vector<int>& args = apply.args;
    const DType from = nest.code[args.back()].dtype;
    const auto existing = [&](int id) { return Scalar{&builder, id, apply.dtype}; };
    if (apply.fn == Fn::cast && from == apply.dtype) return existing(args[0]);
    if (apply.fn == Fn::select) {
      if (const auto condition = number(args[0])) return existing(args[condition->integer != 0 ? 1 : 2]);
      return args[1] == args[2] ? std::optional(existing(args[1])) : std::nullopt;
    }
    std::vector<Number> numbers;
    std::vector<Expr> exprs;
    for (const int arg : args) {
      if (const auto value = number(arg)) numbers.push_back(*value);
    }
    if (numbers.size() == args.size()) {
      return builder.constant(apply.dtype, ingot::apply(apply.fn, from, apply.dtype, numbers));
    }
    if (apply.dtype != DType::i64 && apply.dtype != DType::boolean) return std::nullopt;
    for (const int arg : args) {
      if (const auto value = expr(arg)) exprs.push_back(*value);
    }
    const auto result = exprs.size() == args.size() ? ingot::apply(apply.fn, from, apply.dtype, exprs) : std::nullopt;
    if (!result) return std::nullopt;
    return apply.dtype == DType::boolean ? builder.condition(*result) : builder.index(*result);
  }
};

NestBuilder::NestBuilder(const Shape& extents) : state_(std::make_unique<State>()) {
  std::tie(state_->nest.axes, state_->coords) = make_axes(extents, 0);
  state_->nest.stages.emplace_back();
}

NestBuilder::~NestBuilder() = default;

const Coords& NestBuilder::axes() const { return state_->coords; }

Coords NestBuilder::begin_stage(const Shape& extents, bool ordered) {
  if (state_->in_loop()) fail(ErrorCode::internal, "stages do not nest");
  auto [variables, coords] = make_axes(extents, state_->nest.axes.size());
  if (!extents.empty()) state_->nest.stages.push_back({std::move(variables), ordered});
  return coords;
}

void NestBuilder::end_stage() {
  if (state_->in_loop()) state_->nest.stages.emplace_back();
}

Scalar NestBuilder::emit(Instruction instruction) {
  State& state = *state_;
  const DType dtype = instruction.dtype;
  switch (instruction.opcode) {
    case Opcode::index:
      if (const auto value = instruction.at[0].constant()) return constant(dtype, Number{.integer = *value});
      break;
    case Opcode::load:
    case Opcode::reload:
      if (instruction.guard == 0) return constant(dtype, 0.0);
      if (instruction.opcode == Opcode::reload) return {this, state.append(std::move(instruction)), dtype};
      break;
    case Opcode::apply:
      if (const auto folded = state.fold(*this, instruction)) return *folded;
      break;
    case Opcode::narrow: {
      const Instruction& source = state.nest.code[instruction.args[0]];
      if (source.opcode == Opcode::narrow && source.narrow_to == instruction.narrow_to) {
        return {this, instruction.args[0], dtype};
      }
      if (const auto value = state.number(instruction.args[0])) {
        return constant(dtype, convert(*value, dtype, instruction.narrow_to));
      }
      break;
    }
    case Opcode::as_index:
      state.next_data_variable = std::max(state.next_data_variable, instruction.at[0].atom()->id + 1);
      break;
    case Opcode::reduce:
      if (!state.in_loop()) return {this, instruction.args[0], dtype};
      break;
    case Opcode::store:
      return {this, state.append(std::move(instruction)), dtype};
    default:
      break;
  }
  return {this, state.share(std::move(instruction)), dtype};
}

Scalar NestBuilder::constant(DType dtype, Number value) {
  return {this, state_->share({.opcode = Opcode::constant, .dtype = compute_type(dtype), .bits = value.integer}),
          dtype};
}

Scalar NestBuilder::constant(DType dtype, double value) {
  return constant(dtype, to_number(value, is_float(dtype) ? compute_type(dtype) : dtype));
}

Scalar NestBuilder::index(const Expr& value) {
  return emit({.opcode = Opcode::index, .dtype = DType::i64, .at = {value}});
}

Scalar NestBuilder::condition(const Expr& value) {
  if (value.constant()) return constant(DType::boolean, Number{.integer = value != 0});
  const int id = state_->share({.opcode = Opcode::apply, .dtype = DType::boolean, .args = {index(value).id}});
  return {this, id, DType::boolean};
}

Scalar NestBuilder::load(int slot, DType dtype, const Coords& at, const Expr& guard) {
  const Instruction load{.opcode = Opcode::load, .dtype = compute_type(dtype), .slot = slot, .at = at, .guard = guard};
  return {this, emit(load).id, dtype};
}

Scalar NestBuilder::reload(int slot, DType dtype, const Coords& at, const Expr& guard) {
  const Instruction load{
      .opcode = Opcode::reload, .dtype = compute_type(dtype), .slot = slot, .at = at, .guard = guard};
  return {this, emit(load).id, dtype};
}

Scalar NestBuilder::apply(Fn fn, std::span<const Scalar> args) {
  Instruction instruction{.opcode = Opcode::apply, .fn = fn};
  std::vector<DType> types;
  for (const Scalar& arg : args) {
    instruction.args.push_back(arg.id);
    types.push_back(arg.dtype);
  }
  const DType dtype = result_type(fn, types);
  instruction.dtype = compute_type(dtype);
  const Scalar result = emit(std::move(instruction));
  return is_integer(dtype) && may_overflow(fn) ? cast(result, dtype) : Scalar{this, result.id, dtype};
}

Scalar NestBuilder::apply(Fn fn, std::initializer_list<Scalar> args) {
  return apply(fn, std::span(args.begin(), args.end()));
}

Scalar NestBuilder::cast(Scalar value, DType to) {
  const DType wide = compute_type(to);
  Scalar result = emit({.opcode = Opcode::apply, .dtype = wide, .args = {value.id}, .fn = Fn::cast});
  if (to != wide && value.dtype != DType::boolean) {
    result = emit({.opcode = Opcode::narrow, .dtype = wide, .args = {result.id}, .narrow_to = to});
  }
  return {this, result.id, to};
}

Expr NestBuilder::as_index(Scalar value, const Expr& extent, const Expr& guard) {
  State& state = *state_;
  if (!is_integer(value.dtype))
    fail(ErrorCode::invalid_model, "indices must be integers, not {}", name_of(value.dtype));
  const int wide = cast(value, DType::i64).id;
  if (const auto known = state.expr(wide); known && provably(within(*known, extent))) return *known;
  Instruction instruction{
      .opcode = Opcode::as_index, .dtype = DType::i64, .args = {wide}, .at = {extent}, .guard = guard};
  const std::string key = key_of(instruction);
  if (const auto found = state.find(key)) return state.nest.code[*found].at[0];
  const Expr variable = instruction.at[0] = Expr::variable(state.next_data_variable++, extent);
  const int id = state.append(std::move(instruction));
  state.shared[key] = id;
  return variable;
}

Expr NestBuilder::as_wrapped_index(Scalar value, const Expr& extent) {
  if (!is_signed(value.dtype) || state_->expr(value.id).value_or(-1).range().min >= 0) return as_index(value, extent);
  value = cast(value, DType::i64);
  // One that is too low even so stays as it is, for the error to name.
  const Scalar wraps =
      apply(Fn::bit_and, {apply(Fn::less, {value, index(0)}), apply(Fn::less_equal, {index(-extent), value})});
  return as_index(select(wraps, value + index(extent), value), extent);
}

Scalar NestBuilder::anchor(DType dtype) {
  return {this, emit({.opcode = Opcode::anchor, .dtype = compute_type(dtype)}).id, dtype};
}

Scalar NestBuilder::reduce(Reduction reduction, Scalar value) {
  const DType wide = compute_type(value.dtype);
  const Scalar result = emit({.opcode = Opcode::reduce, .dtype = wide, .args = {value.id}, .reduction = reduction});
  return {this, result.id, value.dtype};
}

void NestBuilder::store(int slot, const Coords& at, Scalar value, const Expr& guard) {
  const DType wide = compute_type(value.dtype);
  emit({.opcode = Opcode::store, .dtype = wide, .args = {value.id}, .slot = slot, .at = at, .guard = guard});
}

Nest NestBuilder::finish() {
  const Nest& draft = state_->nest;
  const std::vector<bool> live = find_live(draft.code);
  Nest nest{.axes = draft.axes};
  std::vector<int> renumbered(draft.code.size());
  int last_stage = -1;
  for (std::size_t i = 0; i < draft.code.size(); ++i) {
    if (!live[i]) continue;
    const int id = renumbered[i] = static_cast<int>(nest.code.size());
    const Stage& stage = draft.stages[state_->stage_of[i]];
    const bool continues = std::exchange(last_stage, state_->stage_of[i]) == state_->stage_of[i] ||
                           (!nest.stages.empty() && nest.stages.back().axes.empty() && stage.axes.empty());
    if (!continues) nest.stages.push_back({stage.axes, stage.ordered, id});
    nest.stages.back().end = id + 1;
    nest.code.push_back(draft.code[i]);
    for (int& arg : nest.code.back().args) arg = renumbered[arg];
  }
  return nest;
}

Scalar operator+(Scalar a, Scalar b) { return a.builder->apply(Fn::add, {a, b}); }
Scalar operator-(Scalar a, Scalar b) { return a.builder->apply(Fn::subtract, {a, b}); }
Scalar operator*(Scalar a, Scalar b) { return a.builder->apply(Fn::multiply, {a, b}); }
Scalar operator/(Scalar a, Scalar b) { return a.builder->apply(Fn::divide, {a, b}); }
Scalar operator+(Scalar a, double b) { return a + like(a, b); }
Scalar operator-(Scalar a, double b) { return a - like(a, b); }
Scalar operator*(Scalar a, double b) { return a * like(a, b); }
Scalar operator/(Scalar a, double b) { return a / like(a, b); }
Scalar operator-(Scalar a) { return a.builder->apply(Fn::negate, {a}); }

Scalar select(Scalar condition, Scalar if_true, Scalar if_false) {
  return condition.builder->apply(Fn::select, {condition, if_true, if_false});
}
Scalar select(const Expr& condition, Scalar if_true, Scalar if_false) {
  return select(if_true.builder->condition(condition), if_true, if_false);
}

}  // namespace ingot
