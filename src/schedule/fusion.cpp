#include "schedule/fusion.h"

#include <algorithm>
#include <map>

#include "ir/nest_builder.h"
#include "schedule/bad_indices.h"
#include "schedule/operands.h"

namespace ingot {
namespace {

class Fuser {
 public:
  Fuser(const Analysis& analysis, const Memory& memory, const Shape& extents, std::span<const Place> outputs)
      : analysis_(analysis), memory_(memory), builder_(extents), extents_(extents) {
    for (const Place& place : outputs) {
      fused_.task.outputs.push_back(place.operand);
      fused_.outputs.push_back(place.buffer);
    }
  }

  Fused write(ValueId value) && {
    fused_.task.outputs[0].shape = extents_;
    builder_.store(0, builder_.axes(), read(value, builder_.axes(), 1));
    return finish();
  }

  Fused run(std::span<const int> chain, std::span<const Place> operands, int passenger) && {
    passenger_ = passenger;
    const Node& root = analysis_.node(chain[0]);
    if (is_heavy(root.op)) {
      fused_.task.anchor = root.op;
      fused_.task.anchor_inputs = static_cast<int>(operands.size());
      for (const Place& place : operands) add_input(place);
      involved_.push_back(chain[0]);
      finish_chain(chain, builder_.anchor(root.results[0].dtype), builder_.axes());
    } else {
      replay(chain[0], builder_.axes(), 1, [&](const Instruction& store, Scalar value) {
        if (chain.size() > 1) return finish_chain(chain, as_result_of(chain[0], value), store.at);
        builder_.store(store.slot, store.at, value, store.guard);
      });
    }
    return finish();
  }

 private:
  struct Element {
    Coords at;
    Expr guard;
    Scalar value;
  };
  using OnStore = std::function<void(const Instruction&, Scalar)>;

  /// One element of a value. It is undefined, and nothing is read, where `guard` is false.
  Scalar read(ValueId value, const Coords& at, const Expr& guard) {
    if (const auto found = in_epilogue_.find(value.node); found != in_epilogue_.end()) return found->second.value;
    if (const Place* place = memory_(value)) {
      const auto [slot, is_new] = slots_.try_emplace(value, static_cast<int>(fused_.inputs.size()));
      if (is_new) add_input(*place);
      return builder_.load(slot->second, compute_type(analysis_.graph().type(value).dtype), at, guard);
    }
    for (const Element& known : computed_[value.node]) {
      if (known.at == at && known.guard == guard) return known.value;
    }
    const Scalar result = compute(value.node, at, guard);
    computed_[value.node].push_back({at, guard, result});
    return result;
  }

  Scalar compute(int id, const Coords& at, const Expr& guard) {
    std::optional<Scalar> result;
    replay(id, at, guard, [&](const Instruction&, Scalar value) { result = as_result_of(id, value); });
    return result ? *result : builder_.constant(compute_type(analysis_.node(id).results[0].dtype), 0.0);
  }

  /// Skipping a store must not skip its wrapping or rounding, except that 16-bit floats may keep more precision.
  Scalar as_result_of(int id, Scalar value) {
    const DType dtype = analysis_.node(id).results[0].dtype;
    const bool is_exact = !is<op::Custom>(analysis_.node(id).op) || dtype == DType::f16 || dtype == DType::bf16;
    if (!is_exact) value = bad_indices_.spoil(builder_.cast(value, dtype), bad_indices_.doubt_of(value));
    value.dtype = compute_type(dtype);
    return value;
  }

  /// Copies a node's Nest into the one being built, with its axes at `at`.
  void replay(int id, const Coords& at, const Expr& guard, const OnStore& on_store) {
    involved_.push_back(id);
    const Nest& nest = analysis_.nest(id);
    std::map<int, Expr> variables;
    for (std::size_t axis = 0; axis < at.size(); ++axis) variables[nest.axes[axis].atom()->id] = at[axis];
    const auto rewrite = [&](const Expr& expr) {
      return expr.substitute([&](const Atom& leaf) {
        return leaf.kind == Atom::Kind::variable ? std::optional(variables.at(leaf.id)) : std::nullopt;
      });
    };

    std::vector<std::pair<Expr, std::optional<Scalar>>> doubts;  // Of the Nest's own variables that come from data.
    const auto through = [&](const Coords& coordinates, Scalar value) {
      for (const auto& [variable, doubt] : doubts) {
        const auto uses = [&variable](const Expr& coordinate) { return coordinate.uses(variable); };
        if (std::ranges::any_of(coordinates, uses)) value = bad_indices_.spoil(value, doubt);
      }
      return value;
    };

    std::vector<Scalar> values(nest.code.size());
    for (const Stage& stage : nest.stages) {
      if (!stage.axes.empty()) {
        const Coords inner = builder_.begin_stage(extents_of(stage.axes), stage.ordered);
        bad_indices_.begin_stage();
        for (std::size_t axis = 0; axis < inner.size(); ++axis) variables[stage.axes[axis].atom()->id] = inner[axis];
      }
      for (int index = stage.begin; index < stage.end; ++index) {
        Instruction instruction = nest.code[index];
        const Expr own_guard = rewrite(instruction.guard);
        if (instruction.opcode == Opcode::as_index) {
          const Atom& variable = *instruction.at[0].atom();
          variables[variable.id] =
              bad_indices_.as_index(values[instruction.args[0]], rewrite(variable.a), both(guard, own_guard),
                                    doubts.emplace_back(instruction.at[0], std::nullopt).second);
          continue;
        }
        for (Expr& coordinate : instruction.at) coordinate = rewrite(coordinate);
        instruction.guard = own_guard;
        if (instruction.opcode == Opcode::load) {
          values[index] =
              through(nest.code[index].at, load(analysis_.node(id).inputs[instruction.slot], instruction, guard));
        } else if (instruction.opcode == Opcode::store) {
          on_store(instruction, through(nest.code[index].at, values[instruction.args[0]]));
        } else {
          values[index] = emit(std::move(instruction), values);
        }
      }
      if (!stage.axes.empty()) {
        builder_.end_stage();
        bad_indices_.end_stage();
        computed_.clear();
      }
    }
  }

