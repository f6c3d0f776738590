// Running whole tasks, and samples of them.
#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <set>

#include "ir/kept_result.h"
#include "ir/nest_builder.h"
#include "lower/lower.h"
#include "reference/algorithms.h"
#include "reference/interpreter.h"

namespace ingot::reference {
namespace {

std::set<std::int64_t> some_of(std::int64_t points, int count) {
  if (points == 0) return {};
  std::set<std::int64_t> chosen{points - 1};
  if (count > 1) chosen.insert(0);
  std::mt19937_64 random(points);
  for (int i = 2; i < count; ++i) chosen.insert(static_cast<std::int64_t>(random() % points));
  return chosen;
}

/// The parallel axes along which points may store to one element, because the data says where they store.
std::vector<int> colliding_axes(const Nest& nest) {
  std::vector<int> axes;
  for (const Instruction& store : nest.code) {
    if (store.opcode != Opcode::store) continue;
    bool follows_data = false;
    for (const Expr& coordinate : store.at) {
      coordinate.for_each_leaf([&](const Atom& leaf) {
        follows_data |= leaf.kind == Atom::Kind::variable && leaf.id >= kFirstDataVariable;
      });
    }
    for (int axis = 0; follows_data && axis < std::ssize(nest.axes); ++axis) {
      if (std::ranges::count(store.at, nest.axes[axis]) + std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    }
  }
  return axes;
}

/// A whole row of an attention costs little more than one of its elements.
struct KnownRows {
  std::mutex mutex;
  Record elements;
};

/// A task made ready to run. Outputs have no buffer when only samples are taken.
struct Prepared {
  Nest nest;
  Memory memory;
  Work work;
  Extents extents;  ///< Of the nest's parallel axes.

  /// With `first`, the task is the second of a pair.
  Prepared(const Task& task, std::span<const void* const> buffers, const Bindings& symbols, Prepared* first = nullptr) {
    std::size_t slot = first != nullptr ? first->memory.inputs.size() - 1 : 0;
    const auto next = [&] { return slot < buffers.size() ? buffers[slot++] : nullptr; };
    for (const Operand& input : task.inputs) memory.inputs.push_back(Array::of(input, next(), symbols));
    for (const Operand& output : task.outputs) memory.outputs.push_back(Array::of(output, next(), symbols));
    if (first != nullptr) {  // In a dense array, an element's address is the number of the point that stores it.
      const Operand& middle = task.inputs[0];
      memory.inputs[0] = Array::of({middle.dtype, middle.shape, dense_strides(middle.shape)}, nullptr, symbols);
      memory.inputs[0].compute = [first](std::int64_t point) { return first->samples_at({point}).at(0).value; };
    }
    const bool attends = task.anchor && is<op::Attention>(*task.anchor);
    if (attends && !is_quantised(task.outputs[0].dtype)) {
      work = prepare_attention(std::get<op::Attention>(*task.anchor), task.anchor_inputs, memory, symbols);
      return;
    }
    nest = attends ? after_attention(task, symbols) : without_anchor(task).nest;
    work = prepare_nest(nest, memory, symbols);
    extents = ingot::evaluate(extents_of(nest.axes), symbols);
    if (task.has_spare_rows()) leave_out_rows(task.row_axes, memory.inputs.back());
    if (attends && std::get<op::Attention>(*task.anchor).packed == op::Attention::Packed::everything)
      leave_out_rows({2}, memory.inputs[op::Attention::kGaps]);
  }

  /// As many as the last of `counts` says. Nothing is then expected of them, and whatever wrongly reads them shows.
  void leave_out_rows(const Ints& axes, const Array& counts) {
    std::int64_t rows = 1;
    for (const std::int64_t axis : axes) rows *= extents[axis];
    const std::int64_t live = rows - load_number(counts.data, counts.dtype, counts.bounds().max).integer;
    work.run = [live, axes, extents = extents, run = work.run](std::int64_t begin, std::int64_t end) {
      Extents at(extents.size());
      const auto is_live = [&](std::int64_t point) {
        locate(point, extents, at.data());
        std::int64_t row = 0;
        for (const std::int64_t axis : axes) row = row * extents[axis] + at[axis];
        return row < live;
      };
      bool in_range = true;
      for (std::int64_t stop = begin; begin < end; begin = ++stop) {
        while (stop < end && is_live(stop)) ++stop;
        if (begin < stop) in_range &= run(begin, stop);
      }
      return in_range;
    };
  }

  /// An attention's epilogue, which reads its result from one more input.
  Nest after_attention(const Task& task, const Bindings& symbols) {
    const Shape shape = extents_of(task.nest.axes);
    Array result = Array::of({DType::f32, shape, dense_strides(shape)}, nullptr, symbols);
    result.compute = [operands = Memory{memory.inputs, {result}}, attention = std::get<op::Attention>(*task.anchor),
                      inputs = task.anchor_inputs, symbols,
                      known = std::make_shared<KnownRows>()](std::int64_t element) {
      const std::scoped_lock lock(known->mutex);
      if (!known->elements.contains({0, element})) {
        Memory own = operands;
        own.record = &known->elements;
        const std::int64_t row = element / own.outputs[0].shape.back();
        prepare_attention(attention, inputs, own, symbols).run(row, row + 1);
      }
      return known->elements[{0, element}];
    };
    Nest epilogue = task.nest;
    Instruction& anchor = *std::ranges::find(epilogue.code, Opcode::anchor, &Instruction::opcode);
    anchor.opcode = Opcode::load;
    anchor.slot = static_cast<int>(memory.inputs.size());
    anchor.at = epilogue.axes;
    memory.inputs.push_back(std::move(result));
    return epilogue;
  }

  std::vector<Sample> samples_at(const std::set<std::int64_t>& points) {
    Record record;
    memory.record = &record;
    for (const std::int64_t point : points) work.run(point, point + 1);
    memory.record = nullptr;
    std::vector<Sample> samples;
    for (const auto& [place, value] : record) samples.push_back({place.first, place.second, value});
    return samples;
  }

  std::vector<Sample> sample(int count, std::minstd_rand* noise) {
    memory.noise = noise;
    const std::vector<int> free = colliding_axes(nest);
    if (free.empty()) return samples_at(some_of(work.points, count));

    // Any point that differs only on those axes may be the one whose store lasts.
    constexpr std::int64_t kUsualPoints = 100'000;
    const Shape strides = dense_strides(to_shape(extents));
    Extents free_extents;
    for (const int axis : free) free_extents.push_back(extents[axis]);
    count = static_cast<int>(
        std::clamp<std::int64_t>(kUsualPoints / std::max<std::int64_t>(count_of(free_extents), 1), 1, count));
    std::vector<Sample> samples;
    for (std::int64_t point : some_of(work.points, count)) {
      for (const int axis : free) point -= point / strides[axis].offset() % extents[axis] * strides[axis].offset();
      Extents at(free.size());
      do {
        std::int64_t rival = point;
        for (std::size_t i = 0; i < at.size(); ++i) rival += at[i] * strides[free[i]].offset();
        std::ranges::copy(samples_at({rival}), std::back_inserter(samples));
      } while (reference::advance(free_extents, at.data()));
    }
    std::ranges::stable_sort(samples, {}, [](const Sample& one) { return std::pair(one.slot, one.address); });
    return samples;
  }
};

/// The points of a pair's first task that make about `count` of the elements that it keeps.
std::set<std::int64_t> some_kept_points(const Task& pair, const Bindings& symbols, int count) {
  const Shape shape = to_shape(evaluate(pair.outputs[1].shape, symbols)), &whole = pair.parts[0].outputs[0].shape;
  const Shape strides = thinned({.shape = whole, .strides = dense_strides(whole)}, kept_steps(pair)).strides;
  std::set<std::int64_t> points;
  for (const std::int64_t element : some_of(product(shape).offset(), count))
    points.insert(dot(unflatten(element, shape), strides).evaluate(symbols));
  return points;
}

bool run_pair(const Task& pair, std::span<void* const> buffers, const Bindings& symbols) {
  const Operand& middle = pair.parts[0].outputs[0];
  const Tensor spare(middle.dtype, {std::max<std::int64_t>(Array::of(middle, nullptr, symbols).bounds().max + 1, 0)});
  const auto split = buffers.begin() + std::ssize(pair.parts[0].inputs);
  std::vector<void*> first(buffers.begin(), split), second(split, buffers.begin() + std::ssize(pair.inputs) + 1);
  first.push_back(spare.data());
  second.insert(second.begin(), first.back());
  const bool in_range = run(pair.parts[0], first, symbols);
  if (pair.keeps_first_result()) {
    const Operand& kept = pair.outputs[1];
    NestBuilder copy(kept.shape);
    copy.store(0, copy.axes(), copy.load(0, compute_type(kept.dtype), copy.axes()));
    run({.nest = copy.finish(), .inputs = {kept}, .outputs = {kept}}, std::array{spare.data(), buffers.back()},
        symbols);
  }
  return run(pair.parts[1], second, symbols) && in_range;
}

/// A buffer for each operand that the wiring of a bypass numbers.
struct Wires {
  Wires(const Task& bypass, std::span<const void* const> given, const Bindings& symbols) : bypass(bypass) {
    for (const void* buffer : given) buffers.push_back(const_cast<void*>(buffer));
    for (std::size_t i = 0; i < bypass.members.size(); ++i) {
      const auto wire = static_cast<std::size_t>(bypass.wiring[i].back());
      if (wire < given.size()) continue;
      const Operand& result = bypass.members[i].outputs[0];
      const Extents count{std::max<std::int64_t>(Array::of(result, nullptr, symbols).bounds().max + 1, 0)};
      buffers.resize(std::max(buffers.size(), wire + 1));
      buffers[wire] = spares.emplace_back(result.dtype, count).data();
    }
  }

  std::vector<void*> of(int member) const {
    std::vector<void*> own;
    for (const std::int64_t wire : bypass.wiring[member]) own.push_back(buffers[wire]);
    return own;
  }

  const Task& bypass;
  std::vector<void*> buffers;
  std::vector<Tensor> spares;
};

/// Members without anchors are cheap, and run in full. The others work out only what is read.
std::vector<Sample> sample_bypass(const Task& bypass, std::span<const void* const> inputs, const Bindings& symbols,
                                  int count, std::minstd_rand* noise) {
  const Wires wires(bypass, inputs.first(bypass.inputs.size()), symbols);
  std::map<int, Prepared> prepared;
  std::vector<Sample> samples;
  for (int i = 0; i < std::ssize(bypass.members); ++i) {
    const Task& member = bypass.members[i];
    const std::vector<void*> buffers = wires.of(i);
    if (!member.anchor) run(member, buffers, symbols);
    Prepared& own = prepared.try_emplace(i, member, buffers, symbols).first->second;
    own.memory.noise = noise;
    for (int slot = 0; slot < std::ssize(member.inputs); ++slot) {
      const int maker = bypass.maker_of(i, slot);
      if (maker < 0 || !bypass.members[maker].anchor) continue;
      const Operand& read = member.inputs[slot];
      own.memory.inputs[slot] = Array::of({read.dtype, read.shape, dense_strides(read.shape)}, nullptr, symbols);
      own.memory.inputs[slot].compute = [&first = prepared.at(maker)](std::int64_t point) {
        return first.samples_at({point}).at(0).value;
      };
    }
    if (bypass.is_internal(i)) continue;
    const auto slot = static_cast<int>(bypass.wiring[i].back() - std::ssize(bypass.inputs));
    for (const Sample& each : own.sample(count, noise)) samples.push_back({slot, each.address, each.value});
  }
  return samples;
}

std::vector<Tensor> borrowed(std::span<const Operand> operands, std::span<const void* const> buffers,
                             const Bindings& symbols) {
  std::vector<Tensor> tensors;
  for (const Operand& operand : operands) {
    tensors.push_back(Tensor::borrow(const_cast<void*>(buffers[tensors.size()]), operand.dtype,
                                     ingot::evaluate(operand.shape, symbols)));
  }
  return tensors;
}

std::vector<Sample> sample_algorithm(const Task& task, std::span<const void* const> buffers, const Bindings& symbols,
                                     int count) {
  const std::vector<Tensor> inputs = borrowed(task.inputs, buffers, symbols);
  std::vector<Tensor> outputs;
  for (const Operand& output : task.outputs) outputs.emplace_back(output.dtype, ingot::evaluate(output.shape, symbols));
  std::vector<Sample> samples;
  if (const auto* fourier = task.runs<op::Fourier>()) {
    const Spectrum spectrum(*fourier, inputs[0], outputs[0].shape());
    for (const std::int64_t at : some_of(outputs[0].count(), count)) samples.push_back({0, at, {.real = spectrum[at]}});
    return samples;
  }
  const auto take = [&](int slot, std::int64_t first, std::int64_t among) {
    const Tensor& output = outputs[slot];
    for (const std::int64_t at : some_of(among, count))
      samples.push_back({slot, first + at, load_number(output.data(), output.dtype(), first + at)});
  };
  // Random weights make a long recurrence chaotic, so only the first steps of each direction can be foretold.
  constexpr std::int64_t kForetold = 2;
  const auto* layer = task.runs<op::Recurrent>();
  if (layer != nullptr && outputs[0].shape()[0] > 2 * kForetold) {
    recur(*layer, inputs, outputs, kForetold);
    const Extents& shape = outputs[0].shape();
    for (const std::int64_t step : {kForetold - 1, shape[0] - kForetold}) {
      const bool is_backward = step >= kForetold;
      if (shape[2] == 1 && is_backward != layer->reverse) continue;
      for (const std::int64_t item : some_of(shape[1], 4))
        take(0, ((step * shape[1] + item) * shape[2] + (is_backward ? shape[2] - 1 : 0)) * shape[3], shape[3]);
    }
    return samples;
  }
  run_algorithm(*task.algorithm, inputs, outputs);
  for (int slot = 0; slot < std::ssize(outputs); ++slot) take(slot, 0, outputs[slot].count());
  return samples;
}

}  // namespace

bool run(const Task& task, std::span<void* const> buffers, const Bindings& symbols) {
  if (task.is_pair()) return run_pair(task, buffers, symbols);
  if (task.is_bypass()) {
    const Wires wires(task, buffers, symbols);
    bool in_range = true;
    for (int i = 0; i < std::ssize(task.members); ++i) in_range &= run(task.members[i], wires.of(i), symbols);
    return in_range;
  }
  if (task.algorithm) {
    run_algorithm(*task.algorithm, borrowed(task.inputs, buffers, symbols),
                  borrowed(task.outputs, buffers.subspan(task.inputs.size()), symbols));
    return true;
  }
  const Prepared prepared(task, buffers, symbols);
  std::atomic<bool> in_range = true;
  for_each_chunk(prepared.work.points, prepared.work.cost, [&](std::int64_t begin, std::int64_t end) {
    if (!prepared.work.run(begin, end)) in_range = false;
  });
  return in_range;
}

std::vector<Sample> sample(const Task& task, std::span<const void* const> inputs, const Bindings& symbols, int count,
                           std::optional<unsigned> noise_seed) {
  if (task.algorithm) return sample_algorithm(task, inputs, symbols, count);
  std::minstd_rand generator(noise_seed.value_or(0));
  std::minstd_rand* noise = noise_seed ? &generator : nullptr;
  if (task.is_bypass()) return sample_bypass(task, inputs, symbols, count, noise);
  if (!task.is_pair()) return Prepared(task, inputs, symbols).sample(count, noise);
  Prepared first(task.parts[0], inputs, symbols);
  first.memory.noise = noise;
  std::vector<Sample> samples = Prepared(task.parts[1], inputs, symbols, &first).sample(count, noise);
  if (!task.keeps_first_result()) return samples;
  for (const Sample& kept : first.samples_at(some_kept_points(task, symbols, count))) {
    samples.push_back({1, kept.address, kept.value});
  }
  return samples;
}

}  // namespace ingot::reference
