#pragma once

#include <span>
#include <string>

namespace ingot_tools {

/// Loads the libraries that --plugins names, whether they hold nvinfer1 plugins or Ingot's own.
void load_plugins(std::span<const std::string> libraries, bool verbose);

}  // namespace ingot_tools
