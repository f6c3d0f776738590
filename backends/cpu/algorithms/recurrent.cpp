// Recurrent layers. In each step, a thread takes one panel of units through all their gates, for the whole batch.
#include <algorithm>

#include "base/rounding.h"
#include "cpu/algorithms/algorithms.h"
#include "cpu/heavy/panels.h"
#include "cpu/host/threads.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/gemm.h"

namespace ingot::cpu {
namespace {

using Cell = op::Recurrent::Cell;

/// For each direction and gate.
std::vector<Panels> pack_gates(const Operand& weights, const void* data) {
  const std::int64_t size = weights.shape[2].offset();
  std::vector<Panels> all;
  for (std::int64_t first = 0; first < product(weights.shape).offset(); first += size * size)
    all.emplace_back(View{weights.dtype, {size, size}, {1, size}, first}, data);
  return all;
}

class Recurrence {
 public:
  Recurrence(const Task& task, std::shared_ptr<const std::vector<Panels>> packed, const Bindings& symbols, int threads,
             Workspace& workspace)
      : task_(task),
        layer_(*task.runs<op::Recurrent>()),
        packed_(std::move(packed)),
        shape_(evaluate(task.outputs[0].shape, symbols)),
        limit_(batch_ * size_ * size_ * ways_ * layer_.gates() < kLeastShared ? 1 : thread_limit(threads)),
        hidden_(workspace.reserve<float>(2 * lines_ * size_)),
        memory_(workspace.reserve<float>(lines_ * size_)),
        sums_(workspace.reserve<float>(5 * batch_ * width_, limit_)) {
    for (const int slot : {op::Recurrent::kGates, op::Recurrent::kBias, op::Recurrent::kStates})
      sources_.emplace_back(slot, View::of(task.inputs[slot], symbols), true, threads, workspace);
  }

  void operator()(const Launch& launch) const {
    const auto own = packed_ ? std::vector<Panels>() : pack_gates(task_.inputs[1], launch.buffers[1]);
    const Data data{launch, packed_ ? *packed_ : own, sources_[0].fetch(launch), sources_[1].fetch(launch)};
    const std::int64_t count = lines_ * size_, panels = divide_up(size_, width_);
    const float* first = sources_[2].fetch(launch);
    std::copy_n(first, count, hidden_.in(launch));
    if (layer_.cell == Cell::lstm) std::copy_n(first + count, count, memory_.in(launch));
    const int threads = thread_share(launch.threads, limit_);
    if (threads <= ways_) {  // Then each keeps one direction's weights in its cache, and waits for no other.
      for_each_item(threads, ways_, [&](std::int64_t way, int thread) {
        for (std::int64_t step = 0; step < steps_; ++step) {
          // Back and forth, to start on the weights that were used last.
          for (std::int64_t i = 0; i < panels; ++i)
            advance(data, step, way, step % 2 == 0 ? i : panels - 1 - i, sums_.in(launch, thread));
        }
      });
    }
    for (std::int64_t step = 0; step < steps_ && threads > ways_; ++step) {
      for_each_item(threads, ways_ * panels, [&](std::int64_t item, int thread) {
        advance(data, step, item / panels, item % panels, sums_.in(launch, thread));
      });
    }
    store(launch, 1, 0, hidden_.in(launch) + steps_ % 2 * count, count);
    if (layer_.cell == Cell::lstm) store(launch, 1, count, memory_.in(launch), count);
  }

 private:
  static constexpr std::int64_t kLeastShared = 1 << 17;  // Of multiplications in a step.

  struct Data {
    const Launch& launch;
    const std::vector<Panels>& weights;
    const float *gates, *bias;
  };

  void store(const Launch& launch, int slot, std::int64_t at, const float* values, std::int64_t count) const {
    const DType dtype = task_.outputs[slot].dtype;
    void* const to = static_cast<std::byte*>(launch.buffers[task_.inputs.size() + slot]) + at * size_of(dtype);
    if (dtype == DType::f32) return static_cast<void>(std::copy_n(values, count, static_cast<float*>(to)));
    elementwise_kernels().conversion(DType::f32, dtype)(to, {values}, count);
  }

