// What NVIDIA calls its libraries on each system, and where it puts them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cuda {

/// The file of a library such as "nvrtc", "cublasLt" or "cudnn", in a major release.
std::string library_name(std::string_view stem, int release);
/// The file that NVRTC of a version such as 12020 opens for itself.
std::string builtins_name(int version);
/// Where the toolkit and JetPack put libraries, whether or not the system's loader has been told.
std::vector<std::filesystem::path> library_folders();

}  // namespace ingot::cuda
