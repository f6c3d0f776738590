#pragma once

#include "cpu/heavy/view.h"
#include "cpu/simd/word_gemm.h"

namespace ingot::cpu {

/// Constant weights as WordKernels reads them. A panel spans the channels of all the groups that its columns
/// belong to, with zeros wherever a column and a channel are in different ones.
class WordPanels {
 public:
  /// For one of phases_of(task).
  WordPanels(const Task& task, const Ints& phase, const void* data);

  std::int64_t count() const { return count_; }
  std::int64_t panel_bytes() const { return panel_words_ * 4; }
  /// Neighbouring taps along the last axis are one run, if they lie end to end.
  std::int64_t taps_per_run() const { return taps_per_run_; }
  /// The size that the kernel wants each number of the input to have.
  int number_bytes() const { return is_depthwise_ ? 1 : 4 / kernels_.per_word; }
  /// How many numbers past the end of a run's last pixel the kernel may read. They meet zeros.
  std::int64_t overhang() const;

  /// Fills in the weights and the columns of `product`, and runs it. `next` is the panel to fetch meanwhile, if any.
  void multiply(WordProduct product, std::int64_t panel, std::optional<std::int64_t> next) const;

 private:
  std::int64_t first_channel(std::int64_t panel) const { return panel * width_ / filters_ * channels_; }
  template <class Packed, class Weight>
  void pack(const View& view, const Weight* data, bool is_signed);

  const WordKernels& kernels_;
  std::int64_t width_ = gemm_kernels().panel;
  std::int64_t groups_ = 1, channels_, filters_;  ///< The last two are those of one group.
  bool is_depthwise_;
  std::int64_t count_, taps_per_run_ = 1, run_words_ = 1, panel_words_;
  std::shared_ptr<std::int32_t> words_;
  std::vector<std::int32_t> first_sums_;
};

}  // namespace ingot::cpu
