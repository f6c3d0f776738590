#include <windows.h>
// These need the one above.
#include <aclapi.h>
#include <io.h>
#include <psapi.h>
#include <shlobj.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <clocale>

#include "base/platform/platform.h"

namespace ingot::platform {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBytesAtOnce = 1 << 30;

/// In the words of errno where that has any, so that messages are those of other systems.
std::error_code last_error() {
  const auto number = static_cast<int>(GetLastError());
  const std::error_condition usual = std::system_category().default_error_condition(number);
  if (usual.category() == std::generic_category()) return {usual.value(), std::generic_category()};
  return {number, std::system_category()};
}

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(last_error());
}

HANDLE handle_of(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

/// Others may do anything to it meanwhile, as on Linux. A folder opens too.
HANDLE open_file(const fs::path& file, DWORD access, DWORD disposition = OPEN_EXISTING,
                 SECURITY_ATTRIBUTES* security = nullptr) {
  return CreateFileW(file.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, security,
                     disposition, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
}

std::intptr_t checked(HANDLE handle) {
  check(handle != INVALID_HANDLE_VALUE);
  return reinterpret_cast<std::intptr_t>(handle);
}

std::int64_t joined(DWORD high, DWORD low) { return static_cast<std::int64_t>(std::uint64_t{high} << 32 | low); }

DWORD at_once(std::size_t bytes) { return static_cast<DWORD>(std::min(bytes, kMostBytesAtOnce)); }

class ThisUser {
 public:
  ThisUser() {
    DWORD bytes = 0;
    check(GetTokenInformation(GetCurrentProcessToken(), TokenUser, &token_, sizeof token_, &bytes));
  }
  ThisUser(const ThisUser&) = delete;

  PSID identity() const { return token_.user.User.Sid; }
  bool trusts(PSID someone) const {
    return EqualSid(someone, identity()) || IsWellKnownSid(someone, WinBuiltinAdministratorsSid) ||
           IsWellKnownSid(someone, WinLocalSystemSid);
  }

  /// Whether an access list lets only those who are trusted change a file. With none, anyone may.
  bool trusts_all_writers_in(PACL list) const {
    constexpr ACCESS_MASK kChanging =
        FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
    for (DWORD i = 0; list != nullptr && i < list->AceCount; ++i) {
      ACCESS_ALLOWED_ACE* entry = nullptr;
      if (!GetAce(list, i, reinterpret_cast<void**>(&entry))) return false;
      if (entry->Header.AceType == ACCESS_DENIED_ACE_TYPE || (entry->Mask & kChanging) == 0) continue;
      if (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE || !trusts(&entry->SidStart)) return false;
    }
    return list != nullptr;
  }

 private:
  struct {
    TOKEN_USER user;
    std::byte room[SECURITY_MAX_SID_SIZE];
  } token_{};
};

/// It inherits nothing from its folder.
HANDLE create_private_file(const fs::path& file) {
  alignas(DWORD) std::byte room[sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE];
  const auto list = reinterpret_cast<PACL>(room);
  SECURITY_DESCRIPTOR security{};
  check(InitializeAcl(list, sizeof room, ACL_REVISION) &&
        AddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, ThisUser().identity()) &&
        InitializeSecurityDescriptor(&security, SECURITY_DESCRIPTOR_REVISION) &&
        SetSecurityDescriptorDacl(&security, TRUE, list, FALSE) &&
        SetSecurityDescriptorControl(&security, SE_DACL_PROTECTED, SE_DACL_PROTECTED));
  SECURITY_ATTRIBUTES attributes{sizeof attributes, &security, FALSE};
  return open_file(file, GENERIC_WRITE, CREATE_NEW, &attributes);
}

HMODULE pinned_library_at(const void* address) {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     static_cast<LPCWSTR>(address), &library);
  return library;
}

/// Windows says "not found" of a library that is there, if one that it needs is not.
std::string why_not_loaded(const fs::path& file, DWORD error) {
  const bool is_there = SearchPathW(nullptr, file.c_str(), nullptr, 0, nullptr, nullptr) != 0;
  switch (error) {
    case ERROR_MOD_NOT_FOUND:
      return is_there ? "it needs another DLL, which is neither beside it nor on PATH" : "there is no such DLL";
    case ERROR_PROC_NOT_FOUND:
      return "a DLL that it needs is of another release, or has been renamed";
    case ERROR_BAD_EXE_FORMAT:
      return "it is damaged, or is not for 64-bit Windows";
    default:
      return std::system_category().message(static_cast<int>(error));
  }
}

}  // namespace

