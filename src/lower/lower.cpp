#include "lower/lower.h"

#include <algorithm>

#include "base/fail.h"
#include "ir/nest_builder.h"
#include "ir/saturation.h"
#include "ir/scalar.h"
#include "ir/views.h"

namespace ingot {
namespace {

Shape pick(const Shape& shape, const Ints& axes) {
  Shape picked;
  for (const std::int64_t axis : axes) picked.push_back(shape[axis]);
  return picked;
}

Coords overlay(Coords at, const Ints& axes, const Coords& values) {
  for (std::size_t i = 0; i < axes.size(); ++i) at[axes[i]] = values[i];
  return at;
}

/// Writes the element of an operation's result at the nest's own axes.
class Element {
 public:
  Element(NestBuilder& nest, std::span<const Type> inputs, const Type& result)
      : nest_(nest), inputs_(inputs), result_(result), at_(nest.axes()) {}

  Scalar of(const Op& op) {
    if (is_view(op)) return load(0, source_of(op, shape(0), result_.shape, at_));
    return std::visit([&](const auto& kind) { return element(kind); }, op);
  }

 private:
  const Shape& shape(int slot) const { return inputs_[slot].shape; }
  Scalar load(int slot, const Coords& at, const Expr& guard = 1) {
    return nest_.load(slot, inputs_[slot].dtype, at, guard);
  }
  Scalar number(const Expr& value, DType dtype) { return nest_.cast(nest_.index(value), dtype); }
  /// The type to accumulate in. Back ends need not reduce booleans.
  DType wide() const { return result_.dtype == DType::boolean ? DType::i32 : compute_type(result_.dtype); }
  /// Wraps an integer. A float is rounded only when it is stored.
  Scalar narrowed(Scalar value) { return is_float(value.dtype) ? value : nest_.cast(value, result_.dtype); }

  Scalar reduce(Reduction reduction, const Shape& extents, const std::function<Scalar(const Coords&)>& term) {
    const Coords inner = nest_.begin_stage(extents);
    const Scalar total = nest_.reduce(reduction, nest_.cast(term(inner), wide()));
    nest_.end_stage();
    return total;
  }

  Scalar multiply(Scalar a, Scalar b) { return nest_.cast(a, wide()) * nest_.cast(b, wide()); }

  template <class Kind>
  Scalar element(const Kind& /*op*/) {
    fail(ErrorCode::internal, "{} is not a loop nest", Kind::kName);
  }

  Scalar element(const op::Dims& dims) {
    const Expr position = dot(at_, dense_strides(result_.shape));
    Scalar value = nest_.index(dims.values.empty() ? 0 : dims.values[0]);
    for (std::int64_t i = 1; i < std::ssize(dims.values); ++i) {
      value = select(equal(position, i), nest_.index(dims.values[i]), value);
    }
    return nest_.cast(value, result_.dtype);
  }

  Scalar element(const op::Map& map) {
    std::vector<Scalar> args;
    for (int slot = 0; slot < std::ssize(inputs_); ++slot) {
      args.push_back(load(slot, broadcast_source(shape(slot), result_.shape, at_)));
    }
    if (map.fn == Fn::saturate) return saturate(args[0], result_.dtype);
    return map.fn == Fn::cast ? nest_.cast(args[0], result_.dtype) : nest_.apply(map.fn, args);
  }

  Scalar element(const op::Concat& concat) {
    Scalar value;
    Coords at = at_;
    Expr& position = at[concat.axis];
    for (int slot = 0; slot < std::ssize(inputs_); ++slot) {
      const Expr& extent = shape(slot)[concat.axis];
      const Scalar part = load(slot, at, within(position, extent));
      value = slot == 0 ? part : select(less_equal(0, position), part, value);
      position = position - extent;
    }
    return value;
  }

