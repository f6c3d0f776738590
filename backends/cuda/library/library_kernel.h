// What the vendors' tactics share. A library computes the anchor into the workspace, and a kernel of kNest runs the
// epilogue from there.
#pragma once

#include <optional>

#include "cuda/family/packing.h"

namespace ingot::cuda {

/// How a library will see a task.
struct LibraryCall {
  std::vector<Packing> packings;
  /// Where the anchor's result lies in the workspace, densely. None if the library does the whole task.
  std::optional<Operand> result;
};

/// One candidate for each of the library's first few suggestions.
std::vector<Candidate> library_candidates(std::string_view family, const Task& task, const LibraryCall& call,
                                          const Bindings& typical, const Target& target);
std::string epilogue_source(const Task& task, const LibraryCall& call, const Tactic& tactic, const Target& target);

/// Makes the library's part ready for some shapes, with its suggestion number `choice` or the last that it has. Its
/// Launch has the packed inputs in place, and the result's memory in place of the output.
using LibraryBinder = std::function<BoundKernel(const Bindings& symbols, std::size_t choice)>;
std::unique_ptr<Kernel> load_library_kernel(const Loading& loading, const LibraryCall& call, LibraryBinder bind);

/// Whether `open` finds its library.
bool is_present(const std::function<void()>& open);

}  // namespace ingot::cuda
