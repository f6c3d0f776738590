#include "cuda/device/library_names.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/platform/platform.h"

namespace ingot::cuda {

std::string library_name(std::string_view stem, int release) {
  if (!platform::kIsWindows) return fmt::format("lib{}.so.{}", stem, release);
  return fmt::format("{}64_{}{}.dll", stem, release, stem == "nvrtc" ? "0_0" : "");
}

std::string builtins_name(int version) {
  const int major = version / 1000, minor = version % 1000 / 10;
  return platform::kIsWindows ? fmt::format("nvrtc-builtins64_{}{}.dll", major, minor)
                              : fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
}

std::vector<std::filesystem::path> library_folders() {
  if (!platform::kIsWindows) {
    return {"/usr/local/cuda/lib64", "/usr/lib/aarch64-linux-gnu/nvidia", "/usr/lib/aarch64-linux-gnu/tegra"};
  }
  const char* named = std::getenv("CUDA_PATH");
  const std::filesystem::path toolkit = named != nullptr ? named : "";
  if (!toolkit.is_absolute()) return {};
  return {toolkit / "bin" / "x64", toolkit / "bin"};  // The first is CUDA 13's.
}

}  // namespace ingot::cuda