  Scalar element(const op::Pad& pad) {
    Coords at = at_;
    Expr inside = 1;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = at[axis] - pad.before[axis];
      inside = both(inside, within(at[axis], shape(0)[axis]));
    }
    const Scalar value = load(0, at, inside);
    return select(inside, value, load(1, {}));
  }

  Scalar element(const op::Gather& gather) {
    Coords at = at_;
    const auto first = at.begin() + gather.axis, last = first + std::ssize(shape(1));
    const Expr position = nest_.as_wrapped_index(load(1, {first, last}), shape(0)[gather.axis]);
    at.insert(at.erase(first, last), position);
    return load(0, at);
  }

  Scalar element(const op::Reduce& op) {
    const Shape extents = pick(shape(0), op.axes);
    Scalar total = reduce(op.reduction, extents, [&](const Coords& i) { return load(0, overlay(at_, op.axes, i)); });
    if (op.mean) total = total / number(product(extents), wide());
    const bool extreme = op.reduction == Reduction::min || op.reduction == Reduction::max;
    if (extreme && !is_float(wide()) && wide() != result_.dtype) {  // Over no elements, the narrow type's limit.
      const Scalar limit = nest_.constant(wide(), identity_of(op.reduction, result_.dtype));
      total = nest_.apply(function_of(op.reduction), {total, limit});
    }
    return narrowed(total);
  }

  Scalar element(const op::Moments& /*op*/) {
    return reduce(Reduction::sum, {op::Moments::kRun}, [&](const Coords& i) {
      Coords at(at_.begin() + 2, at_.end());
      at.push_back(at_[1] * op::Moments::kRun + i[0]);
      const Scalar x = load(0, at);
      return select(equal(at_[0], 0), x, x * x);
    });
  }

  /// Where a window at the result's position starts in the input.
  Expr window_start(const op::Window& window, std::size_t axis) const {
    return at_[axis + 2] * window.strides[axis] - window.pads_before[axis];
  }

  /// Reads input 0 under one tap of a window, and says whether the tap lies inside it.
  std::pair<Scalar, Expr> tap(const op::Window& window, const Expr& channel, const Coords& taps, bool transposed) {
    Coords at{at_[0], channel};
    Expr inside = 1;
    for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
      const Expr offset = taps[axis] * window.dilations[axis], stride = window.strides[axis];
      const Expr spread = at_[axis + 2] + window.pads_before[axis] - offset;
      at.push_back(transposed ? spread / stride : window_start(window, axis) + offset);
      inside = both(inside, within(at.back(), shape(0)[axis + 2]));
      if (transposed) inside = both(inside, equal(spread % stride, 0));
    }
    return {load(0, at, inside), inside};
  }

