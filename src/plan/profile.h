#pragma once

#include <string_view>
#include <vector>

#include "ingot/engine.h"
#include "ir/graph.h"

namespace ingot {

/// What one profile says of a graph's symbols.
struct SymbolProfile {
  std::map<int, Interval> ranges;
  Bindings typical;  ///< The values to tune at. Symbols that it lacks get a guess.
};

/// A graph's inputs or outputs, as the user sees them.
std::vector<TensorInfo> describe(const Graph& graph, std::span<const Port> ports);
std::optional<std::size_t> index_of(std::span<const TensorInfo> tensors, std::string_view name);
/// Such as "'ids', 'mask'".
std::string names_text(std::span<const TensorInfo> tensors);

/// What `profile` says of the graph's symbols. Throws ErrorCode::invalid_argument unless it suits the graph.
SymbolProfile symbol_profile(const Graph& graph, const Profile& profile);
/// The shapes that an input of this type may take under the profile.
ShapeRange range_of(const Type& type, const SymbolProfile& profile);
/// Such as "[1 to 8, 3, 224, 224]".
std::string text(const ShapeRange& range);
bool contains(const ShapeRange& range, const Extents& shape);

}  // namespace ingot
