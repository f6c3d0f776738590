#pragma once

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
  Description(std::string name, std::span<const ingot_attribute> given, std::span<const Type> operands, int results,
              const ProfileSizes& sizes);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  std::int64_t apply(ingot_arithmetic arithmetic, std::int64_t a, std::int64_t b) noexcept;
  ingot_range range_of(std::int64_t dimension) const noexcept;

  op::Plugin plugin_op;
  std::vector<DType> operand_types;
  std::vector<Type> result_types;

 private:
  std::int64_t encode(const Expr& dimension);
  Expr decode(std::int64_t dimension) const;
  Type type_of(const ingot_tensor& tensor) const;

  const ProfileSizes& sizes_;
  std::vector<Expr> dynamic_;  // Entry i is written as -2 - i, so that a plugin's own -1 is noticed.
};

}  // namespace ingot