  Scalar element(const op::Pool& pool) {
    const op::Window& window = pool.window;
    const bool is_max = pool.mode == op::Pool::Mode::max;
    Scalar total = reduce(is_max ? Reduction::max : Reduction::sum, to_shape(window.size), [&](const Coords& taps) {
      const auto [value, inside] = tap(window, at_[1], taps, false);
      if (!is_max) return value;
      return select(inside, value, nest_.constant(value.dtype, identity_of(Reduction::max, value.dtype)));
    });
    if (is_max) return narrowed(total);
    const int pads = pool.mode == op::Pool::Mode::average_counting_pads ? 1 : 0;
    Scalar count = nest_.constant(wide(), 1.0);
    for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
      const auto taps_before = [&](const Expr& edge) {
        return ceil_div(edge - window_start(window, axis), window.dilations[axis]);
      };
      const Expr first = max(taps_before(-window.pads_before[axis] * pads), 0);
      const Expr end = min(taps_before(shape(0)[axis + 2] + window.pads_after[axis] * pads), window.size[axis]);
      count = count * number(end - first, wide());
    }
    return narrowed(total / count);
  }

  /// The codes are input `first`.
  Scalar weight(const op::Coding& coding, int first, const Expr& depth, const Expr& column) {
    const Scalar byte = nest_.cast(nest_.load(first, DType::u8, {column, depth * coding.bits / 8}), DType::i32);
    const Scalar shifted = nest_.apply(Fn::shift_right, {byte, number(depth * coding.bits % 8, DType::i32)});
    const Scalar code = nest_.apply(Fn::bit_and, {shifted, nest_.constant(DType::i32, (1 << coding.bits) - 1.0)});
    const auto of_block = [&](int slot) { return nest_.cast(load(slot, {column, depth / coding.block}), wide()); };
    const Scalar zero = first + 2 < std::ssize(inputs_) ? of_block(first + 2) : number(coding.zero, wide());
    return (nest_.cast(code, wide()) - zero) * of_block(first + 1);
  }

  Scalar element(const op::Unpack& unpack) { return weight(unpack.coding, 0, at_[0], at_[1]); }

  Scalar element(const op::PackedProduct& product) {
    return reduce(Reduction::sum, {shape(0).back()}, [&](const Coords& k) {
      Coords at = at_;
      at.back() = k[0];
      const Scalar x = nest_.cast(load(0, at), wide());
      return x * weight(product.coding, 1, k[0], at_.back());
    });
  }

  Scalar element(const op::MatMul& /*op*/) {
    return narrowed(reduce(Reduction::sum, {shape(0).back()}, [&](const Coords& k) {
      const auto operand = [&](int slot, std::size_t summed) {
        Coords at(at_.end() - std::ssize(shape(slot)), at_.end());
        for (std::size_t axis = 0; axis < at.size(); ++axis) {
          if (shape(slot)[axis] == 1) at[axis] = 0;
        }
        at[at.size() - summed] = k[0];
        return load(slot, at);
      };
      const Scalar a = operand(0, 1);
      return multiply(a, operand(1, 2));
    }));
  }

  Scalar element(const op::Conv& conv) {
    const Expr channels = conv.transposed ? shape(1)[0] / conv.groups : shape(1)[1];
    const Expr filters = result_.shape[1] / conv.groups;
    Shape extents = to_shape(conv.window.size);
    extents.push_back(channels);
    const Scalar total = reduce(Reduction::sum, extents, [&](const Coords& i) {
      const Expr channel = at_[1] / filters * channels + i.back();
      Coords weight = conv.transposed ? Coords{channel, at_[1] % filters} : Coords{at_[1], i.back()};
      weight.insert(weight.end(), i.begin(), i.end() - 1);
      const Scalar x = tap(conv.window, channel, i, conv.transposed).first;
      return multiply(x, load(1, weight));
    });
    return narrowed(conv.shortcut_strides.empty() ? total : total + shortcut(conv.shortcut_strides));
  }

  Scalar shortcut(const Ints& strides) {
    return reduce(Reduction::sum, {shape(3)[1]}, [&](const Coords& channel) {
      Coords at{at_[0], channel[0]}, weight{at_[1], channel[0]};
      for (std::size_t axis = 0; axis < strides.size(); ++axis) at.push_back(at_[axis + 2] * strides[axis]);
      weight.resize(at.size());
      const Scalar x = load(2, at);
      return multiply(x, load(3, weight));
    });
  }

  NestBuilder& nest_;
  std::span<const Type> inputs_;
  const Type& result_;
  Coords at_;
};

/// A nest that makes several passes along some axes of its input, for each position on the others.
class Rows {
 public:
  Rows(const Type& type, Ints axes) : type_(type), axes_(std::move(axes)), nest_(pick(type.shape, other_axes())) {}

  Scalar reduce(Reduction reduction, const std::function<Scalar(Scalar)>& term) {
    const Scalar total = nest_.reduce(reduction, term(nest_.load(0, dtype(), begin_pass())));
    nest_.end_stage();
    return total;
  }

  Scalar mean(const std::function<Scalar(Scalar)>& term) {
    const Scalar total = reduce(Reduction::sum, term);
    return total / nest_.cast(nest_.index(product(pick(type_.shape, axes_))), dtype());
  }

