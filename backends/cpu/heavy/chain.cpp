#include "cpu/heavy/chain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cpu/nest/flatten.h"

namespace ingot::cpu {
namespace {

using Kind = PostOp::Kind;
using Links = std::vector<Chain::Link>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void append(Links& links, const Chain::Link& link) {
  const PostOp op = link.op;
  PostOp* last = links.empty() || links.back().op.kind != op.kind ? nullptr : &links.back().op;
  if (last && op.kind == Kind::linear && op.alpha == 1 && last->beta == 0) {
    last->beta = op.beta;
  } else if (last && op.kind == Kind::clip) {
    *last = {Kind::clip, std::clamp(last->alpha, op.alpha, op.beta), std::clamp(last->beta, op.alpha, op.beta)};
  } else {
    links.push_back(link);
  }
}

class Matcher {
 public:
  Matcher(const Task& task, const Bindings& symbols, int column_axis)
      : task_(task), code_(task.nest.code), symbols_(symbols), column_axis_(column_axis) {
    for (const Instruction& instruction : code_) {
      from_anchor_.push_back(instruction.opcode == Opcode::anchor ||
                             std::ranges::any_of(instruction.args, [&](int arg) { return from_anchor_[arg]; }));
    }
  }

  std::optional<Chain> match() const {
    const auto anchor = std::ranges::find(code_, Opcode::anchor, &Instruction::opcode);
    const auto store = std::ranges::find(code_, Opcode::store, &Instruction::opcode);
    if (anchor == code_.end() || std::ranges::count(code_, Opcode::as_index, &Instruction::opcode) > 0) return {};
    const auto links = links_between(static_cast<int>(anchor - code_.begin()), store->args[0], 0);
    const auto destination = place(*store);
    if (!links || links->size() > kMaxPostOps || !destination || !destination->view.has_dense_rows()) return {};
    return Chain{*links, *destination};
  }

 private:
  /// The last link of a chain, and the instruction that it is applied to.
  struct Last {
    int input;
    Chain::Link link;
  };

  std::optional<Links> links_between(int first, int last, int depth) const {
    if (last == first) return Links();
    if (depth > 2 * kMaxPostOps || code_[last].opcode != Opcode::apply || code_[last].dtype != DType::f32) return {};
    const std::optional<Last> step = last_link(code_[last], depth);
    std::optional<Links> links = step ? links_between(first, step->input, depth + 1) : std::nullopt;
    if (links) append(*links, step->link);
    return links;
  }

  std::optional<Last> last_link(const Instruction& instruction, int depth) const {
    const std::vector<int>& args = instruction.args;
    if (instruction.fn == Fn::select) return leaky(args[0], args[1], args[2]);
    if (args.size() == 1) return curve(instruction.fn, args[0]);
    if (from_anchor_[args[0]] && from_anchor_[args[1]]) {
      if (instruction.fn != Fn::multiply) return {};
      return gated(std::min(args[0], args[1]), std::max(args[0], args[1]), depth);
    }
    if (from_anchor_[args[0]]) return binary(instruction.fn, args[0], args[1]);
    if (instruction.fn == Fn::subtract || instruction.fn == Fn::divide) return {};
    return binary(instruction.fn, args[1], args[0]);
  }

  static std::optional<Last> curve(Fn fn, int x) {
    constexpr std::pair<Fn, Kind> kCurves[] = {
        {Fn::sigmoid, Kind::sigmoid}, {Fn::tanh, Kind::tanh}, {Fn::gelu, Kind::gelu}, {Fn::gelu_tanh, Kind::gelu_tanh}};
    for (const auto& [known, kind] : kCurves) {
      if (fn == known) return Last{x, {{kind}}};
    }
    return {};
  }

  std::optional<Last> binary(Fn fn, int x, int other) const {
    if (const auto c = constant(other)) {
      if (fn == Fn::add || fn == Fn::subtract) return Last{x, {{Kind::linear, 1, fn == Fn::add ? *c : -*c}}};
      if (fn == Fn::multiply) return Last{x, {{Kind::linear, *c, 0}}};
      if (fn == Fn::divide && std::isnormal(1 / *c)) return Last{x, {{Kind::linear, 1 / *c, 0}}};
      if (fn == Fn::max) return Last{x, {{Kind::clip, *c, kInfinity}}};
      if (fn == Fn::min) return Last{x, {{Kind::clip, -kInfinity, *c}}};
    }
    if (code_[other].opcode != Opcode::load || (fn != Fn::add && fn != Fn::multiply)) return {};
    const auto operand = place(code_[other]);
    if (!operand) return {};
    return Last{x, {{fn == Fn::add ? Kind::add : Kind::multiply}, *operand}};
  }

  /// x * gate(x)
  std::optional<Last> gated(int x, int gate, int depth) const {
    const Links links = links_between(x, gate, depth + 1).value_or(Links());
    if (links.size() == 1 && links[0].op.kind == Kind::sigmoid) return Last{x, {{Kind::swish}}};
    if (links.size() != 2) return {};
    const PostOp line = links[0].op, clip = links[1].op;
    if (line.kind != Kind::linear || clip.kind != Kind::clip || clip.alpha != 0 || clip.beta != 1) return {};
    return Last{x, {{Kind::hardswish, line.alpha, line.beta}}};
  }

  /// x < 0 ? x * slope : x
  std::optional<Last> leaky(int test, int scaled, int x) const {
    const auto applies = [&](int at, Fn fn) { return code_[at].opcode == Opcode::apply && code_[at].fn == fn; };
    if (!applies(test, Fn::less) || code_[test].args[0] != x || constant(code_[test].args[1]) != 0) return {};
    if (!applies(scaled, Fn::multiply)) return {};
    const std::vector<int>& factors = code_[scaled].args;
    const auto slope = factors[0] == x ? constant(factors[1]) : factors[1] == x ? constant(factors[0]) : std::nullopt;
    if (!slope) return {};
    return Last{x, {{Kind::leaky, *slope}}};
  }

  std::optional<float> constant(int at) const {
    const double value = std::bit_cast<double>(code_[at].bits);
    if (code_[at].opcode != Opcode::constant || std::isnan(value)) return {};
    return static_cast<float>(value);
  }

  std::optional<Placed> place(const Instruction& access) const {
    const bool is_load = access.opcode == Opcode::load;
    const Operand& operand = (is_load ? task_.inputs : task_.outputs)[access.slot];
    if (operand.dtype != DType::f32 || access.guard.substitute(symbols_) != 1) return {};
    Expr address = operand.address(access.at).substitute(symbols_);
    View view{DType::f32, evaluate(extents_of(task_.nest.axes), symbols_)};
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] == 1) address = address.substitute({&task_.nest.axes[axis], 1}, Coords{0});
    }
    for (const Expr& axis : task_.nest.axes) {
      const auto stride = stride_of(address, axis);
      if (!stride) return {};
      view.strides.push_back(*stride);
    }
    view.offset = address.offset();
    view = view.move_axis(column_axis_, -1);
    if (view.strides.back() != 0 && view.strides.back() != 1) return {};
    return Placed{access.slot + (is_load ? 0 : static_cast<int>(task_.inputs.size())), view};
  }

  const Task& task_;
  const std::vector<Instruction>& code_;
  const Bindings& symbols_;
  int column_axis_;
  std::vector<bool> from_anchor_;
};

}  // namespace

std::optional<Chain> match_chain(const Task& task, const Bindings& symbols, int column_axis) {
  return Matcher(task, symbols, column_axis).match();
}

}  // namespace ingot::cpu
