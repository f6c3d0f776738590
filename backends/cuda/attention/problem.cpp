#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "cuda/attention/problem.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/emit/reader.h"

namespace ingot::cuda {
namespace {

/// The bias or the output, which threads address for themselves.
struct Matrix {
  std::string address;  ///< With the variables for the head, the row and the column.
  bool has_vectors;
};

Matrix matrix_of(const AttentionProblem& problem, const Operand& operand, const Expr& columns, std::int64_t width) {
  const Expr row = Expr::variable(1, problem.queries), column = Expr::variable(2, columns);
  const bool has_vectors = operand.shape[3] == columns && columns % width == 0 &&
                           is_vector(operand, problem.in_head(operand, row, width * column), 3, width);
  return {print(broadcast_address(operand, problem.in_head(operand, row, column))), has_vectors};
}

/// As a constant expression. NVRTC 12.2 has no bit_cast, so that is kept for what has no literal.
std::string print_exactly(float scale) {
  return std::isfinite(scale) ? fmt::format("{:a}f", scale)
                              : fmt::format("__builtin_bit_cast(float, {:#x}u)", std::bit_cast<std::uint32_t>(scale));
}

std::string print_horizon(const AttentionProblem& problem) {
  std::string fixed = print(problem.horizon.value_or(0));
  if (problem.has_bias || problem.task.anchor_inputs == AttentionProblem::kBias) return fixed;
  const Operand& shifts = problem.task.inputs[AttentionProblem::kBias];
  return fmt::format("{} + Index(min(a.in3[{}], i64(keys(a))))", fixed,
                     print(broadcast_address(shifts, problem.in_head(shifts, 0, 0))));
}

std::string print_gap(const AttentionProblem& problem) {
  if (!problem.packs_keys) return "0";
  const Operand& gaps = problem.task.inputs[op::Attention::kGaps];
  return fmt::format("Index(a.in{}[{}])", op::Attention::kGaps, print(gaps.address(variables_over(gaps.shape))));
}

}  // namespace

bool AttentionProblem::is_one(const Task& task) {
  return task.anchor && is<op::Attention>(*task.anchor) &&
         attention_fits({task.operand_type, task.tf32}, task.inputs[kQuery].shape[3], task.inputs[kValue].shape[3]);
}

AttentionProblem::AttentionProblem(const Task& task)
    : task(task),
      packs_keys(is_packed_attention(*task.anchor)),
      packs_queries(std::get<op::Attention>(*task.anchor).packed == op::Attention::Packed::everything),
      batches(task.inputs[packs_keys ? kBias : kQuery].shape[0]),
      heads(task.inputs[kQuery].shape[1]),
      queries(packs_queries ? task.inputs[kBias].shape[3] : task.inputs[kQuery].shape[2]),
      keys(packs_keys ? task.inputs[kBias].shape[3] : task.inputs[kKey].shape[2]),
      depth(round_up(task.inputs[kQuery].shape[3].offset(), 16)),
      value_depth(round_up(task.inputs[kValue].shape[3].offset(), 16)),
      has_bias(task.anchor_inputs > kBias && is_float(task.inputs[kBias].dtype)) {
  for (const Expr& given : std::get<op::Attention>(*task.anchor).horizon) horizon = given;
}

Coords AttentionProblem::in_head(const Operand& operand, const Expr& row, const Expr& column) const {
  const Coords head = unflatten(Expr::variable(0, batches * heads), {batches, heads});
  return {head[0], operand.shape[1] == heads ? head[1] : head[1] / (heads / operand.shape[1]), row, column};
}

bool AttentionProblem::bias_varies_along(int axis) const {
  return has_bias && task.inputs[kBias].shape[axis] != 1 && task.inputs[kBias].strides[axis] != 0;
}

std::int64_t AttentionProblem::bias_registers(std::int64_t count) const {
  return has_bias ? (bias_varies_along(2) ? 2 : 1) * count / 4 * (size_of(task.inputs[kBias].dtype) > 4 ? 2 : 1) : 0;
}

std::string AttentionProblem::print() const {
  const auto& attention = std::get<op::Attention>(*task.anchor);
  const int bias_input = has_bias ? kBias : kValue;  // Without a bias, any operand serves to name a type.
  const Expr& columns = task.inputs[kValue].shape[3];
  const Matrix bias = matrix_of(*this, task.inputs[bias_input], keys, 2);
  // An epilogue may store in another shape, and does so for itself.
  const bool makes_codes = is_quantised(task.outputs[0].dtype);
  const Matrix output = makes_codes ? Matrix{"0", false} : matrix_of(*this, task.outputs[0], columns, 8);
  const MatrixView view{batches * heads, task.inputs[kQuery].shape[2], columns,
                        [&](const Expr& head, const Expr& row, const Expr& column) {
                          const Coords outer = unflatten(head, {batches, heads});
                          return Coords{packs_queries ? 0 : outer[0], outer[1], row, column};
                        }};
  const std::string epilogues =
      print_epilogue(task, view, 1, "ElementEpilogue") + print_epilogue(task, view, 8, "RunEpilogue");
  const std::string extents =
      print_extents({{"batches", batches},
                     {"heads", heads},
                     {"heads_per_group", heads / task.inputs[kKey].shape[1]},
                     {"queries", queries},
                     {"keys", keys}}) +
      print_bools({{"kIsCausal", horizon.has_value()}, {"kPacksKeys", packs_keys}, {"kPacksQueries", packs_queries}});
  using fmt::arg;
  return fmt::format(
      R"({arguments}
#include "tile.cuh"
{epilogues}
struct Problem {{
using Epilogue = RunEpilogue;
using Element = {element};
using Bias = {bias_type};
using Output = {output_type};
static constexpr int kDepth = {depth}, kValueDepth = {value_depth}, kColumns = {columns};
static constexpr bool kHasBias = {has_bias}, kBiasVariesByRow = {by_row}, kBiasIsPaired = {paired};
static constexpr bool kOutputHasVectors = {vectors}, kZeroEmptyRows = {zero};
static constexpr float kScale = {scale};
static DEVICE auto bias(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.in{bias_input} + ({bias}); }}
static DEVICE auto output(const Arguments& a, Index i0, Index i1, Index i2) {{ return a.out0 + ({output}); }}
static DEVICE void store(const Arguments& a, Index head, Index row, Index column, float value) {{
  ElementEpilogue::store(a, head, row, column, ElementEpilogue::load(a, head, row, column), &value);
}}
{extents}static DEVICE Index horizon(const Arguments& a, Index i0) {{ return {horizon}; }}
static DEVICE Index gap(const Arguments& a, Index i0) {{ return {gap}; }}
)",
      arg("arguments", print_arguments(task)), arg("epilogues", epilogues),
      arg("element", storage_type(task.operand_type)), arg("bias_type", storage_type(task.inputs[bias_input].dtype)),
      arg("output_type", storage_type(task.outputs[0].dtype)), arg("depth", depth), arg("value_depth", value_depth),
      arg("columns", columns), arg("has_bias", has_bias), arg("by_row", bias_varies_along(2)),
      arg("paired", bias.has_vectors), arg("vectors", output.has_vectors), arg("zero", attention.zero_empty_rows),
      arg("scale", print_exactly(static_cast<float>(attention.scale))), arg("bias_input", bias_input),
      arg("bias", bias.address), arg("output", output.address), arg("extents", extents),
      arg("horizon", print_horizon(*this)), arg("gap", print_gap(*this)));
}

}  // namespace ingot::cuda