  /// Copies an instruction whose arguments are among `values`.
  Scalar emit(Instruction instruction, const std::vector<Scalar>& values) {
    const std::vector<int> args = instruction.args;
    const bool reduces = instruction.opcode == Opcode::reduce;  // Its result lies beyond its arguments' stage.
    for (int& arg : instruction.args) arg = values[arg].id;
    Scalar result = builder_.emit(std::move(instruction));
    if (reduces) return result;
    for (const int arg : args) result = bad_indices_.spoil(result, bad_indices_.doubt_of(values[arg]));
    return result;
  }

  Scalar load(ValueId value, const Instruction& load, const Expr& outer_guard) {
    const Expr guard = both(outer_guard, load.guard);
    if (guard == 0) return builder_.constant(load.dtype, 0.0);
    const Scalar element = read(value, load.at, guard);
    if (load.guard == 1 || memory_(value) != nullptr) return element;
    return select(load.guard, element, builder_.constant(load.dtype, 0.0));
  }

  /// Carries one element of the chain's first node through the others, and stores it.
  void finish_chain(std::span<const int> chain, Scalar value, const Coords& at) {
    value.dtype = compute_type(value.dtype);
    in_epilogue_[chain[0]] = {at, 1, value};
    for (const int id : chain.subspan(1)) {
      const Node& node = analysis_.node(id);
      const ValueId source =
          *std::ranges::find_if(node.inputs, [&](ValueId v) { return in_epilogue_.contains(v.node); });
      Element element = in_epilogue_[source.node];
      const Coords from = element.at;
      if (const auto* transpose = std::get_if<op::Transpose>(&node.op)) {
        for (std::size_t axis = 0; axis < from.size(); ++axis) element.at[axis] = from[transpose->order[axis]];
      } else if (is<op::Reshape>(node.op)) {
        element.at = unflatten(dot(from, dense_strides(analysis_.graph().type(source).shape)), node.results[0].shape);
      }
      element.value = compute(id, element.at, 1);
      in_epilogue_[id] = std::move(element);
    }

    Element last = in_epilogue_[chain.back()];
    // Libraries can write through strides, but not through coordinates.
    Operand& output = fused_.task.outputs[0];
    if (fused_.task.anchor && (last.at != builder_.axes() || output.shape != extents_)) {
      if (auto strided = restride(output, last.at, builder_.axes(), extents_)) {
        output = std::move(*strided);
        last.at = builder_.axes();
      }
    }
    builder_.store(0, last.at, last.value);
    if (passenger_ >= 0) builder_.store(1, last.at, in_epilogue_[passenger_].value);
  }

  void add_input(const Place& place) {
    fused_.task.inputs.push_back(place.operand);
    fused_.inputs.push_back(place.buffer);
  }

  Fused finish() {
    fused_.task.nest = builder_.finish();
    std::ranges::sort(involved_);
    for (const int id : involved_) {
      for (const std::string& origin : analysis_.node(id).origins) {
        if (std::ranges::count(fused_.origins, origin) == 0) fused_.origins.push_back(origin);
      }
    }
    return std::move(fused_);
  }

  const Analysis& analysis_;
  const Memory& memory_;
  NestBuilder builder_;
  BadIndices bad_indices_{builder_};
  Shape extents_;
  int passenger_ = -1;
  Fused fused_;
  std::map<ValueId, int> slots_;
  std::map<int, std::vector<Element>> computed_;
  std::map<int, Element> in_epilogue_;
  std::vector<int> involved_;
};

}  // namespace

Fused fuse_value(const Analysis& analysis, const Memory& memory, ValueId value, const Shape& extents, const Place& to) {
  return Fuser(analysis, memory, extents, {&to, 1}).write(value);
}

Fused fuse_chain(const Analysis& analysis, const Memory& memory, std::span<const int> chain,
                 std::span<const Place> operands, std::span<const Place> to, int passenger) {
  const Node& root = analysis.node(chain[0]);
  const Shape extents = is_heavy(root.op) ? root.results[0].shape : extents_of(analysis.nest(chain[0]).axes);
  return Fuser(analysis, memory, extents, to).run(chain, operands, passenger);
}

}  // namespace ingot
