// NVIDIA's libraries are opened on first use, so that one build runs with or without them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

/// Declares a member that has the name and type of a library's function, and finds it in the member `library`. A name
/// that the vendor's header maps to a versioned one, such as cuMemAlloc to cuMemAlloc_v2, is found by that.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define INGOT_ENTRY_POINT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(INGOT_QUOTE(name)))
// NOLINTEND(bugprone-macro-parentheses)
#define INGOT_QUOTE(name) #name

namespace ingot::cuda {

/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Looks where the system's loader does, which includes Ingot's own environment, and then in library_folders().
  /// Throws ErrorCode::device, ending with `fix`, if it is in neither.
  SharedLibrary(std::string name, std::string_view fix);

  /// Throws ErrorCode::device if the library lacks it.
  void* symbol(const char* name) const;
  /// What it was asked for by.
  const std::string& name() const { return name_; }
  std::filesystem::path path() const;

 private:
  std::string name_;
  void* handle_;
};

}  // namespace ingot::cuda
