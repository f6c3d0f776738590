// Attention is a path of unshared nodes from one MatMul through a Softmax to another. Whatever lies on the path must be
// expressible as a scale, a bias or a regrouping of batches and heads.
#include <algorithm>
#include <cmath>

#include "passes/constants.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

constexpr std::size_t kLongestPath = 20;
/// A bias that replaces its score, even after any likely scale.
constexpr double kSwallowing = -1e30;
static_assert(kSwallowing < 1e9 * op::Attention::kMasking);

/// From the second product's operand back to the first product.
using Path = std::vector<Value>;

Shape leading(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }
Shape matrices(Shape lead, const Expr& rows, const Expr& columns) {
  lead.insert(lead.end(), {rows, columns});
  return lead;
}

/// The p of select(p == p, p, 0).
std::optional<Value> guarded(Value value) {
  if (!is_map(value, Fn::select) || uniform(value.input(2)) != 0) return std::nullopt;
  const Value test = value.input(0), kept = value.input(1);
  return is_map(test, Fn::equal) && test.input(0) == kept && test.input(1) == kept ? std::optional(kept) : std::nullopt;
}

/// The inputs through which the path may go on.
std::vector<Value> ways_on(Value value, bool past_softmax) {
  const Op& op = value.node().op;
  if (is<op::Input, op::Constant, op::Dims>(op) || value.node().inputs.empty()) return {};
  const Value first = value.input(0);
  if (is<op::Reshape, op::Broadcast>(op)) {
    const bool same_rows = first.rank() >= 2 && first.dim(-1) == value.dim(-1);
    if (is<op::Reshape>(op)) return same_rows && first.dim(-2) == value.dim(-2) ? Path{first} : Path{};
    return first.rank() == value.rank() && (same_rows || past_softmax) ? Path{first} : Path{};
  }
  if (is_map(value, Fn::cast)) return {first};
  if (!past_softmax) {
    if (const auto* softmax = value.as<op::Softmax>()) {
      return !softmax->log && softmax->axis == value.rank() - 1 ? Path{first} : Path{};
    }
    return guarded(value) ? Path{value.input(1)} : Path{};
  }
  if (is_map(value, Fn::add)) return inputs_of(value);
  if (is_map(value, Fn::subtract)) return {first};
  if (is_map(value, Fn::select)) return {value.input(1), value.input(2)};
  const bool scales = is_map(value, Fn::multiply) || is_map(value, Fn::divide);
  const double number = scales || is_map(value, Fn::max) ? uniform(value.input(1)).value_or(0) : 0;
  return (scales ? number > 0 && std::isfinite(number) : number <= kSwallowing) ? Path{first} : Path{};
}

bool trace(Value value, bool past_softmax, Path& path, const Sweep& sweep) {
  const int own_uses = !path.empty() && guarded(path.back()) ? 3 : 1;
  if (path.size() == kLongestPath || sweep.uses(value) > own_uses || !is_real(value.dtype())) return false;
  if (value.rank() < 2 || (!path.empty() && path.back().as<op::Map>() && path.back().shape() != value.shape()))
    return false;
  path.push_back(value);
  if (past_softmax && value.as<op::MatMul>()) return true;
  for (const Value next : ways_on(value, past_softmax)) {
    if (trace(next, past_softmax || value.as<op::Softmax>(), path, sweep)) return true;
  }
  path.pop_back();
  return false;
}

/// The batches and heads that the leading axes are taken as. Where the model has a choice of its own, views stay free.
Shape batches_and_heads(const Path& path) {
  const Value q = path.back().input(0);
  const Shape lead = leading(path[0].shape());
  for (const Value value : path) {
    if (value.rank() == 4) return leading(value.shape());
  }
  if (lead.size() > 2) return {product(std::span(lead).first(lead.size() - 1)), lead.back()};
  Value source = q;
  if (is_map(source, Fn::multiply) || is_map(source, Fn::divide)) source = source.input(0);
  if (source.as<op::Reshape>() && source.input(0).rank() == 4) {
    const Shape split = leading(source.input(0).shape());
    if (product(split) == product(lead)) return split;
  }
  return source.as<op::Transpose>() ? Shape{1, product(lead)} : Shape{product(lead), 1};
}

/// `x` in the narrower type that it was cast from, if that lies just behind some views.
Value before_widening(Value x, DType narrow, int depth = 0) {
  if (x.dtype() == narrow || depth > 4) return x;
  if (is_map(x, Fn::cast) && x.input(0).dtype() == narrow) return x.input(0);
  if (!is_view(x.node().op)) return x;
  const Value input = before_widening(x.input(0), narrow, depth + 1);
  return input == x.input(0) ? x : x.builder->add(Op(x.node().op), {input}, {{narrow, x.shape()}})[0];
}

