#pragma once

#include "tables.h"

namespace ingot_tools::harness {

/// Corners, as fractions of the image's sides.
struct Box {
  float top, left, bottom, right;
};

/// A response from RetinaNet is a list of these, as MLCommons' accuracy script reads it.
struct Detection {
  float sample;
  Box box;
  float score, label;
};

/// RetinaNet's samples, which are images. The engine does its own suppression, and gives each image a fixed number of
/// slots, the best first: a Detection without its sample, whose score is 0 if the slot is unused.
class Scenes final : public Tables {
 public:
  explicit Scenes(const Sources& sources);

  std::unique_ptr<Lane> lane(std::size_t device, const Lane::Setup& setup) const override;
};

}  // namespace ingot_tools::harness
