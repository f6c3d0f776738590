#pragma once

#include "options.h"

namespace ingotexec {

/// Loads the libraries that --plugins names, whether they hold nvinfer1 plugins or Ingot's own.
void load_plugins(const Options& options);

}  // namespace ingotexec
