#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <linux/limits.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <tuple>

#include "base/platform/platform.h"

namespace ingot::platform {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

/// Makes a system call, again if a signal interrupts it.
template <class Call>
auto checked(const Call& call) {
  while (true) {
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) throw std::system_error(last_error());
  }
}

int open_file(const fs::path& file, int flags, mode_t mode = 0) {
  return checked([&] { return open(file.c_str(), flags | O_CLOEXEC, mode); });
}

int number_of(std::intptr_t handle) { return static_cast<int>(handle); }

std::shared_ptr<void> own_pages(void* pages, std::size_t bytes) {
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path home_folder() {
  if (fs::path home = path_in("HOME"); home.is_absolute()) return home;
  std::array<char, 16384> text{};
  passwd entry{}, *found = nullptr;
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  return fs::path("/") / (found != nullptr ? found->pw_dir : "");
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : own_pages(pages, bytes);
}

void prefer_huge_pages(void* pages, std::size_t bytes) { madvise(pages, bytes, MADV_HUGEPAGE); }

std::optional<std::size_t> peak_memory_bytes() {
  // getrusage() would also count the parent process, up to the moment of exec.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::size_t kib = 0; word == "VmHWM:" && status >> kib) return kib << 10;
  }
  return std::nullopt;
}

Descriptor Descriptor::for_reading(const fs::path& file) { return Descriptor(open_file(file, O_RDONLY | O_NONBLOCK)); }
Descriptor Descriptor::for_writing(const fs::path& file) { return Descriptor(open_file(file, O_WRONLY)); }
Descriptor Descriptor::create(const fs::path& file, fs::perms most) {
  return Descriptor(open_file(file, O_WRONLY | O_CREAT | O_EXCL, static_cast<mode_t>(most)));
}
Descriptor::~Descriptor() { close(number_of(handle_)); }

Descriptor::Status Descriptor::status() const {
  struct stat status{};
  checked([&] { return fstat(number_of(handle_), &status); });
  const fs::file_type other = S_ISDIR(status.st_mode) ? fs::file_type::directory : fs::file_type::unknown;
  return {S_ISREG(status.st_mode) ? fs::file_type::regular : other,
          status.st_size,
          {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

bool Descriptor::another_user_could_write() const {
  struct stat status{};
  if (fstat(number_of(handle_), &status) != 0) return true;
  return (status.st_uid != geteuid() && status.st_uid != 0) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

std::size_t Descriptor::read(std::size_t offset, std::span<std::byte> into) const {
  return checked([&] { return pread(number_of(handle_), into.data(), into.size(), static_cast<off_t>(offset)); });
}

std::size_t Descriptor::write(std::span<const std::byte> bytes) const {
  return checked([&] { return ::write(number_of(handle_), bytes.data(), bytes.size()); });
}

void Descriptor::sync() const {
  // EINVAL is from a file system that has nothing to sync.
  if (fsync(number_of(handle_)) != 0 && errno != EINVAL) throw std::system_error(last_error());
}

void Descriptor::copy_permissions_from(const fs::path& original) const {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat status{};
  if (stat(original.c_str(), &status) != 0) return;
  const int copy = number_of(handle_);
  bool group_is_kept =
      fchown(copy, status.st_uid, status.st_gid) == 0 || fchown(copy, static_cast<uid_t>(-1), status.st_gid) == 0;
  fremovexattr(copy, kAccessList);  // The folder's default.
  std::vector<char> list(XATTR_SIZE_MAX);
  if (const ssize_t size = getxattr(original.c_str(), kAccessList, list.data(), list.size()); size > 0) {
    group_is_kept = group_is_kept && fsetxattr(copy, kAccessList, list.data(), size, 0) == 0;
  }
  const mode_t group = group_is_kept ? S_IRWXG : (status.st_mode & S_IRWXO) << 3;
  fchmod(copy, status.st_mode & (S_IRWXU | group | S_IRWXO));
}

std::shared_ptr<void> Descriptor::map(std::size_t bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, number_of(handle_), 0);
  if (start == MAP_FAILED) throw std::system_error(last_error());
  return own_pages(start, bytes);
}

void Descriptor::stand_in_for(std::span<std::byte> pages, std::size_t offset) const {
  std::ignore = mmap(pages.data(), pages.size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, number_of(handle_),
                     static_cast<off_t>(offset));
}

void Descriptor::stop_standing_in(std::span<std::byte> pages) {
  constexpr int kFlags = MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS;
  if (mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) throw std::bad_alloc();
}

void rename_over(const fs::path& from, const fs::path& to) { fs::rename(from, to); }

void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

std::error_code make_private_folder(const fs::path& folder) {
  return mkdir(folder.c_str(), S_IRWXU) == 0 ? std::error_code() : last_error();
}

fs::path user_cache_folder() {
  const fs::path named = path_in("XDG_CACHE_HOME");
  return named.is_absolute() ? named : home_folder() / ".cache";
}

std::error_code check_access(const fs::path& file, Access access) {
  return ::access(file.c_str(), access == Access::read ? R_OK : W_OK) == 0 ? std::error_code() : last_error();
}

std::optional<std::string> identity_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return std::nullopt;
  return std::to_string(status.st_dev) + ':' + std::to_string(status.st_ino);
}

std::string library_name(std::string_view stem) { return std::string("lib").append(stem).append(".so"); }

void* open_library(const fs::path& file, Binding binding) {
  void* library = dlopen(file.c_str(), (binding == Binding::now ? RTLD_NOW : RTLD_LAZY) | RTLD_NODELETE);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

void* loaded_library(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }
void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

fs::path file_of_library(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

fs::path folder_of_library_at(const void* address) {
  Dl_info about{};
  void* library = nullptr;
  dladdr1(address, &about, &library, RTLD_DL_LINKMAP);
  std::array<char, PATH_MAX> origin{};
  dlinfo(library, RTLD_DI_ORIGIN, origin.data());
  return origin.data();
}

void keep_library_at(const void* address) {
  if (Dl_info about{}; dladdr(address, &about) != 0) dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

fs::path program_file() { return "/proc/self/exe"; }

std::vector<fs::path> library_files() {
  std::vector<fs::path> files;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* list) {
        static_cast<std::vector<fs::path>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<std::size_t>(CPU_COUNT(&cores)) : 1;
}

bool has_arm_dot_products() {
#ifdef __aarch64__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

void sleep_while(const void* word, std::int32_t value) { syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr); }
void wake_sleepers(const void* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

void on_interrupt(void (*handler)()) {
  static sem_t pressed;  // One of the few things that a signal handler may touch.
  sem_init(&pressed, 0, 0);
  std::thread([handler] {
    checked([] { return sem_wait(&pressed); });
    handler();
  }).detach();
  struct sigaction action{};
  action.sa_handler = [](int) { sem_post(&pressed); };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

void prepare_console() {}
bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return local;
}

}  // namespace ingot::platform
