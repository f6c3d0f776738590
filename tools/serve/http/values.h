// A tensor's elements in JSON. It has no numbers that are not finite, so those are the strings "NaN", "Infinity" and
// "-Infinity", as in protobuf's JSON.
#pragma once

#include "ingot/tensor.h"
#include "serve/core/json.h"

namespace ingot_tools::serve::http {

/// In all its nested arrays.
std::size_t count_values(const json::array& data);
/// Fills a host tensor that has so many. Fails for a value that its type cannot hold.
void read_values(const json::array& data, const ingot::Tensor& tensor, std::string_view name);
/// Appends one flat array.
void write_values(const ingot::Tensor& tensor, std::string& text);

}  // namespace ingot_tools::serve::http
