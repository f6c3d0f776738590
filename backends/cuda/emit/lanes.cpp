#include "cuda/emit/lanes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "cuda/emit/body.h"
#include "ir/saturation.h"
#include "ir/scalar.h"

namespace ingot::cuda {
namespace {

constexpr int kLaneVariable = kFirstDataVariable - 1;

/// By their bits, so that every value is exact, NaN and the infinities too.
std::string print_constant(DType dtype, Number value) {
  if (dtype == DType::f32) {
    const auto rounded = static_cast<float>(value.real);
    return fmt::format("__uint_as_float({:#x}u) /* {} */", std::bit_cast<std::uint32_t>(rounded), rounded);
  }
  const auto bits = std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::f64) return fmt::format("__longlong_as_double(i64({:#x}ull))", bits);
  return fmt::format("{}(i64({:#x}ull))", storage_type(dtype), bits);
}

std::string_view combiner_of(Reduction reduction) {
  constexpr std::array kNames{"fn::add", "fn::multiply", "fn::min", "fn::max"};
  return kNames[static_cast<int>(reduction)];
}

/// The value that a store can be left to round and saturate. It cannot where codes are kept in a wider type.
std::optional<int> saturated_by(const Task& task, const Instruction& store) {
  const bool keeps_codes = task.nest.code[store.args[0]].narrow_to == task.outputs[store.slot].dtype;
  return keeps_codes ? saturated_value(task.nest, store.args[0]) : std::nullopt;
}

/// Whether a nest rounds what it stores, or a product its operands, so far that rough functions would make no
/// difference.
bool rounds_coarsely(const Task& task) {
  if (task.anchor && task.tf32) return true;
  return std::ranges::all_of(task.nest.code, [&](const Instruction& store) {
    if (store.opcode != Opcode::store) return true;
    // A quantised input must be divided exactly, but a product's result has been rounded already.
    if (saturated_value(task.nest, store.args[0])) return task.anchor.has_value();
    const DType dtype = task.outputs[store.slot].dtype;
    return dtype == DType::f16 || dtype == DType::bf16;
  });
}

}  // namespace

LanePrinter::LanePrinter(const Task& task, int width)
    : task_(task),
      width_(width),
      lane_(width > 1 ? Expr::variable(kLaneVariable, width) : 0),
      rough_(rounds_coarsely(task)),
      varies_(task.nest.code.size()),
      names_{{kLaneVariable, "lane"}} {}

void LanePrinter::place(std::span<const Expr> axes, std::span<const Expr> values) {
  for (std::size_t axis = 0; axis < axes.size(); ++axis) places_[axes[axis].atom()->id] = values[axis];
}

Expr LanePrinter::placed(const Expr& expr) const {
  return expr.substitute([&](const Atom& leaf) {
    const auto found = leaf.kind == Atom::Kind::variable ? places_.find(leaf.id) : places_.end();
    return found == places_.end() ? std::nullopt : std::optional(found->second);
  });
}

LanePrinter::Access LanePrinter::access(const Instruction& instruction) const {
  const bool is_input = instruction.opcode == Opcode::load;
  const Operand& operand = (is_input ? task_.inputs : task_.outputs)[instruction.slot];
  const Expr address = placed(operand.address(instruction.at));
  Expr guard = both(limit_, placed(instruction.guard));
  address.for_each_leaf([&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable) guard = both(guard, less(0, leaf.a));
  });
  return {operand, fmt::format("a.{}{}", is_input ? "in" : "out", instruction.slot), address, guard};
}

bool LanePrinter::varies(const Expr& expr) const {
  bool result = false;
  expr.for_each_leaf([&](const Atom& leaf) {
    if (leaf.kind != Atom::Kind::variable) return;
    const auto data = data_variables_.find(leaf.id);
    result = result || leaf.id == kLaneVariable || (data != data_variables_.end() && varies_[data->second]);
  });
  return result;
}

std::optional<int> LanePrinter::alignment(const Access& access) const {
  const Expr first = access.address - lane_;
  if (width_ == 1 || varies(first) || varies(access.guard)) return std::nullopt;
  int aligned = width_;
  while (first % aligned != 0) aligned /= 2;
  return aligned;
}

std::string LanePrinter::first_element(const Access& access) const {
  return fmt::format("{} + {}", access.buffer, text(access.address - lane_));
}

std::string LanePrinter::first_element(int index) const { return first_element(access(task_.nest.code[index])); }

std::string LanePrinter::vector_type(int index) const {
  return fmt::format("Vector<{}, {}>", storage_type(access(task_.nest.code[index]).operand.dtype), width_);
}

bool LanePrinter::depends_on(int index, const Expr& variable) const {
  const Access from = access(task_.nest.code[index]);
  return variable.atom() != nullptr && (from.address.uses(variable) || from.guard.uses(variable));
}

