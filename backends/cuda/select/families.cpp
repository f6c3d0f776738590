#include "cuda/select/families.h"

#include <array>

#include "base/fail.h"

namespace ingot::cuda {

extern const Family kNest, kWgmma, kSparse, kChain, kHalo, kStem, kRollingStem, kMma, kMmaSparse, kMmaChain, kMmaStem,
    kDepthwise, kAttention, kWgmmaAttention, kCublasLt, kCudnn, kSort, kSuppression, kScatter, kScan, kFourier,
    kRecurrent, kPacked, kFewRows, kFewQueries;

std::span<const Family* const> families() {
  static const std::array kAll{
      &kNest,            // Any Nest; MatMul and Conv as a last resort
      &kWgmma,           // Hopper: MatMul and Conv through TMA
      &kSparse,          // Hopper: the same with 2:4 sparse weights
      &kChain,           // Hopper: two products in a row
      &kHalo,            // Hopper: Conv over few channels, from one haloed tile
      &kStem,            // Hopper: Conv over an image's own few channels
      &kRollingStem,     // Hopper: the same with a 3x3 max pool, which it does in registers
      &kMma,             // Any MatMul and Conv
      &kMmaSparse,       // Without wgmma: the same with 2:4 sparse weights
      &kMmaChain,        // Without wgmma: two products in a row
      &kMmaStem,         // Without wgmma: Conv over an image's own few channels
      &kPacked,          // PackedProduct
      &kFewRows,         // A bypass of products, with the Nest before them
      &kFewQueries,      // A bypass of Attention, with the Nests before it
      &kDepthwise,       // Conv with one filter for each channel
      &kAttention,       // Attention that never stores its scores
      &kWgmmaAttention,  // Hopper: the same through TMA
      &kCublasLt,        // Large MatMuls
      &kCudnn,           // Large Convs
      &kSort,            // Sort
      &kSuppression,     // Nms and Detect
      &kScatter,         // Scatter
      &kScan,            // Scan and Compact
      &kFourier,         // Fourier
      &kRecurrent,       // Recurrent
  };
  return kAll;
}

const Family& family_named(std::string_view name) {
  for (const Family* family : families()) {
    if (family->name == name) return *family;
  }
  fail(ErrorCode::invalid_engine, "There is no GPU kernel called '{}'. Build the engine again.", name);
}

}  // namespace ingot::cuda
