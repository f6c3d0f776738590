#include "cuda/device/version.h"

#include <cuda.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "base/fail.h"
#include "base/platform/platform.h"
#include "cuda/device/library_names.h"

namespace ingot::cuda {
namespace {

constexpr int kOldestRelease = 12, kNewestRelease = CUDA_VERSION / 1000;

int installed_version() {
  int version = CUDA_VERSION;
  try {
    const SharedLibrary library(platform::kDriverLibrary, "");
    INGOT_ENTRY_POINT(cuDriverGetVersion);
    cuDriverGetVersion(&version);
  } catch (const Error&) {
    return CUDA_VERSION;  // Compiling needs no driver.
  }
  return version;
}

int version_limit() {
  const char* given = std::getenv("INGOT_CUDA_VERSION");
  if (given == nullptr || *given == '\0') return INT_MAX;
  std::istringstream words(given);
  int major = 0, minor = 0;
  char point = 0;
  words >> major >> point >> minor;
  if (words.fail() || !words.eof() || point != '.' || major < kOldestRelease || major > 99 || minor < 0 || minor > 99) {
    fail(ErrorCode::invalid_argument,
         "INGOT_CUDA_VERSION is '{}'. Give a version of CUDA from 12.0 on, such as 12.2, or leave it unset.", given);
  }
  return 1000 * major + 10 * minor;
}

std::optional<SharedLibrary> first_of(std::string_view stem, int newest, int oldest) {
  for (int release = newest; release >= oldest; --release) {
    try {
      return SharedLibrary(library_name(stem, release), "");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an earlier release serves too
    }
  }
  return std::nullopt;
}

}  // namespace

int cuda_version() {
  static const int version = std::min(installed_version(), version_limit());
  return version;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

SharedLibrary open_for_driver(std::string_view stem, std::string_view need) {
  const int newest = std::clamp(cuda_version() / 1000, kOldestRelease, kNewestRelease);
  const std::string fix = fmt::format(
      "{0} for CUDA {1}: install Ingot's extra 'cuda{1}' or the CUDA toolkit, or add the library's folder to "
      "{2}.",
      need, newest, platform::kIsWindows ? "PATH" : "LD_LIBRARY_PATH");
  if (std::optional<SharedLibrary> library = first_of(stem, newest, kOldestRelease)) return *std::move(library);
  if (const std::optional<SharedLibrary> library = first_of(stem, kNewestRelease, newest + 1)) {
    fail(ErrorCode::device, "{} is too new for the driver, which is for CUDA {}. {}", library->path().string(),
         version_text(cuda_version()), fix);
  }
  return {library_name(stem, newest), fix};  // It fails again, and says why.
}

}  // namespace ingot::cuda