std::optional<std::string> LanePrinter::vector_load(int index) const {
  const Instruction& instruction = task_.nest.code[index];
  if (instruction.opcode != Opcode::load) return std::nullopt;
  const Access from = access(instruction);
  bool needs_data = false;
  for (const Expr& expr : {from.address, from.guard}) {
    expr.for_each_leaf([&](const Atom& leaf) {
      needs_data = needs_data || (leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable);
    });
  }
  return needs_data ? std::nullopt : fetch(index, from);
}

std::optional<std::string> LanePrinter::fetch(int index, const Access& from) const {
  const std::optional<int> aligned = alignment(from);
  if (!aligned) return std::nullopt;
  const std::string load =
      fmt::format("load_vector<{}, {}, {}>({})", width_, *aligned, from.operand.constant, first_element(from));
  return from.guard == 1 ? load : fmt::format("{} != 0 ? {} : {}{{}}", text(from.guard), load, vector_type(index));
}

std::string LanePrinter::value(int index) const { return fmt::format("v{}{}", index, varies_[index] ? "[lane]" : ""); }

std::string LanePrinter::each_lane(const std::string& statement) const {
  return fmt::format("  EACH_LANE({}) {};\n", width_, statement);
}

std::string LanePrinter::define(int index, std::string_view type, const std::string& expression, bool for_each_lane) {
  varies_[index] = for_each_lane;
  if (!for_each_lane) return fmt::format("  const {} v{} = {};\n", type, index, expression);
  return fmt::format("  {} v{}[{}];\n", type, index, width_) +
         each_lane(fmt::format("v{}[lane] = {}", index, expression));
}

std::string LanePrinter::print(int index, const std::string& wanted) {
  const Instruction& instruction = task_.nest.code[index];
  const std::string_view type = storage_type(instruction.dtype);
  std::vector<std::string> args;
  for (const int arg : instruction.args) args.push_back(value(arg));
  const bool args_vary = std::ranges::any_of(instruction.args, [&](int arg) { return varies_[arg]; });

  switch (instruction.opcode) {
    case Opcode::constant:
      return define(index, type, print_constant(instruction.dtype, {.integer = instruction.bits}), false);
    case Opcode::index: {
      const Expr expr = placed(instruction.at[0]);
      return define(index, type, text(expr), varies(expr));
    }
    case Opcode::anchor:
      return define(index, type, "sums[lane]", true);
    case Opcode::apply:
      return define(index, type, print_apply(index), args_vary);
    case Opcode::narrow:
      return define(index, type, print_narrow(index), args_vary);
    case Opcode::as_index: {
      const Atom& variable = *instruction.at[0].atom();
      const Expr guard = both(limit_, placed(instruction.guard));
      const std::string call = fmt::format("expr::as_index({}, Index({}), {} != 0, a.fault)", args[0],
                                           text(placed(variable.a)), text(guard));
      const std::string code = define(index, "Index", call, args_vary || varies(guard));
      data_variables_[variable.id] = index;
      names_[variable.id] = value(index);
      return code;
    }
    case Opcode::load:
    case Opcode::reload:
      return print_load(index);
    case Opcode::reduce:
      return each_lane(
          fmt::format("p{0}[lane] = {1}(p{0}[lane], {2})", index, combiner_of(instruction.reduction), args[0]));
    case Opcode::store:
      return print_store(index, wanted);
  }
  return {};
}

std::string LanePrinter::print_copy(std::string_view array, int store) const {
  const Instruction& instruction = task_.nest.code[store];
  const int copied = saturated_by(task_, instruction).value_or(instruction.args[0]);
  return each_lane(fmt::format("{}[lane] = float({})", array, value(copied)));
}

std::string LanePrinter::print_apply(int index) const {
  const Instruction& instruction = task_.nest.code[index];
  if (instruction.fn == Fn::cast && instruction.dtype == DType::f32 && vectors_.contains(instruction.args[0]) &&
      is_quantised(access(task_.nest.code[instruction.args[0]]).operand.dtype)) {
    return fmt::format("as_float(r{}, lane)", instruction.args[0]);
  }
  std::vector<std::string> args;
  for (const int arg : instruction.args) args.push_back(value(arg));
  return fmt::format("{}({})", function_of(instruction), fmt::join(args, ", "));
}

std::string LanePrinter::print_narrow(int index) const {
  const Instruction& instruction = task_.nest.code[index];
  const std::optional<int> saturated = saturated_value(task_.nest, index);
  return fmt::format("static_cast<{}>({}<{}>({}))", storage_type(instruction.dtype),
                     saturated ? "saturate" : "static_cast", storage_type(instruction.narrow_to),
                     value(saturated.value_or(instruction.args[0])));
}

