#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

using Shapes = std::map<std::string, ingot::Extents>;

/// The shapes and values to run with. It needs no engine, so that mistakes are found before a long build.
class Inputs {
 public:
  /// Reads --shapes and the tensor files of --loadInputs.
  Inputs(const Options& options, const RefPair& pair, std::span<const ingot::TensorInfo> declared);

  /// The shapes that --shapes and the tensor files gave.
  const Shapes& given_shapes() const { return shapes_; }

  /// Gives the other inputs the shapes that `profile` is tuned for, then reads raw files and generates the rest.
  void complete(const ingot::Profile& profile);

  /// Returns `use(tensors())`. Only the model knows which integers are indices, so if it refuses the generated ones,
  /// they become 0, the one index that every table has.
  template <class Use>
  auto offer_to(Use use) {
    try {
      return use(tensors_);
    } catch (const ingot::Error& error) {
      if (error.code() != ingot::ErrorCode::invalid_argument || !zero_generated_integers()) throw;
      info("The model refused random integers, so they are now 0: {}", error.what());
      return use(tensors_);
    }
  }

  /// Host tensors, all present after complete().
  const ingot::Tensors& tensors() const { return tensors_; }

 private:
  bool zero_generated_integers();  // False if there are none.
  ingot::Extents shape_for(const ingot::TensorInfo& input, const ingot::Profile& profile) const;

  std::vector<ingot::TensorInfo> declared_;
  std::map<std::string, std::string> files_;
  Shapes shapes_;
  ingot::Tensors tensors_;
};

}  // namespace ingot_tools::exec
