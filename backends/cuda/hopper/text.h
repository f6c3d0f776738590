// The text that Hopper's kernels share.
#pragma once

#include <string>

#include "cuda/emit/members.h"
#include "cuda/hopper/steps.h"

namespace ingot::cuda {

/// One wgmma of 64 rows and 32 bytes of K. It names each of its sums as an operand, so every width needs its own text.
struct Wgmma {
  std::string_view name;  ///< Of the function.
  DType dtype;
  std::int64_t columns;
  bool left_in_registers = false, transposes_right = false;
  bool sums_in_fours = false;  ///< They are `float d[n][4]`, instead of `Sum d[n]`.
  /// The left factor is 2:4 sparse weights, and K has 64 bytes. The function also takes a word of metadata, and as a
  /// template argument the lanes that hold it.
  bool is_sparse = false;
  bool weights_are_left = is_sparse;
};
std::string print_wgmma(const Wgmma& wgmma);

/// `Element`, `Sum`, `kRun`, and a function `mma`.
std::string print_mma(const Wgmma& mma, int run);
inline std::string print_mma(DType dtype, int columns, int run, bool left_in_registers = false) {
  return print_mma({"mma", dtype, columns, left_in_registers}, run);
}
/// The start of a kernel's source, up to and including `struct Settings {` and the members that all the kernels need:
/// the product's shape, `Main`, `Shortcut` and `mma`. `channels` are those of each source that one tile reads.
std::string print_settings(const Task& task, const Product& product, int tile_columns, int run, int row_bytes,
                           std::span<const std::int64_t> channels);
/// The same without print_mma().
std::string print_shape(const Task& task, const Product& product, int tile_columns, std::int64_t packed_columns,
                        int run, int row_bytes, std::span<const std::int64_t> channels);

}  // namespace ingot::cuda
