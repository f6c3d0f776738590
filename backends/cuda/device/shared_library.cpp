#include "cuda/device/shared_library.h"

#include "base/fail.h"
#include "base/platform/platform.h"
#include "cuda/device/library_names.h"

namespace ingot::cuda {
namespace {

void* find_library(const std::string& name) {
  try {
    return platform::open_library(name, platform::Binding::lazy);
  } catch (const std::runtime_error&) {
    for (const std::filesystem::path& folder : library_folders()) {
      if (std::error_code unreadable; std::filesystem::exists(folder / name, unreadable))
        return platform::open_library(folder / name, platform::Binding::lazy);
    }
    throw;
  }
}

}  // namespace

SharedLibrary::SharedLibrary(std::string name, std::string_view fix) : name_(std::move(name)) {
  try {
    handle_ = find_library(name_);
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::device, "{}. {}", error.what(), fix);
  }
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = platform::find_symbol(handle_, name);
  if (!address) fail(ErrorCode::device, "{} has no {}. Install a later release of it.", path().string(), name);
  return address;
}

std::filesystem::path SharedLibrary::path() const { return platform::file_of_library(handle_); }

}  // namespace ingot::cuda
