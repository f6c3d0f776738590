#include "cuda/device/nvrtc.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <cstdlib>
#include <optional>
#include <set>
#include <vector>

#include "base/cache.h"
#include "base/fail.h"
#include "base/logging.h"
#include "base/system.h"
#include "cuda/device/embedded_headers.h"
#include "cuda/device/known_gpus.h"
#include "cuda/device/library_names.h"
#include "cuda/device/version.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kNvrtcNeed = "Building for a GPU needs NVRTC 12.2 or later";
constexpr int kOldestNvrtc = 12020, kFirstMinimalNvrtc = 12040, kFirstCachingNvrtc = 12090;

struct Nvrtc {
  SharedLibrary library = open_for_driver("nvrtc", kNvrtcNeed);
  INGOT_ENTRY_POINT(nvrtcVersion);
  INGOT_ENTRY_POINT(nvrtcGetErrorString);
  INGOT_ENTRY_POINT(nvrtcCreateProgram);
  INGOT_ENTRY_POINT(nvrtcDestroyProgram);
  INGOT_ENTRY_POINT(nvrtcCompileProgram);
  INGOT_ENTRY_POINT(nvrtcGetProgramLogSize);
  INGOT_ENTRY_POINT(nvrtcGetProgramLog);
  INGOT_ENTRY_POINT(nvrtcGetCUBINSize);
  INGOT_ENTRY_POINT(nvrtcGetCUBIN);
  INGOT_ENTRY_POINT(nvrtcGetPTXSize);
  INGOT_ENTRY_POINT(nvrtcGetPTX);
  INGOT_ENTRY_POINT(nvrtcGetNumSupportedArchs);
  INGOT_ENTRY_POINT(nvrtcGetSupportedArchs);
  int version = read_version();
  std::set<int> architectures = read_architectures();
  /// NVRTC opens this by its bare name, so would miss it in a folder that the dynamic linker does not search.
  SharedLibrary builtins{library.path().replace_filename(builtins_name(version)).string(),
                         "NVRTC needs this file of its own release beside it. Install NVRTC again."};

  int read_version() const {
    int major = 0, minor = 0;
    nvrtcVersion(&major, &minor);
    const int found = 1000 * major + 10 * minor;
    if (found < kOldestNvrtc) {
      fail(ErrorCode::device, "{}, and {} is {}. Install Ingot's extra 'cuda12' or a later CUDA toolkit.", kNvrtcNeed,
           library.path().string(), version_text(found));
    }
    if (library.name() != library_name("nvrtc", major)) {
      fail(ErrorCode::device, "{} is NVRTC {} under another release's name. Name it {} again, or install NVRTC afresh.",
           library.path().string(), version_text(found), library_name("nvrtc", major));
    }
    return found;
  }

