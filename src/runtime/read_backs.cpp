#include "runtime/read_backs.h"

#include <algorithm>
#include <limits>

#include "base/timer.h"

namespace ingot {
namespace {

constexpr std::int64_t kUnwritten = std::numeric_limits<std::int64_t>::min();

bool binds_dims(const Step& step) { return step.host_op && is<op::BindDims>(*step.host_op); }

}  // namespace

ReadBacks find_read_backs(const Plan& plan) {
  ReadBacks found;
  for (const Step& step : plan.steps) {
    if (!binds_dims(step)) continue;
    const auto& [kind, index, type] = plan.buffers[step.inputs[0]];
    if (kind == Buffer::Kind::scratch &&
        provably(less_equal(product(type.shape) * size_of(type.dtype), kBufferAlignment)))
      found.try_emplace(step.inputs[0]);
  }
  std::map<int, int> writers;
  for (const Step& step : plan.steps) {
    for (const int buffer : binds_dims(step) ? std::vector<int>() : step.inputs) found.erase(buffer);
    for (const int buffer : step.outputs) {
      if (step.host_op) found.erase(buffer);
      if (!found.contains(buffer)) continue;
      const std::vector<Instruction>& code = plan.routines[step.routine].task.nest.code;
      found[buffer].is_written_once = ++writers[buffer] == 1 && plan.buffers[buffer].type.dtype == DType::i64 &&
                                      std::ranges::count(code, Opcode::reload, &Instruction::opcode) == 0;
    }
  }
  return found;
}

void mark_as_unwritten(void* sizes) {
  std::fill_n(static_cast<std::int64_t*>(sizes), kBufferAlignment / sizeof kUnwritten, kUnwritten);
}

void wait_for_sizes(const void* sizes, std::int64_t count, const RunState& state) {
  // After this long the few microseconds no longer matter, and only the stream can report a failure.
  constexpr double kMostMilliseconds = 1;
  const Timer timer;
  for (const volatile std::int64_t& size : std::span(static_cast<const volatile std::int64_t*>(sizes), count)) {
    while (size == kUnwritten) {
      if (timer.milliseconds() > kMostMilliseconds) return state.executor.synchronize(state.stream);
    }
  }
}

}  // namespace ingot
