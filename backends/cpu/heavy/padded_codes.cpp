#include "cpu/heavy/padded_codes.h"

#include <algorithm>

#include "cpu/threads.h"

namespace ingot::cpu {
namespace {

/// Fewer codes than this are not worth handing to another thread.
constexpr std::int64_t kCopyGrain = 1 << 15;

template <class Code>
void convert_codes(const std::uint8_t* from, std::int64_t count, std::uint8_t flip, Code* to) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<std::uint8_t>(from[i] ^ flip);
}

}  // namespace

PaddedCodes::PaddedCodes(const View& input, std::vector<RowAxis> axes, Form form, Workspace& workspace)
    : input_(input), padded_(input), axes_(std::move(axes)), code_bytes_(form.code_bytes) {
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
  const bool has_form = input.dtype == DType::u8 && code_bytes_ == 1 && form.overhang == 0 && pixels_fit;
  if (has_form && input.has_dense_rows() && padded_.shape == input.shape) return;
  padded_ = View::dense(padded_.shape);
  copy_ = workspace.reserve<std::uint8_t>((padded_.count() + form.overhang) * code_bytes_);
}

Patches PaddedCodes::patches() const {
  View bytes = padded_;
  for (std::int64_t& stride : bytes.strides) stride *= code_bytes_;
  return {axes_, bytes};
}

template <class Code>
void PaddedCodes::copy_line(const std::uint8_t* input, std::int64_t line, Code* padded) const {
  const int last = input_.rank() - 2;
  const std::int64_t channels = input_.shape.back(), length = padded_.shape[last] * channels;
  const std::uint8_t flip = input_.dtype == DType::i8 ? kSignedOffset : 0;
  Code* to = padded + line * length;
  for (int axis = last - 1; axis >= 0; line /= padded_.shape[axis--]) {
    const std::int64_t at = line % padded_.shape[axis] - pads_[axis];
    if (at < 0 || at >= input_.shape[axis]) return static_cast<void>(std::fill_n(to, length, flip));
    input += at * input_.strides[axis];
  }
  const std::int64_t pixels = input_.shape[last], step = input_.strides[last], stride = input_.strides.back();
  std::fill(to + (pads_[last] + pixels) * channels, to + length, flip);
  to = std::fill_n(to, pads_[last] * channels, flip);
  if (!input_.has_dense_rows()) {
    for (std::int64_t c = 0; c < channels; ++c) {
#pragma GCC unroll 4
      for (std::int64_t x = 0; x < pixels; ++x) to[x * channels + c] = input[x * step + c * stride] ^ flip;
    }
  } else if (step == channels) {
    convert_codes(input, pixels * channels, flip, to);
  } else {
    for (std::int64_t x = 0; x < pixels; ++x) convert_codes(input + x * step, channels, flip, to + x * channels);
  }
}

const std::uint8_t* PaddedCodes::fetch(const Launch& launch, int threads) const {
  const std::uint8_t* input = static_cast<const std::uint8_t*>(launch.buffers[0]) + input_.offset;
  if (!copy_) return input;
  std::uint8_t* padded = copy_->in(launch);
  const std::int64_t count = padded_.count(), length = padded_.shape[input_.rank() - 2] * padded_.shape.back();
  const Split pieces{count / length, std::clamp<std::int64_t>(count / kCopyGrain, 1, threads)};
  for_each_item(threads, pieces.parts, [&](std::int64_t piece, int /*thread*/) {
    for (std::int64_t line = pieces.begin(piece); line < pieces.begin(piece + 1); ++line) {
      code_bytes_ == 1 ? copy_line(input, line, padded)
                       : copy_line(input, line, reinterpret_cast<std::uint16_t*>(padded));
    }
  });
  return padded;
}

}  // namespace ingot::cpu
