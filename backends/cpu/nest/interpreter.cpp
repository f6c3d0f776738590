#include "cpu/nest/interpreter.h"

#include "cpu/host/memory.h"
#include "cpu/host/threads.h"
#include "cpu/nest/flatten.h"
#include "cpu/nest/program.h"

namespace ingot::cpu {
namespace {

/// Less work than this is not worth handing to another thread.
constexpr double kGrainNanoseconds = 8000;
/// Several pieces for each thread, so that one that is held up delays little.
constexpr int kPiecesPerThread = 4;

using Counters = std::span<const Program::Counter>;

std::int64_t trips_of(Counters counters) {
  std::int64_t trips = 1;
  for (const auto& counter : counters) trips *= counter.trips;
  return trips;
}

void move_to(const Program::Counter& counter, std::int64_t origin, Frame& frame) {
  *frame.values<std::int64_t>(counter.origin) = origin;
  if (counter.role == Role::scalar) return;
  (counter.role == Role::rows ? frame.rows : frame.columns) = std::min(counter.step, counter.extent - origin);
}

/// Calls `body` for `count` blocks, in row-major order from the one numbered `first`.
template <class Body>
void for_blocks(Counters counters, std::int64_t first, std::int64_t count, Frame& frame, const Body& body) {
  if (count == 0) return;
  for (auto counter = counters.rbegin(); counter != counters.rend(); ++counter) {
    move_to(*counter, first == 0 ? 0 : first % counter->trips * counter->step, frame);
    if (first != 0) first /= counter->trips;
  }
  while (body(), --count > 0) {
    for (auto counter = counters.rbegin();; ++counter) {
      const std::int64_t next = *frame.values<std::int64_t>(counter->origin) + counter->step;
      move_to(*counter, next < counter->extent ? next : 0, frame);
      if (next < counter->extent) break;
    }
  }
}

void run(const Program::Steps& steps, Frame& frame) {
  for (const auto& step : steps) step(frame);
}

void run_blocks(const Program& program, std::int64_t first, std::int64_t count, Frame frame) {
  for (std::size_t i = 0; i < program.homes.size(); ++i) frame.registers[i] = frame.storage + program.homes[i];
  run(program.prologue, frame);
  for_blocks(program.counters, first, count, frame, [&] {
    for (const Program::Stage& stage : program.stages) {
      run(stage.before, frame);
      for_blocks(stage.counters, 0, trips_of(stage.counters), frame, [&] { run(stage.body, frame); });
    }
  });
}

}  // namespace

bool is_empty(const Task& task, const Bindings& symbols) {
  return std::ranges::any_of(extents_of(task.nest.axes),
                             [&](const Expr& extent) { return extent.evaluate(symbols) <= 0; });
}

BoundKernel bind_nest(const Task& task, const Bindings& symbols, int threads) {
  if (is_empty(task, symbols)) return {0, [](const Launch&) {}};
  const Nest nest = flatten(task, symbols);
  const Schedule schedule = choose_schedule(nest);
  const auto program = std::make_shared<const Program>(make_program(task, nest, schedule));

  const std::int64_t blocks = trips_of(program->counters);
  const auto most_pieces =
      static_cast<std::int64_t>(std::clamp(schedule.nanoseconds / kGrainNanoseconds, 1.0, static_cast<double>(blocks)));
  const int limit = most_pieces > 1 ? thread_limit(threads) : 1;
  Workspace workspace;
  const auto registers = workspace.reserve<void*>(program->homes.size(), limit);
  const auto storage = workspace.reserve<std::byte>(program->storage_bytes, limit);
  return {workspace.bytes(), [=](const Launch& launch) {
            const int team = thread_share(launch.threads, limit);
            const Split pieces{blocks, team == 1 ? 1 : std::min<std::int64_t>(most_pieces, team * kPiecesPerThread)};
            for_each_item(team, pieces.parts, [&](std::int64_t piece, int thread) {
              run_blocks(*program, pieces.begin(piece), pieces.size(piece),
                         {registers.in(launch, thread), storage.in(launch, thread), program->homes.data(),
                          launch.buffers.data(), launch.fault});
            });
          }};
}

}  // namespace ingot::cpu
