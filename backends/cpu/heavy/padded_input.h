#pragma once

#include "cpu/heavy/patches.h"

namespace ingot::cpu {

/// A task's first input as WordKernels reads it: unsigned codes or floats, with its channels last and its padding
/// written out. That is the input itself if it can be, and otherwise a copy in the workspace.
class PaddedInput {
 public:
  /// What is added to an i8 to make it unsigned.
  static constexpr int kSignedOffset = 128;

  struct Form {
    int number_bytes;       ///< 1 or 2 for codes, and 4 for floats.
    bool pixels_touch;      ///< No gaps lie between pixels along the last axis of rows.
    std::int64_t overhang;  ///< The numbers after the last pixel that must be readable.
  };

  /// `input` has one axis for each of `axes`, and then the channels.
  PaddedInput(const View& input, std::vector<RowAxis> axes, Form form, Workspace& workspace);

  /// Of the result of fetch(), in bytes. No tap falls outside it.
  Patches patches() const;
  /// Makes the copy, if there is one.
  const std::uint8_t* fetch(const Launch& launch, int threads) const;

 private:
  /// A line is the pixels along the last axis of rows.
  template <class From, class To>
  void copy_line(const From* input, std::int64_t line, To* padded) const;
  template <class From, class To>
  void copy(const Launch& launch, int threads) const;

  View input_, padded_;
  std::vector<RowAxis> axes_;
  Ints pads_;
  int number_bytes_;
  bool is_copied_;
  Region<std::uint8_t> copy_;
};

}  // namespace ingot::cpu
