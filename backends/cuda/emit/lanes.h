// Prints a Nest's instructions for several neighbouring points at once: the lanes of one thread.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/task.h"

namespace ingot::cuda {

/// What to print for a variable, by id, in place of `iN`.
using VariableNames = std::map<int, std::string>;
std::string print(const Expr& expr, const VariableNames& names);

/// The members `Sum`, `identity()` and `combine(x, y)` of a struct.
std::string print_combiner(Reduction reduction, DType dtype);

/// Instruction N becomes `vN`: an array if it differs between lanes, and otherwise one value.
class LanePrinter {
 public:
  LanePrinter(const Task& task, int width);

  /// The variable that numbers the lanes.
  const Expr& lane() const { return lane_; }
  /// From now on, these axes of the Nest have these values, in terms of lane() and the kernel's own variables.
  void place(std::span<const Expr> axes, std::span<const Expr> values);
  /// From now on, lanes where `condition` is false neither load nor store.
  void limit(const Expr& condition) { limit_ = condition; }

  /// For a load of neighbouring elements at an address that needs no data: an expression that gives their Vector.
  std::optional<std::string> vector_load(int index) const;
  /// For such a load: the address of its first element, and the type of the Vector.
  std::string first_element(int index) const;
  std::string vector_type(int index) const;
  /// Whether the address or guard of a load uses one of the kernel's variables.
  bool depends_on(int index, const Expr& variable) const;
  /// Makes a load use a Vector that was fetched earlier.
  void provide(int index, std::string vector) { provided_[index] = std::move(vector); }

  /// One instruction. A store happens only if the C++ condition `wanted` holds. The anchor is `sums[lane]`. A reduction
  /// adds to the array `pN`, which begin_reduction() declares.
  std::string print(int index, const std::string& wanted);
  /// Its value in the current lane.
  std::string value(int index) const;
  /// Copies what a store writes into an array of floats. Packing those into the result's type gives its elements.
  std::string print_copy(std::string_view array, int store) const;
  std::string begin_reduction(int index) const;
  /// Adds the first `count` of an array to as many lanes of `pN`.
  std::string add_to_reduction(int index, const std::string& values, int count) const;
  /// Makes `vN` from `pN` and the rest of the kernel's `Members`, combining the lanes too if they are along the stage's
  /// axes.
  std::string end_reduction(int index, bool across_lanes);

 private:
  struct Access {
    const Operand& operand;
    std::string buffer;
    Expr address, guard;
  };

  Expr placed(const Expr& expr) const;
  Access access(const Instruction& instruction) const;
  bool varies(const Expr& expr) const;
  /// The elements to which the first lane is aligned, if the lanes are neighbours and share one guard.
  std::optional<int> alignment(const Access& access) const;
  std::string first_element(const Access& access) const;
  std::optional<std::string> fetch(int index, const Access& from) const;
  std::string text(const Expr& expr) const { return cuda::print(expr, names_); }
  std::string each_lane(const std::string& statement) const;
  std::string define(int index, std::string_view type, const std::string& expression, bool for_each_lane);
  std::string print_apply(int index) const;
  std::string print_narrow(int index) const;
  std::string print_load(int index);
  std::string print_store(int index, const std::string& wanted) const;
  std::string function_of(const Instruction& instruction) const;

  const Task& task_;
  int width_;
  Expr lane_;
  Expr limit_ = 1;
  bool rough_;
  std::map<int, Expr> places_;
  std::vector<bool> varies_;
  VariableNames names_;
  std::map<int, int> data_variables_;  ///< The instruction that defines each.
  std::map<int, std::string> provided_;
  std::set<int> vectors_;  ///< The loads that have left a Vector `rN`.
};

}  // namespace ingot::cuda
