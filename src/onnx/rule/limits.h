// What the importer accepts at most. All are far above real models; docs/operators.md states them.
#pragma once

#include <cstdint>

namespace ingot::importer {

inline constexpr int kOldestOpset = 7, kNewestOpset = 27;
inline constexpr int kMaxRank = 16;
/// Subgraphs and function calls inside one another.
inline constexpr int kMaxNesting = 24;
/// Counted after functions are inlined and loops unrolled.
inline constexpr std::int64_t kMaxNodes = 1'000'000;
/// The tensors in a sequence, and the numbers in an argument such as a shape or a list of split sizes.
inline constexpr std::int64_t kMaxListLength = 65'536;

}  // namespace ingot::importer
