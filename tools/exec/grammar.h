// Lists of "name:value" items, which give tensors their shapes and files.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/values.h"
#include "ingot/engine.h"

namespace ingot_tools::exec {

/// The "name:value" items of one flag, as typed. They are split once the tensors' names are known.
struct NamedValues {
  std::string flag;
  std::vector<std::string> items;

  void add(std::string_view list) {
    const std::size_t earlier = items.size();
    for (const std::string& piece : split(list, ',')) {
      const bool is_rest_of_path = items.size() > earlier && piece.find(':') == std::string::npos;
      if (is_rest_of_path)
        items.back() += ',' + piece;
      else
        items.push_back(piece);
    }
  }
};

/// The types that trtexec has names for.
Choices<ingot::DType> type_names();

/// Each item's value by the name of its tensor. A name may be in single quotes, and may hold *, and then covers the
/// tensors that no other item names. Fails on a name that is not in `tensors`, and lists those that are.
std::map<std::string, std::string> resolve(const NamedValues& values, std::span<const ingot::TensorInfo> tensors);

/// The values alone, for checks that come before the names are known. Leaves out any whose colons are ambiguous.
std::vector<std::string> unambiguous_values(const NamedValues& values);

/// resolve() for values that are shapes, each checked with check_shape().
std::map<std::string, ingot::Extents> resolve_shapes(const NamedValues& values,
                                                     std::span<const ingot::TensorInfo> inputs);

/// Fails unless `shape`, which came from `source`, has the rank and the fixed dimensions of `input`.
void check_shape(const ingot::TensorInfo& input, const ingot::Extents& shape, std::string_view source);

}  // namespace ingot_tools::exec
