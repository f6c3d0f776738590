#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/plugin.h"
#include "ir/graph.h"
#include "plugin/profile_sizes.h"

namespace ingot {

/// Asks a plugin what one node needs and gives. The plugin sees the base class, and the C functions cast it back.
class Description : public ingot_node {
 public:
  /// What the plugin may ask of the graph around the node.
  struct Surroundings {
    const ProfileSizes& sizes;
    std::function<std::vector<Expr>(int input)> elements;
    std::function<Expr(Interval)> new_symbol;
  };
  /// A size that only a run finds.
  struct FoundSize {
    int output;
    Expr symbol, most;
  };

  Description(std::string name, std::span<const ingot_attribute> given, std::span<const Type> operands, int results,
              Surroundings surroundings);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  std::int64_t apply(ingot_arithmetic arithmetic, std::int64_t a, std::int64_t b) noexcept;
  ingot_range range_of(std::int64_t dimension) const noexcept;
  int take_values(int input, std::span<std::int64_t> values) noexcept;
  std::int64_t size_from_output(int output, std::int64_t most) noexcept;
  /// With each found size at its largest.
  Expr at_most(const Expr& dimension) const;

  op::Plugin plugin_op;
  std::vector<int> kept_inputs;  ///< The node's own positions of those that run() is given.
  std::vector<DType> operand_types;
  std::vector<Type> result_types;
  std::vector<FoundSize> found_sizes;
  std::map<int, ingot_layout> layouts;

 private:
  std::int64_t encode(const Expr& dimension);
  Expr decode(std::int64_t dimension) const;
  Type type_of(const ingot_tensor& tensor) const;

  Surroundings around_;
  std::vector<Expr> dynamic_;  // Entry i is written as -2 - i, so that a plugin's own -1 is noticed.
  bool has_taken_values_ = false;
};

}  // namespace ingot
