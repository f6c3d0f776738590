// The inner loops of products whose rows are read where they lie: u8 by i8, exactly on every instruction set, or
// floats.
//
// Operands come in words of 32 bits. With VNNI, or Arm's dot products, a word holds four bytes. Otherwise the only
// instruction that cannot saturate takes two 16-bit numbers, so a word holds two of those. A float is a whole word.
#pragma once

#include <span>

#include "cpu/simd/gemm.h"

namespace ingot::cpu {

/// Some rows times one panel. A row is read where it lies, in a few runs of words.
struct WordProduct {
  const std::uint8_t* a = nullptr;
  std::span<const std::int64_t> rows, runs;  ///< In bytes: a run starts at a + rows[i] + runs[j].
  std::int64_t words = 0;                    ///< In each run.
  const std::int32_t* b = nullptr;           ///< [runs, words, panel]
  const std::int32_t* next_b = nullptr;      ///< As in PanelProduct.
  const std::int32_t* first_sums = nullptr;  ///< For each column.
  const Finish* finish = nullptr;
  std::int64_t column = 0;
};

struct WordKernels {
  int per_word;
  void (*multiply)(const WordProduct& product);
  /// A run is one byte for each column, which meets the first number of that column's one word. Null for floats.
  void (*multiply_depthwise)(const WordProduct& product);
  int code_offset = 0;  ///< They take this from each code, which the first sums must make up for.
};

/// Their panels and tiles are those of gemm_kernels().
const WordKernels& word_kernels(bool of_floats);

/// For tests: whether kernels that are loaded from now on may use VNNI or its like, if the CPU has it.
void allow_vnni(bool allowed);

}  // namespace ingot::cpu
