// Prints the members of a bypass, each in a namespace with Arguments of its own.
#pragma once

#include <string>

#include "ir/task.h"

namespace ingot::cuda {

/// Wraps `source`, which starts with the Arguments of `member`, and adds
///
///     Arguments wired(const ::Arguments& a, void* internal);
///
/// which has `internal` for any result that only members read. Each header that `source` needs must come before it.
/// `member` may differ from the bypass's own in its addresses.
std::string print_member(std::string_view name, const Task& bypass, const Ints& wires, const Task& member,
                         std::string_view source);

}  // namespace ingot::cuda
