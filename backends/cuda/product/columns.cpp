#include "cuda/product/columns.h"

#include <fmt/format.h>

#include <bit>

#include "cuda/emit/members.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kChunk = 8;  // Elements in 16 bytes.

}  // namespace

bool has_packed_kernel(const op::Coding& coding, std::int64_t depth, DType dtype) {
  const bool fits_steps = std::has_single_bit(static_cast<std::uint64_t>(coding.block)) || coding.block % 64 == 0;
  return has_16_bits(dtype) && coding.bits >= 4 && fits_steps && depth * coding.bits % 128 == 0;
}

std::optional<DenseLayer> DenseLayer::of(const Task& task) {
  if (!task.anchor || !has_16_bits(task.operand_type) || !is<op::MatMul, op::PackedProduct>(*task.anchor))
    return std::nullopt;
  const auto* packed = std::get_if<op::PackedProduct>(&*task.anchor);
  Task plain = task;
  if (packed != nullptr) {
    const Shape weights{task.inputs[0].shape.back(), task.inputs[1].shape[0]};
    plain.anchor = op::MatMul{};
    plain.inputs[1] = {task.operand_type, weights, dense_strides(weights), 0, true};
  }
  const std::optional<Product> product = planar_product(plain);
  if (!product) return std::nullopt;
  const Source& source = product->sources[0];
  if (!source.is_aligned(task.operand_type) || source.channels() % kChunk != 0) return std::nullopt;
  const std::int64_t bits = packed != nullptr ? packed->coding.bits : 16;
  if (product->packed_columns() * round_up(source.channels(), 128) * bits / 8 > UINT32_MAX) return std::nullopt;
  if (packed != nullptr && !has_packed_kernel(packed->coding, source.channels(), task.operand_type))
    return std::nullopt;
  return DenseLayer{task.operand_type,      source.channels(),
                    product->columns,       packed != nullptr ? std::optional(packed->coding) : std::nullopt,
                    task.anchor_inputs > 3, product->view,
                    source.x.offset,        source.x.strides[3]};
}

std::vector<Packing> DenseLayer::packings(const Task& task) const {
  std::vector<Packing> all;
  for (int input = 2; input < task.anchor_inputs; ++input) {
    const std::int64_t repeats = coding->block / block();
    Operand from = task.inputs[input];
    from.shape.emplace_back(repeats);
    from.strides.emplace_back(0);
    all.push_back({input, from, {dtype, from.shape, {round_up(depth, step()) / block(), repeats, 1}, 0, true}});
  }
  return all;
}

std::string DenseLayer::print() const {
  return fmt::format("using Element = {};\n", storage_type(dtype)) +
         print_ints({{"kDepth", depth},
                     {"kColumns", columns},
                     {"kBits", coding ? coding->bits : 16},
                     {"kBlock", coding ? block() : step()},
                     {"kZero", coding ? coding->zero : 0},
                     {"kSlotBytes", slot_bytes()}}) +
         print_bools({{"kHasZeros", has_zeros}}) +
         print_extents({{"rows", view.rows}, {"first_row", first_row}, {"row_stride", row_stride}});
}

}  // namespace ingot::cuda
