#include "cpu/heavy/padded_input.h"

#include <algorithm>

#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

/// Fewer numbers than this are not worth handing to another thread.
constexpr std::int64_t kCopyGrain = 1 << 15;

template <class To, class From>
To for_kernel(From value) {
  constexpr bool kIsShifted = std::is_same_v<From, std::int8_t> && std::is_integral_v<To>;
  return static_cast<To>(kIsShifted ? value + PaddedInput::kSignedOffset : value);
}

template <class From, class To>
void convert_run(const From* from, std::int64_t count, To* to) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = for_kernel<To>(from[i]);
}

}  // namespace

PaddedInput::PaddedInput(const View& input, std::vector<RowAxis> axes, Form form, Workspace& workspace)
    : input_(input), padded_(input), axes_(std::move(axes)), number_bytes_(form.number_bytes) {
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    RowAxis& along = axes_[axis];
    const std::int64_t window = std::max<std::int64_t>(along.taps - 1, 0) * along.dilation;
    const std::int64_t first = along.shift + std::min<std::int64_t>(window, 0);
    const std::int64_t last = along.shift + (along.extent - 1) * along.stride + std::max<std::int64_t>(window, 0);
    pads_.push_back(std::max<std::int64_t>(-first, 0));
    padded_.shape[axis] = pads_[axis] + std::max(input.shape[axis], last + 1);
    along.shift += pads_[axis];
  }
  const bool pixels_fit = !form.pixels_touch || input.strides[input.rank() - 2] == input.shape.back();
  const bool has_form = input.dtype == DType::u8 && number_bytes_ == 1 && form.overhang == 0 && pixels_fit;
  is_copied_ = !has_form || !input.has_dense_rows() || padded_.shape != input.shape;
  if (!is_copied_) return;
  padded_ = View::dense(padded_.shape);
  copy_ = workspace.reserve<std::uint8_t>((padded_.count() + form.overhang) * number_bytes_);
}

Patches PaddedInput::patches() const {
  View bytes = padded_;
  for (std::int64_t& stride : bytes.strides) stride *= number_bytes_;
  return {axes_, bytes};
}

template <class From, class To>
void PaddedInput::copy_line(const From* input, std::int64_t line, To* padded) const {
  const int last = input_.rank() - 2;
  const std::int64_t channels = input_.shape.back(), length = padded_.shape[last] * channels;
  const To zero = for_kernel<To>(From());
  To* to = padded + line * length;
  for (int axis = last - 1; axis >= 0; line /= padded_.shape[axis--]) {
    const std::int64_t at = line % padded_.shape[axis] - pads_[axis];
    if (at < 0 || at >= input_.shape[axis]) return static_cast<void>(std::fill_n(to, length, zero));
    input += at * input_.strides[axis];
  }
  const std::int64_t pixels = input_.shape[last], step = input_.strides[last], stride = input_.strides.back();
  std::fill(to + (pads_[last] + pixels) * channels, to + length, zero);
  to = std::fill_n(to, pads_[last] * channels, zero);
  if (!input_.has_dense_rows()) {
    for (std::int64_t c = 0; c < channels; ++c) {
#pragma GCC unroll 4
      for (std::int64_t x = 0; x < pixels; ++x) to[x * channels + c] = for_kernel<To>(input[x * step + c * stride]);
    }
  } else if (step == channels) {
    convert_run(input, pixels * channels, to);
  } else {
    for (std::int64_t x = 0; x < pixels; ++x) convert_run(input + x * step, channels, to + x * channels);
  }
}

template <class From, class To>
void PaddedInput::copy(const Launch& launch, int threads) const {
  const From* input = static_cast<const From*>(launch.buffers[0]) + input_.offset;
  auto* padded = reinterpret_cast<To*>(copy_.in(launch));
  const std::int64_t count = padded_.count(), length = padded_.shape[input_.rank() - 2] * padded_.shape.back();
  const Split pieces{count / length, std::clamp<std::int64_t>(count / kCopyGrain, 1, threads)};
  for_each_item(threads, pieces.parts, [&](std::int64_t piece, int /*thread*/) {
    for (std::int64_t line = pieces.begin(piece); line < pieces.begin(piece + 1); ++line)
      copy_line(input, line, padded);
  });
}

const std::uint8_t* PaddedInput::fetch(const Launch& launch, int threads) const {
  if (!is_copied_) return static_cast<const std::uint8_t*>(launch.buffers[0]) + input_.offset;
  const auto copy_codes = [&]<class From>(From) {
    if (number_bytes_ == sizeof(float)) return copy<From, float>(launch, threads);
    number_bytes_ == 1 ? copy<From, std::uint8_t>(launch, threads) : copy<From, std::uint16_t>(launch, threads);
  };
  if (input_.dtype == DType::f32) {
    copy<float, float>(launch, threads);
  } else {
    input_.dtype == DType::i8 ? copy_codes(std::int8_t()) : copy_codes(std::uint8_t());
  }
  return copy_.in(launch);
}

}  // namespace ingot::cpu