  void advance(const Data& data, std::int64_t count, std::int64_t way, std::int64_t panel, float* sums) const {
    const std::int64_t step = layer_.reverse || way == 1 ? steps_ - 1 - count : count, gates = layer_.gates();
    const std::int64_t first = panel * width_, units = std::min(width_, size_ - first), tile = batch_ * width_;
    const float* last = hidden_.in(data.launch) + (count % 2 * lines_ + way * batch_) * size_;
    float* const next = hidden_.in(data.launch) + ((count + 1) % 2 * lines_ + way * batch_) * size_;
    float* const memory = memory_.in(data.launch) + way * batch_ * size_;
    const auto row_of = [&](std::int64_t item) { return (step * batch_ + item) * ways_ + way; };
    // Visits each unit's place among the sums and among the states.
    const auto each = [&](const auto& visit) {
      for (std::int64_t item = 0; item < batch_; ++item) {
#pragma omp simd
        for (std::int64_t unit = 0; unit < units; ++unit) visit(item * width_ + unit, item * size_ + first + unit);
      }
    };
    const auto add_input = [&](std::int64_t gate) {
      for (std::int64_t item = 0; item < batch_; ++item) {
        float* const row = sums + gate * tile + item * width_;
        add_(row, {row, data.gates + (row_of(item) * gates + gate) * size_ + first}, units);
      }
    };
    const auto apply = [&](Primitive function, std::int64_t gate, std::int64_t tiles = 1) {
      function(sums + gate * tile, {sums + gate * tile}, tiles * tile);
    };

    std::fill_n(sums, 5 * tile, 0.F);
    for (std::int64_t gate = 0; gate < gates; ++gate) {
      for (std::int64_t item = 0; item < batch_; ++item)
        std::copy_n(data.bias + (way * gates + gate) * size_ + first, units, sums + gate * tile + item * width_);
      gemm_kernels().multiply({.a = last,
                               .a_stride = size_,
                               .b = data.weights[way * gates + gate].at(panel, 0),
                               .sums = sums + gate * tile,
                               .sums_stride = width_,
                               .rows = batch_,
                               .depth = size_,
                               .accumulate = true});
      if (layer_.cell != Cell::gru || gate < 2) add_input(gate);
    }
    float* const result = sums + 4 * tile;
    if (layer_.cell == Cell::lstm) {
      apply(sigmoid_, 0, 3);
      apply(tanh_, 3);
      each([&](auto i, auto unit) {
        result[i] = sums[2 * tile + i] = sums[2 * tile + i] * memory[unit] + sums[i] * sums[3 * tile + i];
      });
      apply(tanh_, 4);
      each([&](auto i, auto /*unit*/) { result[i] *= sums[tile + i]; });
    } else if (layer_.cell == Cell::gru) {
      apply(sigmoid_, 0, 2);
      each([&](auto i, auto /*unit*/) { sums[2 * tile + i] *= sums[tile + i]; });
      add_input(2);
      apply(tanh_, 2);
      each([&](auto i, auto unit) { result[i] = (1 - sums[i]) * sums[2 * tile + i] + sums[i] * last[unit]; });
    } else {
      if (layer_.cell == Cell::tanh) apply(tanh_, 0);
      each([&](auto i, auto /*unit*/) { result[i] = layer_.cell == Cell::relu && sums[i] < 0 ? 0 : sums[i]; });
    }

    const auto* lengths = task_.inputs.size() > op::Recurrent::kLengths
                              ? static_cast<const std::int64_t*>(data.launch.buffers[op::Recurrent::kLengths])
                              : nullptr;
    for (std::int64_t item = 0; item < batch_; ++item) {
      const bool is_active = lengths == nullptr || step < lengths[item];
      const std::int64_t at = item * size_ + first;
      float* const row = result + item * width_;
      std::copy_n(is_active ? row : last + at, units, next + at);
      if (is_active && layer_.cell == Cell::lstm) std::copy_n(row - 2 * tile, units, memory + at);
      if (!is_active) std::fill_n(row, units, 0.F);
      store(data.launch, 0, row_of(item) * size_ + first, row, units);
    }
  }

  const Task& task_;
  op::Recurrent layer_;
  std::shared_ptr<const std::vector<Panels>> packed_;  // Null if the weights are not constant.
  Extents shape_;
  std::int64_t steps_ = shape_[0], batch_ = shape_[1], ways_ = shape_[2], size_ = shape_[3], lines_ = ways_ * batch_;
  std::int64_t width_ = gemm_kernels().panel;
  Primitive add_ = elementwise_kernels().function(Fn::add), sigmoid_ = elementwise_kernels().function(Fn::sigmoid),
            tanh_ = elementwise_kernels().function(Fn::tanh);
  int limit_;
  Region<float> hidden_, memory_, sums_;
  std::vector<Source> sources_;
};

}  // namespace

Binder load_recurrent(const Task& task, Constants constants) {
  const auto packed = task.inputs[1].constant
                          ? std::make_shared<const std::vector<Panels>>(pack_gates(task.inputs[1], constants[1]))
                          : nullptr;
  return [&task, packed](const Bindings& symbols, int threads) {
    if (task.outputs[0].shape[1].evaluate(symbols) == 0) return BoundKernel{0, [](const Launch&) {}};
    Workspace workspace;
    Recurrence recurrence(task, packed, symbols, threads, workspace);
    return BoundKernel{workspace.bytes(), std::move(recurrence)};
  };
}

}  // namespace ingot::cpu
