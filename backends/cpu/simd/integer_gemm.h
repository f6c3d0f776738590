// The inner loops of products of u8 by i8, which are exact on every instruction set.
//
// Operands come in words of 32 bits. With VNNI a word holds four bytes. Without it, the only instruction that cannot
// saturate takes two 16-bit numbers, so a word holds two of those.
#pragma once

#include <span>

#include "cpu/simd/gemm.h"

namespace ingot::cpu {

/// Some rows times one panel. A row is read where it lies, in a few runs of words.
struct IntegerProduct {
  const std::uint8_t* a = nullptr;
  std::span<const std::int64_t> rows, runs;  ///< In bytes: a run starts at a + rows[i] + runs[j].
  std::int64_t words = 0;                    ///< In each run.
  const std::int32_t* b = nullptr;           ///< [runs, words, panel]
  const std::int32_t* next_b = nullptr;      ///< As in PanelProduct.
  const std::int32_t* first_sums = nullptr;  ///< For each column.
  const Finish* finish = nullptr;
  std::int64_t column = 0;
};

struct IntegerKernels {
  int per_word;
  void (*multiply)(const IntegerProduct& product);
  /// A run is one byte for each column, which meets the first number of that column's one word.
  void (*multiply_depthwise)(const IntegerProduct& product);
};

/// Their panels and tiles are those of gemm_kernels().
const IntegerKernels& integer_kernels();

/// For tests: whether kernels that are loaded from now on may use VNNI, if the CPU has it.
void allow_vnni(bool allowed);

}  // namespace ingot::cpu
