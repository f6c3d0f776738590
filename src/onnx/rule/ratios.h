// Exporters compute sizes such as ceil(height / 2) in floats. Here those are exact ratios, as they were in the
// framework that the model came from, so they never reach a device and hold past 2^24 too.
#pragma once

#include <map>

#include "ir/builder.h"

namespace ingot::importer {

class Region;

struct Ratio {
  Expr numerator, denominator = 1;  ///< The denominator is never negative.
  /// A float rounds such a quotient. That cannot move it past an integer, but further arithmetic on it could.
  bool rounded = false;
};

/// Looks at each value of a region at most once.
class Ratios {
 public:
  explicit Ratios(Region& region) : region_(region) {}

  /// The elements of `value` if it is the cast to an integer of exact float arithmetic on dimensions.
  std::optional<std::vector<Expr>> integers(Value value);

 private:
  using Elements = std::optional<std::vector<Ratio>>;
  Elements of(Value value, int depth);
  Elements work_out(Value value, int depth);

  Region& region_;
  std::map<ValueId, Elements> known_;
};

}  // namespace ingot::importer
