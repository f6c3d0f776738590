// Finds models on the command line and in Triton's repositories.
#pragma once

#include "serve/models/model.h"

namespace ingot_tools::serve {

/// Where one model's versions are to be found.
struct Origin {
  std::filesystem::path path;
  bool is_in_repository = false;
  std::filesystem::path rival;  ///< Another that has the same name.

  /// It changes whenever any of the model's files does.
  std::string stamp() const;
  /// The versions to serve. Fails unless there is one.
  std::vector<Source> sources() const;
};

/// By name.
std::map<std::string, Origin> find_models(const Options& options);

}  // namespace ingot_tools::serve
