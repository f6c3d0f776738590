#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/passes.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/pass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

/// Results go to `destination`, or if that is null back to `sums`.
template <bool kWhole, int kRows>
HWY_INLINE void run(const Pass& pass, float* sums, std::int64_t row, std::int64_t rows, Columns columns,
                    const Finish::Matrix* destination) {
  for (; rows >= kRows; rows -= kRows, row += kRows, sums += kRows * kPanel) {
    Tile<kRows> tile;
    tile.read(sums);
    apply<kWhole>(pass, tile, row, columns);
    destination ? write(*destination, tile, row, columns) : tile.write(sums);
  }
  if constexpr (kRows > 1) run<false, 1>(pass, sums, row, rows, columns, destination);
}

/// For the ops that fit no pass.
void apply_alone(PostOp op, const Finish::Matrix& gate, float* sums, std::int64_t row, std::int64_t rows,
                 Columns columns) {
  if (!gate.data) return apply_curve(op, sums, static_cast<int>(rows) * kPanel);
  for (; rows > 0; --rows, ++row, sums += kPanel) {
    const Row by = times_plus(read_row(gate, row, columns), row_of(op.alpha), row_of(op.beta));
    store(sums, hn::Mul(load(sums), by.left));
    store(sums + kLanes, hn::Mul(load(sums + kLanes), by.right));
  }
}

}  // namespace

int absorb(Pass& pass, const Finish& finish, int index, Columns columns) {
  using Kind = PostOp::Kind;
  pass.scale = row_of(1);
  pass.bias = pass.weight = row_of(0);
  pass.addend = nullptr;
  pass.leaks = pass.clamps = pass.rounds = false;
  pass.low = -kInfinity;
  pass.high = kInfinity;
  for (; index < finish.count && !pass.rounds; ++index) {
    const Finish::Matrix& operand = finish.operands[index];
    const auto [kind, alpha, beta] = finish.ops[index];
    const bool multiplies = kind == Kind::multiply || kind == Kind::multiply_scaled;
    if (kind == Kind::clip || kind == Kind::quantise) {
      pass.low = std::clamp(pass.low, alpha, beta);
      pass.high = std::clamp(pass.high, alpha, beta);
      pass.clamps = true;
      pass.rounds = kind == Kind::quantise;
    } else if ((kind == Kind::leaky || kind == Kind::leaky_by) && !pass.clamps && !pass.leaks) {
      pass.leaks = true;
      pass.slope = operand.data ? read_row(operand, 0, columns) : row_of(alpha);
    } else if (pass.clamps || pass.leaks || (kind != Kind::linear && !operand.data) ||
               (multiplies && !operand.has_equal_rows)) {
      break;
    } else if (kind == Kind::linear || multiplies) {
      const Row by =
          multiplies ? times_plus(read_row(operand, 0, columns), row_of(alpha), row_of(beta)) : row_of(alpha);
      pass.scale = times(pass.scale, by);
      pass.weight = times(pass.weight, by);
      pass.bias = times_plus(pass.bias, by, row_of(multiplies ? 0 : beta));
    } else {
      if (pass.addend && !operand.has_equal_rows) break;
      Row weight = row_of(alpha);
      if (kind == Kind::add_product) weight = times(weight, read_row(finish.factors[index], 0, columns));
      if (operand.has_equal_rows) {
        pass.bias = times_plus(read_row(operand, 0, columns), weight, pass.bias);
      } else {
        pass.addend = &operand;
        pass.weight = weight;
      }
    }
  }
  return index;
}

void finish_in_passes(const Finish& finish, float* sums, std::int64_t row, std::int64_t rows, std::int64_t column) {
  const Columns columns(finish, column);
  for (int index = 0;;) {
    Pass pass;
    const int next = absorb(pass, finish, index, columns);
    const Finish::Matrix* destination = next == finish.count ? &finish.destination : nullptr;
    if (next == index && !destination) {
      apply_alone(finish.ops[index], finish.operands[index], sums, row, rows, columns);
      ++index;
      continue;
    }
    pass.reads_whole_rows(columns) ? run<true, 4>(pass, sums, row, rows, columns, destination)
                                   : run<false, 1>(pass, sums, row, rows, columns, destination);
    if (destination) return;
    index = next;
  }
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