std::size_t page_bytes() {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  return system.dwPageSize;
}

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  void* pages = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (pages == nullptr) return nullptr;
  return {pages, [](void* start) { VirtualFree(start, 0, MEM_RELEASE); }};
}

// They need a privilege that few users have.
void prefer_huge_pages(void* /*pages*/, std::size_t /*bytes*/) {}

std::optional<std::size_t> peak_memory_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)) return std::nullopt;
  return counters.PeakWorkingSetSize;
}

Descriptor Descriptor::for_reading(const fs::path& file) { return Descriptor(checked(open_file(file, GENERIC_READ))); }
Descriptor Descriptor::for_writing(const fs::path& file) { return Descriptor(checked(open_file(file, GENERIC_WRITE))); }
Descriptor Descriptor::create(const fs::path& file, fs::perms most) {
  const bool is_private = (most & ~fs::perms::owner_all) == fs::perms::none;
  return Descriptor(checked(is_private ? create_private_file(file) : open_file(file, GENERIC_WRITE, CREATE_NEW)));
}
Descriptor::~Descriptor() { CloseHandle(handle_of(handle_)); }

Descriptor::Status Descriptor::status() const {
  if (GetFileType(handle_of(handle_)) != FILE_TYPE_DISK) return {fs::file_type::unknown};
  BY_HANDLE_FILE_INFORMATION file{};
  check(GetFileInformationByHandle(handle_of(handle_), &file));
  return {(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? fs::file_type::directory : fs::file_type::regular,
          joined(file.nFileSizeHigh, file.nFileSizeLow),
          {file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime}};
}

bool Descriptor::another_user_could_write() const {
  const ThisUser user;
  PSID owner = nullptr;
  PACL list = nullptr;
  PSECURITY_DESCRIPTOR security = nullptr;
  if (GetSecurityInfo(handle_of(handle_), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                      &owner, nullptr, &list, nullptr, &security) != ERROR_SUCCESS) {
    return true;
  }
  const bool is_trusted = user.trusts(owner) && user.trusts_all_writers_in(list);
  LocalFree(security);
  return !is_trusted;
}

std::size_t Descriptor::read(std::size_t offset, std::span<std::byte> into) const {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  check(ReadFile(handle_of(handle_), into.data(), at_once(into.size()), &count, &place) ||
        GetLastError() == ERROR_HANDLE_EOF);
  return count;
}

std::size_t Descriptor::write(std::span<const std::byte> bytes) const {
  DWORD count = 0;
  check(WriteFile(handle_of(handle_), bytes.data(), at_once(bytes.size()), &count, nullptr));
  return count;
}

void Descriptor::sync() const { check(FlushFileBuffers(handle_of(handle_))); }

void Descriptor::copy_permissions_from(const fs::path& original) const {
  DWORD bytes = 0;
  GetFileSecurityW(original.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> security(bytes);
  if (!GetFileSecurityW(original.c_str(), DACL_SECURITY_INFORMATION, security.data(), bytes, &bytes)) return;
  // Asking for this right at first would fail on shares that withhold it.
  const HANDLE copy =
      ReOpenFile(handle_of(handle_), WRITE_DAC, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0);
  if (copy == INVALID_HANDLE_VALUE) return;
  SetKernelObjectSecurity(copy, DACL_SECURITY_INFORMATION, security.data());
  CloseHandle(copy);
}

std::shared_ptr<void> Descriptor::map(std::size_t bytes) const {
  const HANDLE section = CreateFileMappingW(handle_of(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  check(section != nullptr);
  const std::unique_ptr<void, decltype(&CloseHandle)> closer(section, CloseHandle);
  void* start = MapViewOfFile(section, FILE_MAP_READ, 0, 0, bytes);
  check(start != nullptr);
  return {start, UnmapViewOfFile};
}

void Descriptor::stand_in_for(std::span<std::byte> /*pages*/, std::size_t /*offset*/) const {}
void Descriptor::stop_standing_in(std::span<std::byte> /*pages*/) {}

void rename_over(const fs::path& from, const fs::path& to) {
  check(MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING));
}

// A folder cannot be synced. NTFS's journal keeps either the old file or the new.
void sync_folder(const fs::path& /*folder*/) {}

std::error_code make_private_folder(const fs::path& folder) {
  return CreateDirectoryW(folder.c_str(), nullptr) ? std::error_code() : last_error();
}

fs::path user_cache_folder() {
  PWSTR text = nullptr;
  const HRESULT result = SHGetKnownFolderPath(FOLDERID_LocalAppData, KF_FLAG_DONT_VERIFY, nullptr, &text);
  const std::unique_ptr<wchar_t, decltype(&CoTaskMemFree)> owner(text, CoTaskMemFree);
  return SUCCEEDED(result) ? fs::path(text) : fs::temp_directory_path();
}

std::error_code check_access(const fs::path& file, Access access) {
  const HANDLE handle = open_file(file, access == Access::read ? FILE_READ_DATA : FILE_WRITE_DATA);
  if (handle == INVALID_HANDLE_VALUE) return last_error();
  CloseHandle(handle);
  return {};
}

std::optional<std::string> identity_of(const fs::path& file) {
  const HANDLE handle = open_file(file, 0);
  if (handle == INVALID_HANDLE_VALUE) return std::nullopt;
  BY_HANDLE_FILE_INFORMATION about{};
  const bool is_known = GetFileInformationByHandle(handle, &about);
  CloseHandle(handle);
  if (!is_known) return std::nullopt;
  return std::to_string(about.dwVolumeSerialNumber) + ':' +
         std::to_string(joined(about.nFileIndexHigh, about.nFileIndexLow));
}

std::string library_name(std::string_view stem) { return std::string(stem) + ".dll"; }

void* open_library(const fs::path& file, Binding /*binding*/) {
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // Otherwise a damaged one brings up a dialog.
  // What it needs is looked for beside it.
  const HMODULE library = LoadLibraryExW(fs::path(file).make_preferred().c_str(), nullptr,
                                         file.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (library == nullptr) throw std::runtime_error(file.string() + ": " + why_not_loaded(file, error));
  return pinned_library_at(library);
}

void* loaded_library(const char* name) { return GetModuleHandleA(name); }

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

fs::path file_of_library(void* library) {
  std::wstring name(UNICODE_STRING_MAX_CHARS, L'\0');
  name.resize(GetModuleFileNameW(static_cast<HMODULE>(library), name.data(), static_cast<DWORD>(name.size())));
  return name;
}

fs::path folder_of_library_at(const void* address) { return file_of_library(pinned_library_at(address)).parent_path(); }
void keep_library_at(const void* address) { pinned_library_at(address); }
fs::path program_file() { return file_of_library(nullptr); }

std::vector<fs::path> library_files() {
  std::vector<HMODULE> libraries(1024);
  DWORD bytes = 0;
  check(K32EnumProcessModules(GetCurrentProcess(), libraries.data(), at_once(libraries.size() * sizeof(HMODULE)),
                              &bytes));
  libraries.resize(std::min(libraries.size(), bytes / sizeof(HMODULE)));
  std::vector<fs::path> files;
  for (const HMODULE library : libraries) files.push_back(file_of_library(library));
  return files;
}

std::size_t usable_cores() {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  // A mask covers only one group of up to 64.
  return allowed == all ? GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) : std::popcount(allowed);
}

bool has_arm_dot_products() { return false; }

void sleep_while(const void* word, std::int32_t value) {
  WaitOnAddress(const_cast<void*>(word), &value, sizeof value, INFINITE);
}
void wake_sleepers(const void* word) { WakeByAddressAll(const_cast<void*>(word)); }

bool on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) { return true; }

void on_interrupt(void (*handler)()) {
  static std::atomic<void (*)()> waiting;
  waiting = handler;
  // Windows calls this on a new thread, and ends the process if it declines.
  const PHANDLER_ROUTINE on_event = [](DWORD event) -> BOOL {
    void (*const first)() = event == CTRL_C_EVENT ? waiting.exchange(nullptr) : nullptr;
    if (first != nullptr) first();
    return first != nullptr;
  };
  SetConsoleCtrlHandler(on_event, TRUE);
}

void prepare_console() {
  std::setlocale(LC_CTYPE, ".UTF8");
  const HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(console, &mode))
    SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(_get_osfhandle(_fileno(stream))), &mode);
}

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_s(&local, &now);
  return local;
}

}  // namespace ingot::platform
