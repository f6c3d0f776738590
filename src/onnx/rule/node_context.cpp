#include "onnx/rule/node_context.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "onnx/rule/element_types.h"

namespace ingot::importer {

int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints checked_axes(Ints axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = checked_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) invalid("axis {} is given twice", *axis);
  }
  return axes;
}

NodeContext::NodeContext(Region& region, Definition definition)
    : region(region), b(region.builder()), node_(std::move(definition)) {}

bool NodeContext::has(int input) const {
  return input < input_count() && !std::holds_alternative<std::monostate>(node_.inputs[input]);
}

const Item& NodeContext::item(int input) const {
  if (input >= input_count()) invalid("input {} is missing", input);
  return node_.inputs[input];
}

Value NodeContext::input(int input) const {
  if (!has(input)) invalid("input {} is missing", input);
  return as_tensor(node_.inputs[input]);
}

Value NodeContext::input(int input, int min_rank, int max_rank) const {
  const Value value = this->input(input);
  if (value.rank() < min_rank || value.rank() > max_rank) {
    invalid("input {} has shape {}, but its rank must be at {} {}", input, text(value.shape()),
            value.rank() < min_rank ? "least" : "most", value.rank() < min_rank ? min_rank : max_rank);
  }
  return value;
}

std::optional<Value> NodeContext::optional(int input) const {
  return has(input) ? std::optional(this->input(input)) : std::nullopt;
}

std::vector<Value> NodeContext::inputs() const {
  std::vector<Value> values{input(0)};
  for (int i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Value NodeContext::scalar(int input) const { return b.reshape(this->input(input), {}); }

std::vector<Expr> NodeContext::exprs(int input) const { return region.integers(this->input(input)); }

Expr NodeContext::expr(int input) const { return region.integers(scalar(input))[0]; }

Shape NodeContext::sizes(int input) const {
  Shape sizes = exprs(input);
  for (Expr& size : sizes) {
    b.require(less_equal(0, size), "a size must not be negative");
    // Sizes that are made of dimensions keep their form, so that they still compare equal to them.
    if (size.atom() && size.atom()->kind == Atom::Kind::symbol) size = max(size, 0);
  }
  return sizes;
}

Expr NodeContext::size(int input) const {
  const Shape all = sizes(input);
  if (all.size() != 1) invalid("input {} must have one element, not {}", input, all.size());
  return all[0];
}

std::optional<Ints> NodeContext::constant_ints(int input) const {
  if (product(this->input(input).shape()) == 0) return Ints{};
  const auto tensor = region.constant(this->input(input));
  if (!tensor) return std::nullopt;
  const Tensor wide = tensor->to(DType::i64);
  return Ints(wide.values<std::int64_t>().begin(), wide.values<std::int64_t>().end());
}

bool NodeContext::has(std::string_view attribute) const { return node_.attributes.contains(attribute); }

template <class T>
T NodeContext::get(std::string_view attribute) {
  const auto found = node_.attributes.find(attribute);
  if (found == node_.attributes.end()) invalid("attribute '{}' is missing", attribute);
  if (!std::holds_alternative<T>(found->second)) invalid("attribute '{}' has the wrong type", attribute);
  consumed_.emplace_back(attribute);
  return std::get<T>(found->second);
}

template std::int64_t NodeContext::get(std::string_view);
template double NodeContext::get(std::string_view);
template std::string NodeContext::get(std::string_view);
template Ints NodeContext::get(std::string_view);
template std::vector<double> NodeContext::get(std::string_view);
template std::vector<std::string> NodeContext::get(std::string_view);
template Tensor NodeContext::get(std::string_view);
template Subgraph NodeContext::get(std::string_view);

std::vector<double> NodeContext::numbers(std::string_view attribute) {
  if (!has(attribute)) return {};
  const Attribute& given = node_.attributes.find(attribute)->second;
  if (std::holds_alternative<std::int64_t>(given)) return {static_cast<double>(get<std::int64_t>(attribute))};
  if (std::holds_alternative<double>(given)) return {get<double>(attribute)};
  if (std::holds_alternative<Ints>(given)) {
    const auto whole = get<Ints>(attribute);
    return {whole.begin(), whole.end()};
  }
  if (!std::holds_alternative<Tensor>(given)) return get<std::vector<double>>(attribute);
  const Tensor wide = get<Tensor>(attribute).to(DType::f64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::int64_t NodeContext::positive(std::string_view attribute) {
  const auto number = get<std::int64_t>(attribute);
  if (number < 1) invalid("attribute '{}' must be positive, not {}", attribute, number);
  return number;
}

DType NodeContext::dtype(std::string_view attribute, DType otherwise) {
  const std::int64_t code = integer(attribute, 0);
  return code == 0 ? otherwise : element_type(code);
}

std::string_view NodeContext::choice(std::string_view attribute, std::initializer_list<std::string_view> options) {
  const std::string given = get(attribute, std::string(*options.begin()));
  const auto* found = std::ranges::find(options, given);
  if (found == options.end())
    invalid("{} is '{}', but must be one of {}", attribute, given, fmt::join(std::span(options), ", "));
  return *found;
}

void NodeContext::ignore(std::initializer_list<std::string_view> attributes) {
  consumed_.insert(consumed_.end(), attributes.begin(), attributes.end());
}

std::optional<std::vector<Expr>> NodeContext::argument(std::string_view attribute, int input) {
  if (has(attribute)) return to_shape(get<Ints>(attribute));
  return has(input) ? std::optional(exprs(input)) : std::nullopt;
}

Items NodeContext::inline_function() {
  node_.attributes.clear();  // Inlining checks them against the function's own list.
  return node_.inline_function();
}

void NodeContext::check_consumed() const {
  for (const auto& [attribute, value] : node_.attributes) {
    if (std::ranges::find(consumed_, attribute) == consumed_.end()) unsupported("attribute '{}' is unknown", attribute);
  }
}

}  // namespace ingot::importer
