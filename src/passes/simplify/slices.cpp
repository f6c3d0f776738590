// A classifier that keeps one token, or a decoder that keeps the last, need not compute the others in its last layer.
#include <algorithm>

#include "passes/match.h"
#include "passes/simplify/rules.h"

namespace ingot::passes {
namespace {

class SlicePusher {
 public:
  SlicePusher(Value slice, int axis, const Sweep& sweep)
      : sweep_(sweep),
        start_(slice.as<op::Slice>()->starts[axis]),
        step_(slice.as<op::Slice>()->steps[axis]),
        count_(slice.dim(axis)) {}

  /// The slice of `x` along `axis`, if taking it earlier saves a product or a norm some work. Moving it before Maps
  /// alone would only part them from the kernel that they are fused into.
  Replacement push(Value x, int axis, int depth = 0) const {
    constexpr int kDeepest = 32;
    if (depth == kDeepest || sweep_.is_shared(x)) return std::nullopt;
    const bool saves = saves_work(x, axis);
    if (!saves && !is<op::Map, op::Reshape, op::Transpose>(x.node().op)) return std::nullopt;

    std::vector<Value> inputs = inputs_of(x);
    std::vector<std::optional<int>> axes;
    bool pushed = saves;
    for (int slot = 0; slot < std::ssize(inputs); ++slot) {
      axes.push_back(source_axis(x, slot, axis));
      const Replacement earlier = axes[slot] ? push(inputs[slot], *axes[slot], depth + 1) : std::nullopt;
      if (earlier) {
        inputs[slot] = *earlier;
        axes[slot].reset();
        pushed = true;
      }
    }
    if (!pushed) return std::nullopt;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
      if (axes[slot]) inputs[slot] = slice(inputs[slot], *axes[slot]);
    }
    return redo(x, inputs, axis);
  }

 private:
  static bool saves_work(Value x, int axis) {
    if (const auto* norm = x.as<op::Norm>()) return std::ranges::count(norm->axes, axis) == 0;
    if (const auto* softmax = x.as<op::Softmax>()) return softmax->axis != axis;
    return (x.as<op::MatMul>() || x.as<op::Attention>()) && axis == x.rank() - 2;
  }

  /// The axis of an input that runs along `axis` of the result, if there is one.
  static std::optional<int> source_axis(Value x, int slot, int axis) {
    const Value input = x.input(slot);
    if (const auto* transpose = x.as<op::Transpose>()) return static_cast<int>(transpose->order[axis]);
    if (x.as<op::Reshape>()) {
      const Expr before = product(std::span(x.shape()).first(axis));
      for (int own = 0; own < input.rank(); ++own) {
        if (input.dim(own) == x.dim(axis) && product(std::span(input.shape()).first(own)) == before) return own;
      }
      return std::nullopt;
    }
    const bool is_keys_or_weights = is_heavy(x.node().op) && (slot == 1 || slot == 2);
    const int own = axis + input.rank() - x.rank();
    return is_keys_or_weights || own < 0 || input.dim(own) == 1 ? std::nullopt : std::optional(own);
  }

  Shape cut(Shape shape, int axis) const {
    shape[axis] = count_;
    return shape;
  }

  Value slice(Value x, int axis) const {
    op::Slice slice{Coords(x.rank(), 0), Coords(x.rank(), 1)};
    slice.starts[axis] = start_;
    slice.steps[axis] = step_;
    return x.builder->add(std::move(slice), {x}, {{x.dtype(), cut(x.shape(), axis)}})[0];
  }

  Value redo(Value x, const std::vector<Value>& inputs, int axis) const {
    x.builder->set_origins(x.node().origins);
    return remade(x, inputs, cut(x.shape(), axis));
  }

  const Sweep& sweep_;
  Expr start_, step_, count_;
};

}  // namespace

Replacement push_slice(Value value, const Sweep& sweep) {
  const auto* slice = value.as<op::Slice>();
  if (!slice) return std::nullopt;
  const Value x = value.input(0);
  std::vector<int> cut_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (value.dim(axis) != x.dim(axis) || slice->starts[axis] != 0 || slice->steps[axis] != 1) cut_axes.push_back(axis);
  }
  if (cut_axes.size() != 1 || x.dim(cut_axes[0]) == 1) return std::nullopt;
  return SlicePusher(value, cut_axes[0], sweep).push(x, cut_axes[0]);
}

}  // namespace ingot::passes