class AttentionWriter {
 public:
  AttentionWriter(Value root, Path path)
      : builder_(*root.builder),
        root_(root),
        path_(std::move(path)),
        scores_(matrices(batches_and_heads(path_), root.dim(-2), root.input(1).dim(-2))) {}

  Replacement write() {
    const Value first = path_.back();
    const bool regroups = std::ranges::any_of(path_, [](Value value) { return value.as<op::Reshape>(); });
    // One product may be of operands that were only just widened, as PyTorch writes a causal attention in FP16.
    const DType dtype = size_of(first.dtype()) < size_of(root_.dtype()) ? first.dtype() : root_.dtype();
    const Value q = before_widening(first.input(0), dtype), k = transposed(before_widening(first.input(1), dtype));
    const Value v = before_widening(root_.input(1), dtype);
    if (leading(path_[0].shape()) != leading(root_.shape()) || compute_type(dtype) != compute_type(root_.dtype()) ||
        q.dtype() != dtype || k.dtype() != dtype || v.dtype() != dtype) {
      return std::nullopt;
    }
    for (std::size_t i = path_.size() - 1; i-- > 0;) {
      const bool stretches = path_[i].as<op::Broadcast>() && leading(path_[i].shape()) != leading(path_[i + 1].shape());
      if ((regroups && stretches) || !follow(path_[i], path_[i + 1])) return std::nullopt;
    }
    const Shape lead = leading(regroups ? first.shape() : root_.shape());
    std::vector<Value> inputs{operand(q, lead, scores_[2], q.dim(-1)), operand(k, lead, scores_[3], k.dim(-1)),
                              operand(v, leading(root_.shape()), scores_[3], root_.dim(-1))};
    if (bias_) inputs.push_back(*bias_);
    const Type type{dtype, matrices(leading(scores_), scores_[2], root_.dim(-1))};
    return builder_.cast(reshaped(builder_.add(op_, inputs, {type})[0], root_.shape()), root_.dtype());
  }

 private:
  Value operand(Value x, const Shape& lead, const Expr& rows, const Expr& columns) const {
    return reshaped(stretched(x, matrices(lead, rows, columns)), matrices(leading(scores_), rows, columns));
  }

  /// An operand of the Map `user`, as one that broadcasts to the scores.
  Value aligned(Value term, Value user) const {
    term = unstretched(with_rank(term, user.rank()));
    Shape full = term.shape(), target = scores_;
    int own = user.rank(), axis = 4;
    // Trailing axes that the regrouping leaves alone need not be stretched.
    while (own > 0 && axis > 0 && (axis > 2 || user.dim(own - 1) == scores_[axis - 1] || user.rank() == 4)) {
      --own, --axis;
      if (full[own] == 1) target[axis] = 1;
      full[own] = target[axis];
    }
    const bool is_alike = product(std::span(full).first(own)) == 1;
    if (is_alike) std::fill_n(target.begin(), axis, 1);
    if (!is_alike) std::copy_n(user.shape().begin(), own, full.begin());
    return reshaped(stretched(term, full), target);
  }

  Value wide(Value term) const { return builder_.cast(term, compute_type(root_.dtype())); }
  Value number(double value) const { return builder_.scalar(compute_type(root_.dtype()), value); }

  /// Accounts for the node that makes `value` from `scores`.
  bool follow(Value value, Value scores) {
    if (!value.as<op::Map>() || is_map(value, Fn::cast)) return true;
    if (guarded(value)) return op_.zero_empty_rows = true;
    if (is_map(value, Fn::select)) return mask(value, scores);
    if (has_soft_mask_) return false;
    const Value other = value.input(value.input(0) == scores ? 1 : 0);
    if (is_map(value, Fn::add) || is_map(value, Fn::subtract)) {
      const Value term = is_map(value, Fn::add) ? aligned(other, value) : -aligned(other, value);
      bias_ = bias_ ? wide(*bias_) + wide(term) : term;
    } else if (is_map(value, Fn::max)) {
      if (bias_) bias_ = builder_.map(Fn::max, {wide(*bias_), number(*uniform(other))});
    } else {
      const double factor = is_map(value, Fn::divide) ? 1 / *uniform(other) : *uniform(other);
      op_.scale *= factor;
      if (bias_) bias_ = wide(*bias_) * factor;
    }
    return true;
  }

