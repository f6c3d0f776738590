// Reading and writing the files that flags name. Every failure gives the path and the reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/tensor.h"

namespace ingotexec {

/// Fails unless write_file() could write `path`. Leaves the file system as it was.
void check_writable(const std::filesystem::path& path);

void check_readable(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// True for the formats that state their own type and shape, which ingot::Tensor::load() reads.
bool is_tensor_file(const std::filesystem::path& path);

/// Reads a file that holds nothing but the elements of the tensor `name`.
ingot::Tensor read_raw_tensor(const std::filesystem::path& path, std::string_view name, ingot::DType dtype,
                              const ingot::Extents& shape);

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

/// The text of a JSON file: an array with each of `elements` on its own line.
std::string json_array(const std::vector<std::string>& elements);

}  // namespace ingotexec
