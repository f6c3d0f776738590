#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sym/shape.h"

namespace ingot {

/// The symbols that have values at some point of a plan, each with the segment from which on it has.
using Scope = std::map<int, int>;

/// Symbolic shapes that are matched against actual ones. A dimension that is a symbol not yet in scope defines that
/// symbol, and every other dimension must agree.
class Signature {
 public:
  /// Adds the symbols that `shape` defines to `scope`. `subject` starts the error: "input 'x' has shape".
  void add(const Shape& shape, std::string subject, Scope& scope, int segment);

  /// `actual(i)` is matched against the i-th shape that was added. Allocates nothing once `symbols` has its entries.
  void bind(const std::function<const Extents&(std::size_t)>& actual, Bindings& symbols) const;
  /// The i-th shape, with each symbol that it defines as small as it can be.
  Extents smallest(std::size_t i, const Bindings& symbols) const;

 private:
  struct Pattern {
    Shape shape;
    std::vector<const Atom*> defined;  // For each dimension, or null.
    std::string subject;

    bool define(const Extents& actual, Bindings& symbols) const;
    bool agrees(const Extents& actual, const Bindings& symbols) const;
    [[noreturn]] void refuse(const Extents& actual, const Bindings& known) const;
  };
  std::vector<Pattern> patterns_;
};

}  // namespace ingot
