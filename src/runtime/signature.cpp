#include "runtime/signature.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/text.h"

namespace ingot {

void Signature::add(const Shape& shape, std::string subject, Scope& scope, int segment) {
  Pattern& pattern = patterns_.emplace_back(Pattern{.shape = shape, .subject = std::move(subject)});
  for (const Expr& extent : pattern.shape) {
    const Atom* atom = extent.atom();
    const bool defines = atom != nullptr && atom->kind == Atom::Kind::symbol && scope.emplace(atom->id, segment).second;
    pattern.defined.push_back(defines ? atom : nullptr);
  }
}

void Signature::bind(const std::function<const Extents&(std::size_t)>& actual, Bindings& symbols) const {
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    if (!patterns_[i].define(actual(i), symbols)) patterns_[i].refuse(actual(i), {});
  }
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    if (!patterns_[i].agrees(actual(i), symbols)) patterns_[i].refuse(actual(i), symbols);
  }
}

Extents Signature::smallest(std::size_t i, const Bindings& symbols) const {
  Bindings least = symbols;
  for (std::size_t earlier = 0; earlier <= i; ++earlier) {
    for (const Atom* atom : patterns_[earlier].defined) {
      if (atom != nullptr) least[atom->id] = std::max<std::int64_t>(atom->range.min, 0);
    }
  }
  return evaluate(patterns_[i].shape, least);
}

bool Signature::Pattern::define(const Extents& actual, Bindings& symbols) const {
  if (actual.size() != shape.size()) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Atom* atom = defined[axis];
    if (atom == nullptr) continue;
    if (actual[axis] < atom->range.min || actual[axis] > atom->range.max) return false;
    symbols[atom->id] = actual[axis];
  }
  return true;
}

bool Signature::Pattern::agrees(const Extents& actual, const Bindings& symbols) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (defined[axis] == nullptr && shape[axis].evaluate(symbols) != actual[axis]) return false;
  }
  return true;
}

void Signature::Pattern::refuse(const Extents& actual, const Bindings& known) const {
  std::vector<std::string> wanted;
  for (const Expr& extent : shape) wanted.push_back(range_text(extent.substitute(known).range()));
  fail(ErrorCode::invalid_argument, "{} {}, but the model{} needs [{}]", subject, extents_text(actual),
       known.empty() ? "" : ", given its other dimensions,", fmt::join(wanted, ", "));
}

}  // namespace ingot
