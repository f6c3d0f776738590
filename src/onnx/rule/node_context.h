// All that an operator's rule sees of its node. There is no protobuf here, so rules compile quickly.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "onnx/rule/item.h"

namespace ingot::importer {

/// A graph attribute. It imports the graph's nodes into a region, with these arguments, and gives its outputs.
using Subgraph = std::function<Items(Region&, const Items&)>;

using Attribute = std::variant<std::monostate, std::int64_t, double, std::string, Ints, std::vector<double>,
                               std::vector<std::string>, Tensor, Subgraph>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_model, format, std::forward<Args>(args)...);
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::unsupported, format, std::forward<Args>(args)...);
}

/// Counts a negative axis from the end, and throws if it is out of range.
int checked_axis(std::int64_t axis, int rank);
/// The same for a list, in which none may repeat.
Ints checked_axes(Ints axes, int rank);

/// Every accessor throws a clear error if the node does not have what it asks for.
class NodeContext {
 public:
  struct Definition {
    std::string name;
    int opset = 0;
    Items inputs;
    std::vector<bool> wanted;  ///< Whether each output has a name.
    Attributes attributes;
    std::function<Items()> inline_function;
  };
  NodeContext(Region& region, Definition definition);

  Region& region;
  Builder& b;

  const std::string& name() const { return node_.name; }
  /// The version of the node's domain that the model uses.
  int opset() const { return node_.opset; }

  // ---- Inputs

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool has(int input) const;
  const Item& item(int input) const;
  Value input(int input) const;
  /// An input whose rank must lie in the given range.
  Value input(int input, int min_rank, int max_rank) const;
  std::optional<Value> optional(int input) const;
  std::vector<Value> inputs() const;
  /// An input of one element, with rank 0.
  Value scalar(int input) const;
  /// An integer input as Exprs, whether it is constant, made of dimensions, or real data.
  std::vector<Expr> exprs(int input) const;
  Expr expr(int input) const;
  /// The same for numbers that must not be negative.
  Shape sizes(int input) const;
  Expr size(int input) const;
  /// The elements of an integer input, if they are constant.
  std::optional<Ints> constant_ints(int input) const;

  /// For a rule that goes on as another operator's.
  void replace_inputs(Items inputs) { node_.inputs = std::move(inputs); }
  /// The input, or nothing if the node lacks it.
  Item item_or_none(int input) const { return has(input) ? item(input) : Item{}; }

  // ---- Attributes. One that a rule neither reads nor ignores is an error.

  bool has(std::string_view attribute) const;
  /// T is one of Attribute's types.
  template <class T>
  T get(std::string_view attribute);
  template <class T>
  T get(std::string_view attribute, T otherwise) {
    return has(attribute) ? get<T>(attribute) : std::move(otherwise);
  }
  /// The elements of a number, a list or a tensor, whichever it is. None if it is absent.
  std::vector<double> numbers(std::string_view attribute);
  std::int64_t integer(std::string_view attribute, std::int64_t otherwise) { return get(attribute, otherwise); }
  /// A required integer of at least 1.
  std::int64_t positive(std::string_view attribute);
  bool flag(std::string_view attribute, bool otherwise = false) { return integer(attribute, otherwise) != 0; }
  double real(std::string_view attribute, double otherwise) { return get(attribute, otherwise); }
  /// The attribute "axis", checked against `rank`.
  int axis(std::int64_t otherwise, int rank) { return checked_axis(integer("axis", otherwise), rank); }
  DType dtype(std::string_view attribute, DType otherwise);
  /// One of `options`, of which the first is the default.
  std::string_view choice(std::string_view attribute, std::initializer_list<std::string_view> options);
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> attributes);
  /// An integer argument that older opsets give as an attribute and newer ones as an input.
  std::optional<std::vector<Expr>> argument(std::string_view attribute, int input);

  // ---- Outputs

  int output_count() const { return static_cast<int>(node_.wanted.size()); }
  bool wants(int output) const { return output < output_count() && node_.wanted[output]; }
  /// Imports the node as the function body that the specification gives for it.
  Items inline_function();
  /// Throws if an attribute was left over.
  void check_consumed() const;

 private:
  Definition node_;
  std::vector<std::string> consumed_;
};

}  // namespace ingot::importer
