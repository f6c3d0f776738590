#include "cuda/families/patches/patching.h"

#include <cmath>

#include "cuda/emit/members.h"
#include "cuda/hopper/workload.h"
#include "ir/views.h"

namespace ingot::cuda {
namespace {

/// Whether each row of an image is whole pairs of bytes, and windows step from pair to pair.
bool has_aligned_pairs(const Source& source) {
  const Operand& x = source.x;
  const auto is_even = [](const Expr& count) { return count % 2 == 0; };
  return source.strides()[1] == 2 && x.strides[3] == 1 && source.pads_before()[1] >= 0 &&
         std::ranges::all_of(Shape{x.offset, x.shape[3], x.strides[0], x.strides[1], x.strides[2]}, is_even);
}

}  // namespace

bool is_stem(const Product& product) {
  if (!product.is_conv || product.shape.size() > 4 || product.sources.size() > 1 || product.groups > 1) return false;
  const Source& source = product.sources[0];
  return source.channels() <= 4 && source.strides()[1] <= 2 && source.dilations() == Yx{1, 1};
}

PatchPlan::PatchPlan(const Task& task, const Patching& patching, bool is_stem)
    : task(task),
      product(product_of(task)),
      pooling(Pooling::of(task, product).value()),
      patching(patching),
      is_stem(is_stem) {
  // FP16 holds 8-bit values exactly, and FP32 the sums of so few.
  if (is_stem && is_quantised(product.dtype) && !has_aligned_pairs(source())) product.dtype = DType::f16;
  // Two of these have the range of TF32, and more digits.
  if (is_stem && product.dtype == DType::f32) product.dtype = DType::bf16;
}

std::int64_t PatchPlan::steps() const {
  return source().taps_z() * source().taps()[0] * (is_stem ? stem_row_steps() : source().taps()[1] * channel_steps());
}

Yx PatchPlan::halo_size() const {
  return {patching.height + (source().taps()[0] - 1) * source().dilations()[0],
          patching.width + (source().taps()[1] - 1) * source().dilations()[1]};
}

std::int64_t PatchPlan::stem_entries_across() const {
  return patching.width + (2 * stem_row_steps() - 1) * (entry_pixels() / source().strides()[1]);
}

std::int64_t PatchPlan::stem_trips() const {
  return (stem_entries_across() * ((patching.height - 1) * source().strides()[0] + source().taps()[0]) + 127) / 128;
}

bool PatchPlan::is_precise() const {
  return is_stem && (task.main().operand_type == DType::f32 || source().is_cheaply_precise(steps()));
}

std::int64_t PatchPlan::stage_bytes() const {
  if (is_stem) return stem_trips() * 128 * 16 * (is_precise() ? 2 : 1);
  return (halo_size()[0] * halo_size()[1] * row_bytes() + 1023) / 1024 * 1024 * channel_steps() * source().taps_z();
}

std::int64_t PatchPlan::shared_bytes() const {
  const std::int64_t staging =
      task.is_pair() ? patching.width * patching.height * patching.columns * size_of(product.result) : 0;
  return 1024 + weight_steps() * patching.columns * row_bytes() +
         (stage_bytes() * patching.stages + staging) * patching.groups;
}

Expr PatchPlan::patches_along(int axis) const {
  return pooling.patches_along(task, product, axis, axis == 0 ? patching.height : patching.width);
}

std::string PatchPlan::print_image() const {
  const Operand& x = source().x;
  return print_ints({{"kLead", stem_lead()}, {"kChannels", source().channels()}}) +
         print_extents({{"source_height", x.shape[2]}, {"source_width", x.shape[3]}, {"source_offset", x.offset}}) +
         print_extents({{"image_stride", x.strides[0]},
                        {"channel_stride", x.strides[1]},
                        {"row_stride", x.strides[2]},
                        {"pixel_stride", x.strides[3]}});
}

std::vector<Tap> PatchPlan::taps() const {
  if (!is_stem) return taps_in_order(source(), channels(), row_bytes());
  // Each row of the window in entries, padded to whole steps.
  std::vector<Tap> taps;
  for (std::int64_t y = 0; y < source().taps()[0]; ++y) {
    for (std::int64_t i = 0; i < 8 * entry_pixels() * stem_row_steps(); ++i) {
      const bool is_bytes = entry_pixels() == 4;
      const std::int64_t x = is_bytes ? i / 16 * 4 + i % 4 - stem_lead() : i / 4, channel = (is_bytes ? i / 4 : i) % 4;
      taps.push_back({x >= 0 && x < source().taps()[1] ? channel : source().channels(), y, x});
    }
  }
  for (std::size_t i = 0, count = is_precise() ? taps.size() : 0; i < count; ++i) {
    taps.push_back({taps[i].channel, taps[i].y, taps[i].x, 1});
  }
  return taps;
}

double PatchPlan::estimate_microseconds(const Bindings& typical, const Target& target) const {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const double blocks = std::max(1.0, typically(target.processors / column_tiles()));
  const double turns =
      std::ceil(typically(patches()) / blocks) * std::ceil(blocks * typically(column_tiles()) / target.processors);
  const double slabs = patching.width * patching.height / 64.0, columns = patching.columns;
  const double multiply = slabs * typically(steps() * (is_precise() ? 3 : 1)) * (row_bytes() / 32.0) *
                          std::max(columns / 2, 16 + columns / 4);
  const double pool = task.is_pair() ? slabs * columns * 3 : 0;
  const double rest = 1000 + typically(stage_bytes()) / 40 + slabs * columns * 5 + 2 * pool;
  const double overlap = std::min<double>(turns, patching.groups) * (patching.stages > 1 ? 1.3 : 1);
  const double cycles =
      turns * std::max(multiply + pool + typically(stage_bytes()) / 128, (multiply + rest) / overlap) + rest / 2;
  return 0.8 + blend(cycles / kCyclesPerMicrosecond, memory_microseconds(cost_of(task, typical).bytes));
}

}  // namespace ingot::cuda
