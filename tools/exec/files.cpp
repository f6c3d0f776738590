#include "files.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "console.h"
#include "grammar.h"

namespace ingotexec {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path, int error) {
  fail("Cannot {} {}: {}", verb, path.string(), std::generic_category().message(error));
}

}  // namespace

void check_writable(const std::filesystem::path& path) {
  if (const int created = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600); created >= 0) {
    close(created);
    unlink(path.c_str());
  } else if (errno != EEXIST || access(path.c_str(), W_OK) != 0) {
    fail_to("write", path, errno);
  } else if (std::filesystem::is_directory(path)) {
    fail_to("write", path, EISDIR);
  }
}

void check_readable(const std::filesystem::path& path) {
  if (access(path.c_str(), R_OK) != 0) fail_to("read", path, errno);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  if (!file) fail_to("write", path, errno);
}

bool is_tensor_file(const std::filesystem::path& path) {
  return path.extension() == ".npy" || path.extension() == ".pb";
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

}  // namespace ingotexec