  /// Replacing a score by a very low number is a bias that is low enough to take its place.
  bool mask(Value select, Value scores) {
    constexpr double kHighestMask = -1e4;
    const bool keeps_if_true = select.input(1) == scores;
    const auto fill = uniform(select.input(keeps_if_true ? 2 : 1));
    if (!fill || !(*fill <= kHighestMask) || has_soft_mask_ || root_.dtype() == DType::f64) return false;
    // A higher number acts the same only if nothing else competes with it in a row that is all masked.
    has_soft_mask_ = *fill > kSwallowing;
    Value kept = bias_ ? wide(*bias_) : number(0), masked = number(std::min(*fill, kSwallowing));
    if (has_soft_mask_ && bias_ && is_masked_) return false;
    is_masked_ = true;
    if (!keeps_if_true) std::swap(kept, masked);
    bias_ = builder_.map(Fn::select, {aligned(select.input(0), select), kept, masked});
    return true;
  }

  Builder& builder_;
  Value root_;
  Path path_;
  Shape scores_;
  op::Attention op_;
  std::optional<Value> bias_;
  bool is_masked_ = false, has_soft_mask_ = false;
};

/// Until all its scales are applied, such a value is far too large for 16 bits.
bool sums_codes(Value x) {
  while (is_view(x.node().op) || is_map(x, Fn::multiply) || is_map(x, Fn::divide) || is_map(x, Fn::add) ||
         is_map(x, Fn::subtract) || is_map(x, Fn::cast))
    x = x.input(0);
  return is_heavy(x.node().op) && is_quantised(x.input(0).dtype());
}

/// `x` without the constant factor that it has behind some views, which is put into `scale`.
Value unscaled(Value x, double& scale, const Sweep& sweep, int depth = 0) {
  if (sweep.is_shared(x) || depth > 6) return x;
  if (is_view(x.node().op)) {
    const Value input = unscaled(x.input(0), scale, sweep, depth + 1);
    return input == x.input(0) ? x : remade(x, {input}, x.shape());
  }
  const bool divides = is_map(x, Fn::divide);
  const double factor = divides || is_map(x, Fn::multiply) ? uniform(x.input(1)).value_or(0) : 0;
  if (!(factor > 0) || std::isinf(factor) || x.input(0).shape() != x.shape() || sums_codes(x)) return x;
  scale *= divides ? 1 / factor : factor;
  return x.input(0);
}

/// The distinct heads of keys or values whose heads are repeated.
Value distinct_heads(Value x) {
  if (const Value source = unstretched(x); source.dim(1) == 1)
    return stretched(source, {x.dim(0), 1, x.dim(2), x.dim(3)});
  if (!x.as<op::Reshape>() || x.input(0).rank() != 5) return x;
  const Value repeated = x.input(0), source = unstretched(repeated);
  const Expr groups = repeated.dim(1);
  if (source.shape() != Shape{x.dim(0), groups, 1, x.dim(2), x.dim(3)}) return x;
  if (repeated.shape() != Shape{x.dim(0), groups, repeated.dim(2), x.dim(2), x.dim(3)}) return x;
  return reshaped(source, {x.dim(0), groups, x.dim(2), x.dim(3)});
}

}  // namespace

Replacement recognise_attention(Value value, const Sweep& sweep) {
  Path path;
  if (!value.as<op::MatMul>() || !trace(value.input(0), false, path, sweep)) return std::nullopt;
  // Products by weights are better done as such.
  if (is_constant(value.input(1)) || is_constant(path.back().input(1))) return std::nullopt;
  return AttentionWriter(value, std::move(path)).write();
}

Replacement tidy_attention(Value value, const Sweep& sweep) {
  if (!value.as<op::Attention>()) return std::nullopt;
  op::Attention attention = *value.as<op::Attention>();
  std::vector<Value> inputs = inputs_of(value);
  for (const int slot : {0, 1}) inputs[slot] = unscaled(inputs[slot], attention.scale, sweep);
  const Value k = distinct_heads(inputs[1]), v = distinct_heads(inputs[2]);
  if (k.dim(1) == v.dim(1)) {
    inputs[1] = k;
    inputs[2] = v;
  }
  if (inputs.size() > 3) inputs[3] = unstretched(inputs[3]);
  if (inputs.size() > 3 && uniform(inputs[3]) == 0) inputs.pop_back();
  if (inputs.size() == 3) attention.zero_empty_rows = false;
  return value.builder->add(attention, inputs, {value.type()})[0];
}

}  // namespace ingot::passes
