// Running whole tasks, and samples of them.
#include <atomic>
#include <random>
#include <set>

#include "lower/lower.h"
#include "reference/interpreter.h"

namespace ingot::reference {
namespace {

/// A task made ready to run. Outputs have no buffer when only samples are taken.
struct Prepared {
  Nest nest;
  Memory memory;
  Work work;

  Prepared(const Task& task, std::span<const void* const> buffers, const Bindings& symbols) {
    std::size_t slot = 0;
    const auto next = [&] { return slot < buffers.size() ? buffers[slot++] : nullptr; };
    for (const Operand& input : task.inputs) memory.inputs.push_back(Array::of(input, next(), symbols));
    for (const Operand& output : task.outputs) memory.outputs.push_back(Array::of(output, next(), symbols));
    if (task.anchor && is<op::Attention>(*task.anchor)) {
      work = prepare_attention(std::get<op::Attention>(*task.anchor), task.anchor_inputs, memory);
    } else {
      nest = without_anchor(task).nest;
      work = prepare_nest(nest, memory, symbols);
    }
  }
};

}  // namespace

bool run(const Task& task, std::span<void* const> buffers, const Bindings& symbols) {
  const Prepared prepared(task, buffers, symbols);
  std::atomic<bool> in_range = true;
  for_each_chunk(prepared.work.points, prepared.work.cost, [&](std::int64_t begin, std::int64_t end) {
    if (!prepared.work.run(begin, end)) in_range = false;
  });
  return in_range;
}

std::vector<Sample> sample(const Task& task, std::span<const void* const> inputs, const Bindings& symbols, int count) {
  std::vector<Sample> samples;
  Prepared prepared(task, inputs, symbols);
  prepared.memory.samples = &samples;
  const std::int64_t points = prepared.work.points;
  if (points == 0) return samples;
  std::set<std::int64_t> chosen{0, points - 1};
  std::mt19937_64 random(points);
  for (int i = 2; i < count; ++i) chosen.insert(static_cast<std::int64_t>(random() % points));
  for (const std::int64_t point : chosen) prepared.work.run(point, point + 1);
  return samples;
}

}  // namespace ingot::reference