  Scalar apply(Fn fn, Scalar x) { return nest_.apply(fn, {x}); }
  Scalar constant(double value) { return nest_.constant(dtype(), value); }

  Nest store(const std::function<Scalar(Scalar)>& element) {
    const Coords at = begin_pass();
    nest_.store(0, at, element(nest_.load(0, dtype(), at)));
    nest_.end_stage();
    return nest_.finish();
  }

 private:
  DType dtype() const { return compute_type(type_.dtype); }

  Ints other_axes() const {
    Ints others;
    for (std::int64_t axis = 0; axis < std::ssize(type_.shape); ++axis) {
      if (std::ranges::find(axes_, axis) == axes_.end()) others.push_back(axis);
    }
    return others;
  }

  Coords begin_pass() {
    const Coords inner = nest_.begin_stage(pick(type_.shape, axes_));
    return overlay(overlay(type_.shape, other_axes(), nest_.axes()), axes_, inner);
  }

  const Type& type_;
  Ints axes_;
  NestBuilder nest_;
};

Nest lower_softmax(const op::Softmax& softmax, const Type& type) {
  Rows rows(type, {softmax.axis});
  const Scalar peak = rows.reduce(Reduction::max, std::identity());
  const Scalar total = rows.reduce(Reduction::sum, [&](Scalar x) { return rows.apply(Fn::exp, x - peak); });
  const Scalar scale = softmax.log ? rows.apply(Fn::log, total) : rows.constant(1) / total;
  return rows.store([&](Scalar x) { return softmax.log ? x - peak - scale : rows.apply(Fn::exp, x - peak) * scale; });
}

/// The variance is taken around the mean, in a second pass, since E[x^2] - E[x]^2 cancels badly.
Nest lower_norm(const op::Norm& norm, const Type& type) {
  Rows rows(type, norm.axes);
  const Scalar mean = norm.centred ? rows.mean(std::identity()) : Scalar{};
  const auto centre = [&](Scalar x) { return norm.centred ? x - mean : x; };
  const Scalar variance = rows.mean([&](Scalar x) { return centre(x) * centre(x); });
  const Scalar deviation = rows.apply(Fn::sqrt, variance + norm.epsilon);
  const Scalar scale = rows.constant(1) / deviation;
  return rows.store([&](Scalar x) { return centre(x) * scale; });
}

}  // namespace

Nest lower(const Op& op, std::span<const Type> inputs, std::span<const Type> results) {
  if (const auto* custom = std::get_if<op::Custom>(&op)) return custom->nest;
  if (const auto* softmax = std::get_if<op::Softmax>(&op)) return lower_softmax(*softmax, results[0]);
  if (const auto* norm = std::get_if<op::Norm>(&op)) return lower_norm(*norm, results[0]);
  NestBuilder nest(results[0].shape);
  nest.store(0, nest.axes(), Element(nest, inputs, results[0]).of(op));
  return nest.finish();
}

Task without_anchor(const Task& task) {
  const std::vector<Instruction>& epilogue = task.nest.code;
  if (!task.anchor) return task;
  NestBuilder nest(extents_of(task.nest.axes));
  std::vector<int> renumbered;
  for (Instruction instruction : epilogue) {
    if (instruction.opcode == Opcode::anchor) {
      std::vector<Type> inputs;
      for (int slot = 0; slot < task.anchor_inputs; ++slot)
        inputs.push_back({instruction.dtype, task.inputs[slot].shape});
      const Type result{instruction.dtype, extents_of(task.nest.axes)};
      renumbered.push_back(Element(nest, inputs, result).of(*task.anchor).id);
      continue;
    }
    for (int& arg : instruction.args) arg = renumbered[arg];
    renumbered.push_back(nest.emit(std::move(instruction)).id);
  }
  return {.nest = nest.finish(), .inputs = task.inputs, .outputs = task.outputs, .row_axes = task.row_axes};
}

}  // namespace ingot
