// The formats of the files that ingotexec reads and writes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "ingot/tensor.h"

namespace ingot_tools::exec {

/// True for the formats that state their own type and shape, which ingot::Tensor::load() reads.
bool is_tensor_file(const std::filesystem::path& path);

/// Reads a file that holds nothing but the elements of the tensor `name`.
ingot::Tensor read_raw_tensor(const std::filesystem::path& path, std::string_view name, ingot::DType dtype,
                              const ingot::Extents& shape);

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

/// The text of a JSON file: an array with each of `elements` on its own line.
std::string json_array(const std::vector<std::string>& elements);

}  // namespace ingot_tools::exec
