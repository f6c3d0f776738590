#include "plan/profile.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "plan/text.h"

namespace ingot {
namespace {

// Where nothing is said, a first dimension is probably a batch and the others a sequence or an image.
constexpr std::int64_t kGuessedBatch = 1, kGuessedLength = 128;

bool ordered(const Extents& low, const Extents& high) { return std::ranges::equal(low, high, std::less_equal()); }

void check_range(std::string_view name, const ShapeRange& range, const Type& type) {
  const ShapeRange allowed = range_of(type, {});
  for (const Extents* shape : {&range.opt, &range.min, &range.max}) {
    if (contains(allowed, *shape)) continue;
    fail(ErrorCode::invalid_argument, "the profile gives input '{}' the shape {}, but the model takes {}", name,
         extents_text(*shape), text(allowed));
  }
  if (!ordered(range.min, range.opt) || !ordered(range.opt, range.max)) {
    fail(ErrorCode::invalid_argument,
         "the profile of input '{}' needs min <= opt <= max in every dimension, but has "
         "min {}, opt {} and max {}",
         name, extents_text(range.min), extents_text(range.opt), extents_text(range.max));
  }
}

void guess_the_rest(const Graph& graph, Bindings& typical, std::int64_t length) {
  for (const Port& input : graph.inputs) {
    const Shape& shape = graph.type(input.value).shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Atom* symbol = shape[axis].atom()) {
        typical.emplace(symbol->id,
                        std::clamp(axis == 0 ? kGuessedBatch : length, symbol->range.min, symbol->range.max));
      }
    }
  }
}

/// With lengths at which the model can run, if a few doublings reach them.
Bindings with_guesses(const Graph& graph, const Bindings& given) {
  constexpr std::int64_t kLongestGuess = 8192;
  const auto guessed = [&](std::int64_t length) {
    Bindings typical = given;
    guess_the_rest(graph, typical, length);
    for (const Node& node : graph.nodes) {
      for (const auto& [symbol, formula] : named_formulas(graph, node)) {
        if (const auto size = formula.substitute(typical).constant())
          typical[symbol] = std::max<std::int64_t>(*size, 0);
      }
    }
    return typical;
  };
  for (std::int64_t length = kGuessedLength; length <= kLongestGuess; length *= 2) {
    Bindings typical = guessed(length);
    if (std::ranges::none_of(graph.checks,
                             [&](const Check& check) { return check.condition.substitute(typical) == 0; }))
      return typical;
  }
  return guessed(kGuessedLength);
}

}  // namespace

std::vector<TensorInfo> describe(const Graph& graph, std::span<const Port> ports) {
  std::vector<TensorInfo> tensors;
  for (const Port& port : ports) {
    const Type& type = graph.type(port.value);
    TensorInfo& info = tensors.emplace_back(port.name, type.dtype);
    for (const Expr& extent : type.shape) info.shape.push_back(extent.constant().value_or(-1));
  }
  return tensors;
}

std::optional<std::size_t> index_of(std::span<const TensorInfo> tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? std::nullopt : std::optional<std::size_t>(found - tensors.begin());
}

std::string names_text(std::span<const TensorInfo> tensors) {
  std::string names;
  for (const TensorInfo& tensor : tensors) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", tensor.name);
  return names.empty() ? "none" : names;
}

SymbolProfile symbol_profile(const Graph& graph, const Profile& profile) {
  SymbolProfile result;
  std::map<int, std::string> described;  // Where each symbol's range came from.
  for (const auto& [name, range] : profile) {
    const auto input = std::ranges::find(graph.inputs, name, &Port::name);
    if (input == graph.inputs.end()) {
      fail(ErrorCode::invalid_argument, "the profile names '{}', which is not an input. The inputs are {}", name,
           names_text(describe(graph, graph.inputs)));
    }
    const Type& type = graph.type(input->value);
    check_range(name, range, type);
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      const Atom* symbol = type.shape[axis].atom();
      if (symbol == nullptr) continue;
      const Interval interval{range.min[axis], range.max[axis]};
      const std::string here = fmt::format("axis {} of '{}' (min {}, opt {}, max {})", axis, name, interval.min,
                                           range.opt[axis], interval.max);
      const std::string& first = described.emplace(symbol->id, here).first->second;
      if (result.ranges.emplace(symbol->id, interval).first->second != interval ||
          result.typical.emplace(symbol->id, range.opt[axis]).first->second != range.opt[axis]) {
        fail(ErrorCode::invalid_argument,
             "{} and {} are one dimension in the model, so the profile must give them the "
             "same sizes",
             first, here);
      }
    }
  }
  for (const Check& check : graph.checks) {
    if (check.condition.substitute(result.typical) != 0) continue;
    fail(ErrorCode::invalid_argument, "the model cannot run at the profile's opt shapes: {}", check.message);
  }
  result.typical = with_guesses(graph, result.typical);
  return result;
}

ShapeRange range_of(const Type& type, const SymbolProfile& profile) {
  ShapeRange range;
  for (const Expr& extent : type.shape) {
    const auto narrowed = extent.atom() != nullptr ? profile.ranges.find(extent.atom()->id) : profile.ranges.end();
    const Interval interval = narrowed != profile.ranges.end() ? narrowed->second : extent.range();
    range.min.push_back(interval.min);
    range.max.push_back(interval.max);
  }
  return range;
}

std::string text(const ShapeRange& range) {
  std::vector<std::string> extents;
  for (std::size_t axis = 0; axis < range.min.size(); ++axis)
    extents.push_back(range_text({range.min[axis], range.max[axis]}));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

bool contains(const ShapeRange& range, const Extents& shape) {
  return ordered(range.min, shape) && ordered(shape, range.max);
}

}  // namespace ingot
