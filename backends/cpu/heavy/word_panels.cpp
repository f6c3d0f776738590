#include "cpu/heavy/word_panels.h"

#include <algorithm>
#include <cstring>

#include "cpu/heavy/padded_input.h"
#include "cpu/heavy/patches.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {

WordPanels::WordPanels(const Task& task, const Ints& phase, const void* data)
    : kernels_(word_kernels(is_float(task.operand_type))) {
  const View view = weights_of(task, phase);
  const std::int64_t columns = view.shape.back();
  channels_ = view.shape[view.rank() - 2];
  if (const auto* conv = std::get_if<op::Conv>(&*task.anchor)) {
    groups_ = conv->groups;
    if (groups_ == 1 && !conv->transposed && conv->window.dilations.back() == 1)
      taps_per_run_ = conv->window.size.back();
  }
  filters_ = columns / groups_;
  is_depthwise_ = groups_ > 1 && channels_ == 1 && filters_ == 1;
  count_ = divide_up(columns, width_);
  for (std::int64_t panel = 0; panel < count_ && !is_depthwise_; ++panel) {
    const std::int64_t end = divide_up(std::min((panel + 1) * width_, columns), filters_) * channels_;
    run_words_ = std::max(run_words_, divide_up((end - first_channel(panel)) * taps_per_run_, kernels_.per_word));
  }
  panel_words_ = view.count() / columns / channels_ / taps_per_run_ * run_words_ * width_;
  words_ = std::static_pointer_cast<std::int32_t>(allocate(count_ * panel_bytes()));
  std::memset(words_.get(), 0, count_ * panel_bytes());
  first_sums_.resize(count_ * width_);
  if (kernels_.per_word == 1) {
    const View dense = View::dense(view.shape);
    std::vector<float> floats(dense.count());
    run_once(copy_task(view, dense), data, floats.data());
    pack<float>(dense, floats.data(), false);
    return;
  }
  const auto* weights = static_cast<const std::int8_t*>(data);
  const bool is_signed = task.operand_type == DType::i8;
  kernels_.per_word == 4 ? pack<std::int8_t>(view, weights, is_signed) : pack<std::int16_t>(view, weights, is_signed);
}

template <class Packed, class Weight>
void WordPanels::pack(const View& view, const Weight* data, bool is_signed) {
  constexpr std::int64_t kPerWord = 4 / sizeof(Packed);
  const int channel_axis = view.rank() - 2;
  Ints taps{view.offset};
  for (int axis = 0; axis < channel_axis; ++axis) {
    for (const std::int64_t outer : std::exchange(taps, {})) {
      for (std::int64_t i = 0; i < view.shape[axis]; ++i) taps.push_back(outer + i * view.strides[axis]);
    }
  }
  const std::int64_t channels = channels_, channel_stride = view.strides[channel_axis], row = width_ * kPerWord;
  for (std::int64_t column = 0; column < view.shape.back(); ++column) {
    const std::int64_t panel = column / width_;
    const std::int64_t skipped = is_depthwise_ ? 0 : column / filters_ * channels - first_channel(panel);
    auto* to = reinterpret_cast<Packed*>(words_.get() + panel * panel_words_ + column % width_);
    std::int64_t sum = 0;
    for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const Weight* from = data + taps[tap] + column * view.strides.back();
      std::size_t k = tap / taps_per_run_ * run_words_ * kPerWord + tap % taps_per_run_ * channels + skipped;
      for (std::int64_t channel = 0; channel < channels; ++channel, ++k) {
        const auto weight = Packed{from[channel * channel_stride]};
        to[k / kPerWord * row + k % kPerWord] = weight;
        if constexpr (std::is_integral_v<Weight>) sum += weight;
      }
    }
    first_sums_[column] =
        static_cast<std::int32_t>((kernels_.code_offset - (is_signed ? PaddedInput::kSignedOffset : 0)) * sum);
  }
}

std::int64_t WordPanels::overhang() const {
  const std::int64_t run = is_depthwise_ ? width_ : run_words_ * kernels_.per_word;
  return first_channel(count_ - 1) + run - groups_ * channels_ * taps_per_run_;
}

void WordPanels::multiply(WordProduct product, std::int64_t panel, std::optional<std::int64_t> next) const {
  product.a += first_channel(panel) * number_bytes();
  product.words = run_words_;
  product.b = words_.get() + panel * panel_words_;
  product.next_b = next ? words_.get() + *next * panel_words_ : nullptr;
  product.column = panel * width_;
  product.first_sums = &first_sums_[product.column];
  (is_depthwise_ ? kernels_.multiply_depthwise : kernels_.multiply)(product);
}

}  // namespace ingot::cpu
