#include "tune/workbench.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/memory.h"
#include "base/system.h"
#include "ir/sparsity.h"
#include "plan/memory.h"

namespace ingot {
namespace {

// The data repeats after a prime number of elements, so that no stride is likely to meet the same values twice.
constexpr std::int64_t kPeriod = 262147;
constexpr std::size_t kPoisonBytes = std::size_t{4} << 20;

Tensor random_values(DType dtype, std::int64_t count) {
  std::mt19937 random(static_cast<unsigned>(dtype));
  const Tensor values(DType::f32, {count});
  for (float& value : values.values<float>()) {
    const auto bits = static_cast<std::uint32_t>(random());
    const float magnitude = static_cast<float>((bits >> 8) + (1U << 16)) / static_cast<float>((1U << 24) + (1U << 16));
    const bool odd = (bits & 1) != 0;
    value = is_float(dtype) ? (odd && is_signed(dtype) ? -magnitude : magnitude) : static_cast<float>(odd);
    // Codes are small, so that their sums seldom saturate, but some differ as signed and unsigned.
    if (dtype == DType::i8 && (bits & 2) != 0) value = -value;
    if (dtype == DType::u8 && bits % 1021 == 0) value = 200;
  }
  // Values that survive rounding to any operand type, so that an epilogue such as exp() has no such error to magnify.
  return values.to(DType::bf16).to(DType::f32).to(dtype);
}

// Lays the inputs of each type end to end, and returns the bytes that each type takes.
std::map<DType, std::size_t> lay_out(const Problem& problem, std::vector<std::size_t>& offsets) {
  std::map<DType, std::size_t> ends;
  for (const Operand& input : problem.task.inputs) {
    offsets.push_back(ends[input.dtype]);
    ends[input.dtype] += align_up(reach_bytes(input, problem.symbols) + 1, kArenaAlignment);
  }
  return ends;
}

enum class Special : std::uint8_t {
  no,
  pruned,
  zeros,  ///< Counts of rows to leave out, so that kernels are chosen for full batches.
  large,  ///< What scales an attention's result, which is a mean of small values, so that its codes are not all 0.
};

Special special_of(const Task& task, int slot) {
  if (task.inputs[slot].sparse_axis) return Special::pruned;
  if (std::ranges::count(row_counting_inputs(task), slot) > 0) return Special::zeros;
  return rounds_attention(task) && slot == task.anchor_inputs && is_float(task.inputs[slot].dtype) ? Special::large
                                                                                                   : Special::no;
}

std::string key_of_special(const Problem& problem, int slot) {
  const Operand& input = problem.task.inputs[slot];
  return fmt::format("{} {} {} {} {} {} {} {}", static_cast<int>(special_of(problem.task, slot)), slot,
                     name_of(input.dtype), input.shape, input.strides, input.offset, input.sparse_axis.value_or(-1),
                     reach_bytes(input, problem.symbols));
}

}  // namespace

std::size_t reach_bytes(const Operand& operand, const Bindings& symbols) {
  std::int64_t last = operand.offset.evaluate(symbols);
  for (std::size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const std::int64_t extent = operand.shape[axis].evaluate(symbols);
    if (extent <= 0) return 0;
    last += std::max<std::int64_t>((extent - 1) * operand.strides[axis].evaluate(symbols), 0);
  }
  return bytes_of(operand.dtype, {last + 1});
}

Workbench::Workbench(Executor& executor, std::span<const Problem> problems) : executor_(executor) {
  const auto entered = executor.enter();
  stream_ = executor.create_stream();
  std::map<DType, std::size_t> sizes;
  for (const Problem& problem : problems) {
    std::vector<std::size_t> offsets;
    for (const auto& [dtype, bytes] : lay_out(problem, offsets)) sizes[dtype] = std::max(sizes[dtype], bytes);
  }
  for (const auto& [dtype, bytes] : sizes) pools_[dtype] = make_pool(dtype, bytes);
  for (const Problem& problem : problems) {
    std::vector<std::size_t> offsets;
    lay_out(problem, offsets);
    for (int slot = 0; slot < std::ssize(offsets); ++slot) {
      if (special_of(problem.task, slot) == Special::no) continue;
      Pool& own = specials_[key_of_special(problem, slot)];
      if (!own.host.data)
        own = make_special(problem, slot, pools_.at(problem.task.inputs[slot].dtype).host.begin() + offsets[slot]);
    }
  }

  const std::vector<std::byte> ones(kArenaAlignment, std::byte{0xff});
  poison_ = {executor.allocate(kPoisonBytes), kPoisonBytes};
  repeat(poison_.begin(), ones.data(), ones.size(), kPoisonBytes);
  executor.synchronize(stream());
}

Workbench::Pool Workbench::make_pool(DType dtype, std::size_t bytes) const {
  const Tensor pattern = random_values(dtype, std::min<std::int64_t>(kPeriod, bytes / size_of(dtype)));
  const std::size_t period = pattern.bytes();
  const Memory host{allocate_host(bytes), bytes};
  parallel_for(align_up(bytes, period) / period, [&](std::size_t i) {
    std::memcpy(host.begin() + i * period, pattern.data(), std::min(period, bytes - i * period));
  });
  if (is_host(executor_)) return {host, host};
  const Memory device{executor_.allocate(bytes), bytes};
  repeat(device.begin(), host.begin(), period, bytes);
  return {host, device};
}

Workbench::Pool Workbench::make_special(const Problem& problem, int slot, const std::byte* usual) const {
  const Operand& input = problem.task.inputs[slot];
  const std::size_t bytes = align_up(reach_bytes(input, problem.symbols) + 1, kArenaAlignment);
  const Memory host{allocate_host(bytes), bytes};
  std::memcpy(host.begin(), usual, bytes);
  const Special special = special_of(problem.task, slot);
  if (special == Special::pruned) make_two_of_four(input, host.begin());
  if (special == Special::zeros) std::memset(host.begin(), 0, bytes);
  if (special == Special::large) {
    constexpr float kFactor = 256;
    const Extents count{static_cast<std::int64_t>(bytes / size_of(input.dtype))};
    const Tensor values = Tensor::borrow(host.begin(), input.dtype, count).to(DType::f64);
    for (double& value : values.values<double>()) value *= kFactor;
    std::memmove(host.begin(), values.to(input.dtype).data(), bytes);
  }
  if (is_host(executor_)) return {host, host};
  const Memory device{executor_.allocate(bytes), bytes};
  executor_.copy(device.begin(), host.begin(), bytes, stream());
  return {host, device};
}

// Copies the pattern once and then doubles it within the device, which is far faster than sending it all.
void Workbench::repeat(std::byte* device, const void* pattern, std::size_t period, std::size_t bytes) const {
  executor_.copy(device, pattern, std::min(period, bytes), stream());
  for (std::size_t done = period; done < bytes; done *= 2) {
    executor_.copy(device + done, device, std::min(done, bytes - done), stream());
  }
}

Workbench::Inputs Workbench::inputs(const Problem& problem) const {
  std::vector<std::size_t> offsets;
  lay_out(problem, offsets);
  Inputs inputs;
  for (int slot = 0; slot < std::ssize(offsets); ++slot) {
    const bool is_special = special_of(problem.task, slot) != Special::no;
    const Pool& pool =
        is_special ? specials_.at(key_of_special(problem, slot)) : pools_.at(problem.task.inputs[slot].dtype);
    const std::size_t offset = is_special ? 0 : offsets[slot];
    inputs.host.push_back(pool.host.begin() + offset);
    inputs.device.push_back(pool.device.begin() + offset);
  }
  return inputs;
}

std::byte* Workbench::scratch(std::size_t bytes) {
  bytes = std::max(bytes, kArenaAlignment);
  if (scratch_.bytes < bytes) {
    scratch_ = {};
    scratch_ = {executor_.allocate(bytes), bytes};
  }
  return scratch_.begin();
}

void Workbench::poison(std::byte* memory, std::size_t bytes) const {
  repeat(memory, poison_.begin(), poison_.bytes, bytes);
}

std::byte* Workbench::pinned(std::size_t bytes) {
  // Pinning is slow, so it is done in large steps.
  if (pinned_.bytes <= bytes) pinned_ = {executor_.allocate_pinned(2 * bytes + 1), 2 * bytes + 1};
  return pinned_.begin();
}

}  // namespace ingot
