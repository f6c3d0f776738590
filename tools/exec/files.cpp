#include "files.h"

#include <fmt/ranges.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "common/console.h"
#include "grammar.h"

namespace ingot_tools::exec {

bool is_tensor_file(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".npy" || extension == ".pb";
}

ingot::Tensor read_raw_tensor(const std::filesystem::path& path, std::string_view name, ingot::DType dtype,
                              const ingot::Extents& shape) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail_to("read", path, error.value());

  ingot::Tensor tensor(dtype, shape);
  if (size != tensor.bytes()) {
    fail("{} holds {} bytes, but \"{}\" ({}, {}) takes {} bytes", path.string(), size, name, ingot::name_of(dtype),
         shape_text(shape), tensor.bytes());
  }
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(tensor.data()), static_cast<std::streamsize>(size))) fail_to("read", path, errno);
  return tensor;
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_array(const std::vector<std::string>& elements) {
  return fmt::format("[\n  {}\n]\n", fmt::join(elements, ",\n  "));
}

}  // namespace ingot_tools::exec
