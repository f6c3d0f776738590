#include <algorithm>
#include <map>

#include "ir/scalar.h"
#include "ir/verify.h"

namespace ingot::verification {
namespace {

bool is_compute_type(DType dtype) { return is_valid(dtype) && compute_type(dtype) == dtype; }

class NestVerifier {
 public:
  NestVerifier(const Nest& nest, std::span<const Type> inputs, std::span<const Type> results)
      : nest_(nest), inputs_(inputs), results_(results), visible_(nest.code.size()) {}

  void run() {
    declare_axes(nest_.axes, 0);
    int next = 0;
    for (const Stage& stage : nest_.stages) {
      expect(stage.begin == next && stage.begin <= stage.end && stage.end <= std::ssize(nest_.code), "stages in order");
      verify(stage);
      next = stage.end;
    }
    expect(next == std::ssize(nest_.code), "a stage for every instruction");
  }

 private:
  void declare(const Expr& variable, int least_id, int most_id) {
    const Atom* atom = variable.atom();
    expect(atom && atom->kind == Atom::Kind::variable && least_id <= atom->id && atom->id <= most_id, "a variable");
    verify_sizes({&atom->a, 1});
    expect(variables_.emplace(atom->id, atom->a).second, "a new variable");
  }

  void declare_axes(const std::vector<Expr>& axes, int id) {
    for (const Expr& axis : axes) {
      declare(axis, id, std::min(id, kFirstDataVariable - 1));
      ++id;
    }
  }

  void verify(const Stage& stage) {
    const std::map<int, Expr> outer = variables_;
    declare_axes(stage.axes, static_cast<int>(nest_.axes.size()));
    for (int id = stage.begin; id < stage.end; ++id) {
      const Instruction& instruction = nest_.code[id];
      expect(instruction.opcode != Opcode::reduce || !stage.axes.empty(), "axes to reduce over");
      verify(instruction, id);
      visible_[id] = instruction.opcode != Opcode::reduce && instruction.opcode != Opcode::store;
    }
    if (stage.axes.empty()) return;
    for (int id = stage.begin; id < stage.end; ++id) visible_[id] = nest_.code[id].opcode == Opcode::reduce;
    variables_ = outer;
  }

  void verify(const Expr& expr) const {
    expr.for_each_leaf([&](const Atom& leaf) {
      if (leaf.kind != Atom::Kind::variable) return;
      const auto found = variables_.find(leaf.id);
      expect(found != variables_.end() && found->second == leaf.a, "a variable that is in scope");
    });
  }

  static void verify_access(const Instruction& access, std::span<const Type> tensors) {
    expect(static_cast<std::size_t>(access.slot) < tensors.size(), "a tensor in the slot");
    expect(access.at.size() == tensors[access.slot].shape.size(), "a coordinate for each axis");
  }

  void verify(const Instruction& instruction, int id) {
    const DType dtype = instruction.dtype;
    expect(is_compute_type(dtype), "a compute type");
    expect(is_known(instruction.fn) && instruction.fn != Fn::saturate && instruction.reduction <= Reduction::max,
           "a known function");
    std::vector<DType> args;
    for (const int arg : instruction.args) {
      expect(0 <= arg && arg < id && visible_[arg], "an operand that is in scope");
      args.push_back(nest_.code[arg].dtype);
    }
    verify(instruction.guard);
    if (instruction.opcode == Opcode::as_index) {
      expect(args == std::vector{DType::i64} && instruction.at.size() == 1, "one integer and its variable");
      return declare(instruction.at[0], kFirstDataVariable, std::numeric_limits<int>::max() - 1);
    }
    for (const Expr& coordinate : instruction.at) verify(coordinate);

    switch (instruction.opcode) {
      case Opcode::constant:
        return expect(args.empty(), "no operands");
      case Opcode::index:
        return expect(args.empty() && instruction.at.size() == 1 && dtype == DType::i64, "one i64 index");
      case Opcode::load:
      case Opcode::reload:
        expect(args.empty(), "no operands");
        return verify_access(instruction, instruction.opcode == Opcode::load ? inputs_ : results_);
      case Opcode::apply:
        return expect(instruction.fn == Fn::cast ? args.size() == 1 : result_type(instruction.fn, args) == dtype,
                      "the function's operands and type");
      case Opcode::narrow:
        expect(is_valid(instruction.narrow_to) && compute_type(instruction.narrow_to) == dtype, "a narrower type");
        [[fallthrough]];
      case Opcode::reduce:
        return expect(args == std::vector{dtype}, "one operand of the same type");
      case Opcode::store:
        expect(args.size() == 1, "one value to store");
        return verify_access(instruction, results_);
      default:
        expect(false, "a known instruction");
    }
  }

  const Nest& nest_;
  std::span<const Type> inputs_, results_;
  std::vector<bool> visible_;
  std::map<int, Expr> variables_;  ///< The extents of those in scope, by id.
};

}  // namespace

void verify_nest(const Nest& nest, std::span<const Type> inputs, std::span<const Type> results) {
  NestVerifier(nest, inputs, results).run();
}

}  // namespace ingot::verification
