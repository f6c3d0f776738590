// Prints Exprs and Nest bodies as CUDA C++, for the schedules in .cuh files to call. No name from a model is ever
// printed.
#pragma once

#include <string>
#include <vector>

#include "ir/task.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// The type that common.cuh gives to stored elements: float, Half, BFloat16, signed char...
std::string_view storage_type(DType dtype);

/// What the weights are, and what sums are kept in, when tensor cores multiply activations of this type.
inline DType weight_type(DType operand) { return operand == DType::u8 ? DType::i8 : operand; }
inline std::string_view sum_type(DType operand) { return storage_type(compute_type(operand)); }

/// Prints an Expr of type `Index`, with symbol N as `a.sN` and variable N as `iN`.
std::string print(const Expr& expr);

/// Opens a source file: it includes common.cuh, defines `Index` (int where ranges prove that enough, otherwise long
/// long), and defines `struct Arguments`, with the buffers `in0`... and `out0`... as typed pointers to their starts,
/// `workspace`, `fault` and the symbols. Kernels take it as `const __grid_constant__ Arguments a`.
std::string print_arguments(const Task& task);

/// Prints the epilogue of a task whose anchor is computed as matrices:
///
///     struct Epilogue {
///       static constexpr int kWidth;   // neighbouring columns handled together
///       struct Loaded;                 // what they read from memory
///       static Loaded load(const Arguments& a, Index batch, Index row, Index column);
///       static void store(const Arguments& a, Index batch, Index row, Index column, const Loaded&, const float* sums,
///                         bool wanted = true);
///       static void prefetch(const Arguments& a, Index column);   // starts to fetch the constants of these columns
///       // A kernel can also fetch early what depends on the column alone or the row alone, and keep the results.
///       static Constants constants(const Arguments& a, Index column);
///       static Row row(const Arguments& a, Index batch, Index row);
///       static void finish(..., const Loaded&, const Constants&, const Row&, float* sums, bool wanted);
///     };
///
/// `column` is a multiple of `width`. Columns at or past `columns` are skipped; the caller skips rows and batches out
/// of range. Accesses are vectors wherever their addresses allow. `at` gives the coordinates of the anchor's result.
struct MatrixView {
  Expr batches = 1, rows, columns;
  std::function<Coords(const Expr& batch, const Expr& row, const Expr& column)> at;
};
std::string print_epilogue(const Task& task, const MatrixView& view, int width, std::string_view name = "Epilogue");

/// For a task that has_spare_rows(): an expression that points to their count.
std::string print_spare_count(const Task& task);
/// The members `kHasSpareRows` and `spare_rows(a)` of a product, or of a pair that starts with one. The first is false
/// unless the task's rows are those of the view.
std::string print_spare_rows(const Task& task, const MatrixView& view);

/// The task with its store left out, so that its Epilogue only gives the values.
Task without_store(Task task);

/// One part of a pair, with its Nest's slots renumbered to those of the pair's Arguments. Its epilogue can be printed.
Task part_of(const Task& pair, int part);

}  // namespace ingot::cuda
