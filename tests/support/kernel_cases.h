// Small graphs with awkward sizes, which between them reach every kernel family and most of its branches.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "compile/compile.h"
#include "ir/builder.h"

namespace ingot::test {

struct KernelCase {
  std::string name;
  DType dtype;
  /// Makes inputs of `dtype`, and returns the graph's output.
  std::function<Value(Builder&, DType)> build;
  bool tf32 = false;
  Precision precision = Precision::as_model;
  std::vector<float> mask;     ///< If not empty, the data of an attention's bias.
  std::optional<DType> codes;  ///< Quantises every layer to this type.
  std::map<int, std::pair<float, float>>
      ranges;                  ///< Of some inputs of an algorithm, by slot, in place of the usual data.
  bool has_bypasses = false;   ///< In place of pairs. Their conditions must hold at every size below.
  bool is_sparse = false;      ///< Its weights are pruned to 2:4.
  bool skips_padding = false;  ///< However small it is. Only the tasks that leave rows out are then checked.

  Plan plan(const Backend& backend, const Target& target) const;
  friend void PrintTo(const KernelCase& one, std::ostream* out) { *out << one.name; }
};

const std::vector<KernelCase>& kernel_cases();
const KernelCase& kernel_case(std::string_view name);
/// Layers of real networks at their real sizes, each with one heavy operation.
std::vector<KernelCase> timed_cases();

/// The values of the cases' symbols at which tactics are chosen.
const Bindings& typical_sizes();
/// Others, at which those tactics must be right too.
const std::vector<Bindings>& other_sizes();

}  // namespace ingot::test
