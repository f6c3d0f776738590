// The text form, for people, snapshots and cache keys. It leaves out nothing but the elements of large constants.
#pragma once

#include <string>

#include "ir/graph.h"

namespace ingot {

/// Such as "f32[s0, 768]".
std::string text(const Type& type);
/// Such as "transpose order=[0, 2, 1]".
std::string text(const Op& op);
std::string text(const Nest& nest);
std::string text(const Graph& graph);
/// The kind of op, or the function of a Map.
std::string_view name_of(const Op& op);

}  // namespace ingot