  std::set<int> read_architectures() const {
    int count = 0;
    nvrtcGetNumSupportedArchs(&count);
    std::vector<int> all(count);
    nvrtcGetSupportedArchs(all.data());
    return {all.begin(), all.end()};
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

void check_nvrtc(nvrtcResult result, std::string_view details = {}) {
  if (result == NVRTC_SUCCESS) return;
  fail(ErrorCode::internal, "A kernel did not compile: {}\n{}", nvrtc().nvrtcGetErrorString(result), details);
}

/// For a GPU that is newer than NVRTC, the driver finishes the work.
bool needs_ptx(const Target& target) {
  return !nvrtc().architectures.contains(target.architecture) ||
         !nvrtc().architectures.contains(hardware_architecture(target));
}

std::vector<std::string> options_for(const Target& target) {
  const int hardware = hardware_architecture(target);
  const int instructions = *std::prev(nvrtc().architectures.upper_bound(std::min(target.architecture, hardware)));
  // Hopper's wgmma exists only in the "a" form of its architecture.
  std::vector<std::string> options{fmt::format("--gpu-architecture={}_{}{}", needs_ptx(target) ? "compute" : "sm",
                                               instructions, target.architecture == 90 ? "a" : ""),
                                   "--std=c++20", "--device-as-default-execution-space",
                                   "--diag-suppress=177,550",  // Generated code defines names that it may not use.
                                   "--ptxas-options=--warn-on-spills"};
  if (nvrtc().version >= kFirstMinimalNvrtc) options.emplace_back("--minimal");
  if (nvrtc().version >= kFirstCachingNvrtc) options.emplace_back("--no-cache");
  // A stand-in runs the very PTX that the other GPU would.
  if (instructions != hardware && !needs_ptx(target))
    options.push_back(fmt::format("--ptxas-options=--gpu-name=sm_{}", hardware));
  return options;
}

/// Covers all that a cubin depends on.
std::string key_of(const std::string& source, const Target& target) {
  static const std::string headers = [] {
    std::string all;
    for (const EmbeddedHeader& header : embedded_headers()) all.append(header.name).append(header.text);
    return digest(all);
  }();
  return digest(fmt::format("{} {} {}\n{}", nvrtc().version, options_for(target), headers, source));
}

/// Files that only save time or inform are not worth failing for.
void write_if_possible(decltype(write_cached)& write, const std::filesystem::path& file, std::string_view text) {
  try {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
    write(file, {&bytes, 1});
  } catch (const std::runtime_error& error) {
    log(Severity::verbose, "{} was not written: {}", file.string(), error.what());
  }
}

void write_dump(const std::filesystem::path& file, std::span<const std::span<const std::byte>> pieces) {
  std::filesystem::create_directories(file.parent_path());
  write_atomically(file, pieces);
}

/// A cached file is a cubin's digest, a newline and the cubin.
std::string with_digest(std::string_view cubin) { return digest(cubin).append("\n").append(cubin); }

std::optional<std::string> read_if_intact(const std::filesystem::path& file) {
  try {
    const SharedBytes cached = read_cached(file);
    const std::string_view contents(reinterpret_cast<const char*>(cached.bytes.data()), cached.bytes.size());
    const std::string_view cubin = contents.substr(contents.find('\n') + 1);
    return contents == with_digest(cubin) ? std::optional<std::string>(cubin) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Compiled compile_source(const std::string& source, const Target& target) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names, texts, flags;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::vector<std::string> options = options_for(target);
  for (const std::string& option : options) flags.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  check_nvrtc(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                     texts.data(), names.data()));
  const std::shared_ptr<void> owner(program, [&api](nvrtcProgram done) { api.nvrtcDestroyProgram(&done); });
  const auto fetch = [program](auto get_size, auto get) {
    std::size_t size = 0;
    check_nvrtc(get_size(program, &size));
    std::string bytes(size, '\0');
    check_nvrtc(get(program, bytes.data()));
    return bytes;
  };

  const nvrtcResult result = api.nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  std::string messages = fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  std::erase(messages, '\0');
  check_nvrtc(result, messages);
  return {
      needs_ptx(target) ? fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX) : fetch(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
      std::move(messages)};
}

std::string compile_cached(const std::string& source, const Target& target) {
  const std::string key = key_of(source, target);
  if (const char* folder = std::getenv("INGOT_DUMP_KERNELS")) {
    write_if_possible(write_dump, std::filesystem::path(folder) / (key + ".cu"), source);
  }
  const std::filesystem::path file = cache_directory() / "kernels" / key;
  if (std::optional<std::string> cubin = read_if_intact(file)) return *std::move(cubin);

  Compiled compiled = compile_source(source, target);
  if (!compiled.warnings.empty()) log(Severity::verbose, "Kernel {}: {}", key, compiled.warnings);
  write_if_possible(write_cached, file, with_digest(compiled.code));
  return std::move(compiled.code);
}

int nvrtc_version() { return nvrtc().version; }

std::string describe_nvrtc() {
  return fmt::format("NVRTC {} ({})", version_text(nvrtc().version), nvrtc().library.path().string());
}

}  // namespace ingot::cuda
