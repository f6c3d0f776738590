#include "cpu/heavy/chain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cpu/nest/flatten.h"
#include "ir/saturation.h"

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
    const auto destination = place(*store);
    if (!destination || !destination->view.has_dense_rows()) return {};
    const DType stored = destination->view.dtype;
    const int value = store->args[0];
    const std::optional<int> last = stored == DType::f32               ? value
                                    : stored == code_[value].narrow_to ? saturated_value(task_.nest, value)
                                                                       : std::nullopt;
    const auto links = last ? links_between(static_cast<int>(anchor - code_.begin()), *last, 0) : std::nullopt;
    if (!links || links->size() > kMaxPostOps) return {};
    return Chain{*links, *destination};
  }

 private:
  /// The links that make one instruction's result, and the instruction that they are applied to.
  struct Last {
    int input;
    Links links;

    Last(int x, Links all) : input(x), links(std::move(all)) {}
    Last(int x, PostOp op) : input(x), links{{op}} {}
  };

  std::optional<Links> links_between(int first, int last, int depth) const {
    if (last == first) return Links();
    if (depth > 2 * kMaxPostOps || code_[last].opcode != Opcode::apply || code_[last].dtype != DType::f32) return {};
    const std::optional<Last> step = last_link(code_[last], depth);
    std::optional<Links> links = step ? links_between(first, step->input, depth + 1) : std::nullopt;
    if (!links) return {};
    for (const Chain::Link& link : step->links) append(*links, link);
    return links;
  }

  std::optional<Last> last_link(const Instruction& instruction, int depth) const {
    const std::vector<int>& args = instruction.args;
    if (instruction.fn == Fn::select) return leaky(args[0], args[1], args[2]);
    if (instruction.fn == Fn::cast) return requantised(args[0]);
    if (args.size() == 1) return curve(instruction.fn, args[0]);
    if (from_anchor_[args[0]] && from_anchor_[args[1]]) {
      if (instruction.fn != Fn::multiply) return {};
      return gated(std::min(args[0], args[1]), std::max(args[0], args[1]), depth);
    }
    if (from_anchor_[args[0]]) return binary(instruction.fn, args[0], args[1]);
    if (!from_anchor_[args[1]] || instruction.fn == Fn::subtract || instruction.fn == Fn::divide) return {};
    return binary(instruction.fn, args[1], args[0]);
  }

  static std::optional<Last> curve(Fn fn, int x) {
    constexpr std::pair<Fn, Kind> kCurves[] = {
        {Fn::sigmoid, Kind::sigmoid}, {Fn::tanh, Kind::tanh}, {Fn::gelu, Kind::gelu}, {Fn::gelu_tanh, Kind::gelu_tanh}};
    for (const auto& [known, kind] : kCurves) {
      if (fn == known) return Last{x, PostOp{kind}};
    }
    return {};
  }

  std::optional<Last> requantised(int codes) const {
    const std::optional<int> x = saturated_value(task_.nest, codes);
    if (!x || !is_integer(code_[codes].narrow_to)) return {};
    const auto [lowest, highest] = quantised_range(code_[codes].narrow_to);
    return Last{*x, PostOp{Kind::quantise, static_cast<float>(lowest), static_cast<float>(highest)}};
  }

  std::optional<Last> binary(Fn fn, int x, int other) const {
    Links terms;
    if (fn == Fn::add || fn == Fn::subtract) {
      if (!add_terms(other, fn == Fn::add ? 1 : -1, terms)) return {};
      return Last{x, terms};
    }
    if (const auto c = constant(other)) {
      if (fn == Fn::multiply) return Last{x, PostOp{Kind::linear, *c, 0}};
      if (fn == Fn::divide && std::isnormal(1 / *c)) return Last{x, PostOp{Kind::linear, 1 / *c, 0}};
      if (fn == Fn::max) return Last{x, PostOp{Kind::clip, *c, kInfinity}};
      if (fn == Fn::min) return Last{x, PostOp{Kind::clip, -kInfinity, *c}};
    }
    if (fn != Fn::multiply || !add_terms(other, 1, terms) || !terms[0].op.has_operand()) return {};
    const auto& [op, operand, factor] = terms[0];
    if (terms.size() == 1 && op.kind == Kind::add) return Last{x, Links{{{Kind::multiply, 1}, operand}}};
    const bool has_offset = terms.size() == 2 && terms[1].op.kind == Kind::linear && op.kind != Kind::add_product;
    if (terms.size() > 1 && !has_offset) return {};
    Links factors{{{Kind::multiply_scaled, op.alpha, has_offset ? terms[1].op.beta : 0}, operand}};
    if (op.kind == Kind::add_product) factors.push_back({{Kind::multiply_scaled, 1}, factor});
    return Last{x, factors};
  }

  /// Appends the links that add `scale` times a value that does not depend on the anchor. False if there are none such.
  bool add_terms(int at, float scale, Links& terms) const {
    if (terms.size() > kMaxPostOps) return false;
    if (const auto c = constant(at)) {
      terms.push_back({{Kind::linear, 1, scale * *c}});
      return true;
    }
    if (const auto operand = loaded(at)) {
      const bool is_plain = scale == 1 && operand->view.dtype == DType::f32;
      terms.push_back({{is_plain ? Kind::add : Kind::add_scaled, scale}, *operand});
      return true;
    }
    const Instruction& step = code_[at];
    if (step.opcode != Opcode::apply || step.args.size() != 2) return false;
    const int a = step.args[0], b = step.args[1];
    if (step.fn == Fn::add || step.fn == Fn::subtract)
      return add_terms(a, scale, terms) && add_terms(b, step.fn == Fn::add ? scale : -scale, terms);
    if (const auto c = constant(b); c && (step.fn == Fn::multiply || step.fn == Fn::divide)) {
      scale = step.fn == Fn::multiply ? scale * *c : scale / *c;
      return std::isnormal(scale) && add_terms(a, scale, terms);
    }
    if (step.fn != Fn::multiply) return false;
    auto operand = loaded(a), factor = loaded(b);
    if (factor && !factor->has_equal_rows()) std::swap(operand, factor);
    if (!operand || !factor || !factor->has_equal_rows()) return false;
    terms.push_back({{Kind::add_product, scale}, *operand, *factor});
    return true;
  }

  /// The tensor that an f32 value is simply read from.
  std::optional<Placed> loaded(int at) const {
    if (code_[at].opcode == Opcode::apply && code_[at].fn == Fn::cast) at = code_[at].args[0];
    return code_[at].opcode == Opcode::load ? place(code_[at]) : std::nullopt;
  }

  /// x * gate(x)
  std::optional<Last> gated(int x, int gate, int depth) const {
    const Links links = links_between(x, gate, depth + 1).value_or(Links());
    if (links.size() == 1 && links[0].op.kind == Kind::sigmoid) return Last{x, PostOp{Kind::swish}};
    if (links.size() != 2) return {};
    const PostOp line = links[0].op, clip = links[1].op;
    if (line.kind != Kind::linear || clip.kind != Kind::clip || clip.alpha != 0 || clip.beta != 1) return {};
    return Last{x, PostOp{Kind::hardswish, line.alpha, line.beta}};
  }

  /// x < 0 ? x * slope : x
  std::optional<Last> leaky(int test, int scaled, int x) const {
    const auto applies = [&](int at, Fn fn) { return code_[at].opcode == Opcode::apply && code_[at].fn == fn; };
    if (!applies(test, Fn::less) || code_[test].args[0] != x || constant(code_[test].args[1]) != 0) return {};
    if (!applies(scaled, Fn::multiply)) return {};
    const std::vector<int>& factors = code_[scaled].args;
    if (factors[0] != x && factors[1] != x) return {};
    const int slope = factors[factors[0] == x ? 1 : 0];
    if (const auto c = constant(slope)) return Last{x, PostOp{Kind::leaky, *c}};
    const auto slopes = loaded(slope);
    if (!slopes || !slopes->has_equal_rows()) return {};
    return Last{x, Links{{{Kind::leaky_by}, *slopes}}};
  }

  std::optional<float> constant(int at) const {
    const double value = std::bit_cast<double>(code_[at].bits);
    if (code_[at].opcode != Opcode::constant || std::isnan(value)) return {};
    return static_cast<float>(value);
  }

  std::optional<Placed> place(const Instruction& access) const {
    const bool is_load = access.opcode == Opcode::load;
    const Operand& operand = (is_load ? task_.inputs : task_.outputs)[access.slot];
    const bool is_codes = is_quantised(operand.dtype) && is_integer(operand.dtype);
    if ((operand.dtype != DType::f32 && !is_codes) || access.guard.substitute(symbols_) != 1) return {};
    Expr address = operand.address(access.at).substitute(symbols_);
    View view{operand.dtype, evaluate(extents_of(task_.nest.axes), symbols_)};
    const Coords& axes = task_.nest.axes;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.shape[axis] == 1) address = address.substitute({&axes[axis], 1}, Coords{0});
    }
    view.offset = address.substitute(axes, Coords(axes.size())).offset();
    std::vector<Ints> tables(axes.size());
    Expr rebuilt = view.offset;
    for (int axis = 0; axis < view.rank(); ++axis) {
      const Expr along = part_along(address, axes[axis]) - view.offset;
      const auto stride = stride_of(along, axes[axis]);
      view.strides.push_back(stride.value_or(0));
      for (std::int64_t i = 0; !stride && i < view.shape[axis]; ++i)
        tables[axis].push_back(along.substitute({&axes[axis], 1}, Coords{i}).offset());
      rebuilt = rebuilt + along;
    }
    view = view.move_axis(column_axis_, -1);
    const auto of_columns = tables.begin() + (column_axis_ + view.rank()) % view.rank();
    if (rebuilt != address || !of_columns->empty() || (view.strides.back() != 0 && view.strides.back() != 1)) return {};
    tables.erase(of_columns);
    if (std::ranges::all_of(tables, &Ints::empty)) tables.clear();
    return Placed{access.slot + (is_load ? 0 : static_cast<int>(task_.inputs.size())), view, tables};
  }

  /// With every other axis at zero.
  static Expr part_along(const Expr& address, const Expr& axis) {
    return address.substitute([&](const Atom& leaf) -> std::optional<Expr> {
      return leaf.id == axis.atom()->id ? std::nullopt : std::optional<Expr>(0);
    });
  }

  const Task& task_;
  const std::vector<Instruction>& code_;
  const Bindings& symbols_;
  int column_axis_;
  std::vector<bool> from_anchor_;
};

}  // namespace

bool Placed::has_equal_rows() const {
  return tables.empty() && std::all_of(view.strides.begin(), view.strides.end() - 1, std::logical_not());
}

bool Chain::is_basic() const {
  return destination.view.dtype == DType::f32 && std::ranges::all_of(links, &PostOp::is_basic, &Link::op);
}

std::optional<Chain> match_chain(const Task& task, const Bindings& symbols, int column_axis) {
  return Matcher(task, symbols, column_axis).match();
}

}  // namespace ingot::cpu