std::string LanePrinter::print_load(int index) {
  const Instruction& instruction = task_.nest.code[index];
  const std::string_view type = storage_type(instruction.dtype);
  const Access from = access(instruction);
  // By way of the operand's own compute type, since storage may be narrower or wider than the Nest's.
  const auto widen = [&](const std::string& stored) {
    return fmt::format("static_cast<{}>(static_cast<{}>({}))", type, storage_type(compute_type(from.operand.dtype)),
                       stored);
  };
  const auto provided = provided_.find(index);
  if (const auto vector = provided != provided_.end() ? provided->second : fetch(index, from)) {
    vectors_.insert(index);
    return fmt::format("  const auto r{} = {};\n", index, *vector) +
           define(index, type, widen(fmt::format("r{}.lanes[lane]", index)), true);
  }
  std::string load =
      widen(fmt::format("load_scalar<{}>({} + {})", from.operand.constant, from.buffer, text(from.address)));
  if (from.guard != 1) load = fmt::format("{} != 0 ? {} : 0", text(from.guard), load);
  return define(index, type, load, varies(from.address) || varies(from.guard));
}

std::string LanePrinter::print_store(int index, const std::string& wanted) const {
  const Instruction& instruction = task_.nest.code[index];
  const Access to = access(instruction);
  const std::string_view type = storage_type(compute_type(to.operand.dtype));
  const std::string stored = fmt::format("static_cast<{}>({})", type, value(instruction.args[0]));
  const std::string condition = to.guard == 1 ? wanted : fmt::format("{} && {} != 0", wanted, text(to.guard));
  if (const std::optional<int> aligned = alignment(to)) {
    const std::optional<int> wide = saturated_by(task_, instruction);
    const bool saturates = wide.has_value();
    return fmt::format("  {} w{}[{}];\n", saturates ? "float" : type, index, width_) +
           each_lane(fmt::format("w{}[lane] = {}", index, saturates ? value(*wide) : stored)) +
           fmt::format("  store_vector<{}, {}>({}, w{}, {});\n", *aligned, saturates, first_element(to), index,
                       condition);
  }
  return each_lane(fmt::format("if ({}) {}[{}] = static_cast<{}>({})", condition, to.buffer, text(to.address),
                               storage_type(to.operand.dtype), stored));
}

std::string LanePrinter::function_of(const Instruction& instruction) const {
  constexpr std::array kRough{Fn::exp, Fn::tanh, Fn::sigmoid, Fn::gelu, Fn::gelu_tanh, Fn::divide};
  if (instruction.fn == Fn::cast) return fmt::format("fn::cast<{}>", storage_type(instruction.dtype));
  const bool is_rough = rough_ && instruction.dtype == DType::f32 && std::ranges::count(kRough, instruction.fn) > 0;
  return fmt::format("{}::{}", is_rough ? "rough" : "fn", name_of(instruction.fn));
}

std::string LanePrinter::begin_reduction(int index) const {
  const Instruction& instruction = task_.nest.code[index];
  const std::string identity = print_constant(instruction.dtype, identity_of(instruction.reduction, instruction.dtype));
  return fmt::format("  {} p{}[{}];\n", storage_type(instruction.dtype), index, width_) +
         each_lane(fmt::format("p{}[lane] = {}", index, identity));
}

std::string LanePrinter::add_to_reduction(int index, const std::string& values, int count) const {
  return fmt::format("  EACH_LANE({3}) p{0}[lane] = {1}(p{0}[lane], {2}[lane]);\n", index,
                     combiner_of(task_.nest.code[index].reduction), values, count);
}

std::string print_combiner(Reduction reduction, DType dtype) {
  return fmt::format(R"(using Sum = {};
static DEVICE Sum identity() {{ return {}; }}
static DEVICE Sum combine(Sum x, Sum y) {{ return {}(x, y); }}
)",
                     storage_type(dtype), print_constant(dtype, identity_of(reduction, dtype)), combiner_of(reduction));
}

std::string LanePrinter::end_reduction(int index, bool across_lanes) {
  const Instruction& instruction = task_.nest.code[index];
  const std::string_view combiner = combiner_of(instruction.reduction);
  const std::string gather = fmt::format("Members::reduce(p{}[{}], [](auto x, auto y) {{ return {}(x, y); }})", index,
                                         across_lanes ? "0" : "lane", combiner);
  const std::string fold =
      across_lanes ? each_lane(fmt::format("if (lane > 0) p{0}[0] = {1}(p{0}[0], p{0}[lane])", index, combiner)) : "";
  return fold + define(index, storage_type(instruction.dtype), gather, !across_lanes);
}

}  // namespace ingot::cuda
