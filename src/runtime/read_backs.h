// The small buffers that kernels write only for a BindDims to read. They lie on the host, which saves a copy.
#pragma once

#include <map>

#include "runtime/run_state.h"

namespace ingot {

struct ReadBack {
  /// Its elements then show by themselves that they have come, sooner than the stream says so.
  bool is_written_once = false;
};
/// By buffer.
using ReadBacks = std::map<int, ReadBack>;

ReadBacks find_read_backs(const Plan& plan);

/// Before the run that writes them.
void mark_as_unwritten(void* sizes);
/// Returns once `count` marked sizes have been written, though other work on the stream may still be running.
void wait_for_sizes(const void* sizes, std::int64_t count, const RunState& state);

}  // namespace ingot
