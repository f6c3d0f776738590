#include "cuda/hopper/steps.h"

#include "base/fail.h"
#include "cuda/device/nvrtc.h"

namespace ingot::cuda {

bool has_wgmma(Arithmetic arithmetic, const Target& target) {
  const auto [dtype, tf32] = arithmetic;
  return target.architecture == 90 &&
         (dtype == DType::f32 ? tf32 : dtype == DType::f16 || dtype == DType::bf16 || is_quantised(dtype));
}

std::optional<Product> as_product(const Task& task, const Target& target) {
  const Task& first = task.main();
  constexpr int kFirstWithMixedSigns = 12040;  // Earlier ones have no wgmma of unsigned by signed bytes.
  if (first.operand_type == DType::u8 && target.architecture == 90 && nvrtc_version() < kFirstWithMixedSigns)
    return std::nullopt;
  return has_wgmma({first.operand_type, first.tf32}, target) ? planar_product(task) : std::nullopt;
}

std::int64_t rows_within_limit(std::int64_t rows) {
  if (rows > INT32_MAX - 1024) {
    fail(ErrorCode::unsupported, "A product of {} rows is past the limit of 2^31. Use a smaller batch.", rows);
  }
  return rows;
}

int row_bytes_for(std::int64_t bytes) {
  if (bytes <= 32) return 32;
  return 8 * divide_up(bytes, 64) <= 13 * divide_up(bytes, 128) ? 64 : 128;
}

int row_bytes_for(const Product& product) { return row_bytes_for(product.bytes_of(product.sources[0].channels())); }

std::int64_t steps_of(const Source& source, int row_bytes) {
  return source.taps_z() * source.taps()[0] * source.taps()[1] *
         divide_up(source.channels() * static_cast<std::int64_t>(size_of(source.x.dtype)), row_bytes);
}

std::int64_t steps_of(const Product& product) {
  std::int64_t steps = 0;
  for (const Source& source : product.sources) steps += steps_of(source, row_bytes_for(product));
  return steps;
}

}  // namespace ingot::cuda
