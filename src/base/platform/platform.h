// All that Ingot needs of the operating system beyond the standard library. linux.cpp and windows.cpp each define it.
// Unless a comment says otherwise, what fails throws std::system_error, whose code() has a message for the user.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace ingot::platform {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

// Memory

std::size_t page_bytes();
/// Zeros, which take memory only once they are touched and go back to the system when released. Null if there are none.
std::shared_ptr<void> allocate_pages(std::size_t bytes);
/// A hint, which makes touching them for the first time several times faster.
void prefer_huge_pages(void* pages, std::size_t bytes);
/// The most that this process has had resident.
std::optional<std::size_t> peak_memory_bytes();

// Files

/// An open file, which child processes do not inherit.
class Descriptor {
 public:
  struct Status {
    std::filesystem::file_type type;
    std::int64_t bytes;
    std::array<std::int64_t, 2> last_written;  ///< Good only for comparing.
  };

  /// It does not wait for a pipe's writer.
  static Descriptor for_reading(const std::filesystem::path& file);
  /// For what exists and cannot be replaced, such as a device.
  static Descriptor for_writing(const std::filesystem::path& file);
  /// Fails if the file exists. On Windows, one that is not for its owner alone takes its permissions from the folder.
  static Descriptor create(const std::filesystem::path& file, std::filesystem::perms most);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  Status status() const;
  /// True if that cannot be told.
  bool another_user_could_write() const;
  /// These two may transfer less than was asked. Reading gives 0 only at the end, and any thread may do it.
  std::size_t read(std::size_t offset, std::span<std::byte> into) const;
  std::size_t write(std::span<const std::byte> bytes) const;
  /// Returns once what was written would survive a power cut.
  void sync() const;
  /// Each step that the file system or the user's rights forbid leaves this file more private, never less.
  void copy_permissions_from(const std::filesystem::path& original) const;

  /// Its first bytes, for reading. They outlive the descriptor.
  std::shared_ptr<void> map(std::size_t bytes) const;
  /// Windows can put a file only where nothing has been allocated.
  static constexpr bool kCanStandIn = !kIsWindows;
  /// Lets the file stand in for whole pages of allocate_pages() that hold a copy of it, if it can.
  void stand_in_for(std::span<std::byte> pages, std::size_t offset) const;
  /// Undoes that, and leaves the pages writable with any contents. Throws std::bad_alloc.
  static void stop_standing_in(std::span<std::byte> pages);

 private:
  explicit Descriptor(std::intptr_t handle) : handle_(handle) {}
  std::intptr_t handle_;
};

/// Atomically, over any file of that name. On Windows that one must not be open.
void rename_over(const std::filesystem::path& from, const std::filesystem::path& to);
/// Makes a rename in it survive a power cut, where that can be done. It never fails.
void sync_folder(const std::filesystem::path& folder);
/// One level, that only this user can enter. On Windows it is as private as its parent.
std::error_code make_private_folder(const std::filesystem::path& folder);
/// Where this user's programs keep their caches. It is absolute, but may not exist.
std::filesystem::path user_cache_folder();

enum class Access { read, write };
/// Why this user may not use a file or folder so, if that is the case.
std::error_code check_access(const std::filesystem::path& file, Access access);
/// The same for all the names of one file. Nothing if it does not exist.
std::optional<std::string> identity_of(const std::filesystem::path& file);

// Libraries. One that has been opened stays loaded until the process ends.

/// Such as "libingot.so" or "ingot.dll", for "ingot".
std::string library_name(std::string_view stem);

/// NVIDIA's driver.
inline constexpr const char* kDriverLibrary = kIsWindows ? "nvcuda.dll" : "libcuda.so.1";

enum class Binding { now, lazy };
/// A bare name is searched for. Throws std::runtime_error, whose message names the file and the cause.
void* open_library(const std::filesystem::path& file, Binding binding = Binding::now);
/// Null unless the process has loaded it already.
void* loaded_library(const char* name);
/// Null if the library lacks it.
void* find_symbol(void* library, const char* name);
std::filesystem::path file_of_library(void* library);
/// Of the library that holds an address. It is absolute, so survives a change of working folder.
std::filesystem::path folder_of_library_at(const void* address);
/// Keeps the library that holds an address loaded, whoever closes it.
void keep_library_at(const void* address);
std::filesystem::path program_file();
std::vector<std::filesystem::path> library_files();

// Threads and the process

/// Those that the process's affinity mask allows.
std::size_t usable_cores();
/// Whether the CPU has Arm's instructions for dot products of bytes.
bool has_arm_dot_products();
/// Sleeps unless the word has another value, and may return early. Unlike std::atomic::wait(), it never yields first.
void sleep_while(const void* word, std::int32_t value);
void wake_sleepers(const void* word);

/// As pthread_atfork(), where there are forks. The result is only for a variable to be initialised with.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
/// The first Ctrl-C calls `handler` on a thread of its own, and the second ends the process. Call it once.
void on_interrupt(void (*handler)());

/// Has a console read what is printed as UTF-8, with ANSI's escape codes.
void prepare_console();
bool is_terminal(std::FILE* stream);
std::tm local_time();

}  // namespace ingot::platform
