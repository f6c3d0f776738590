// Sharing and folding of nodes, sources and broadcasting. The operations' shape rules are in builder_ops.cpp.
#include "ir/builder.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "ir/fold_dims.h"
#include "ir/origins.h"
#include "ir/reflect.h"
#include "ir/scalar.h"
#include "ir/views.h"
#include "sym/periodic.h"

namespace ingot {
namespace {

/// Whether `b` is 1 whenever `a` is, so that `a` is their broadcast.
bool covers(const Expr& a, const Expr& b) {
  if (provably(negate(equal(a, 1)))) return true;
  const Atom* atom = a.atom();
  if (atom && atom->kind == Atom::Kind::symbol && b.substitute(Bindings{{atom->id, 1}}) == 1) return true;
  return provably(less_equal(b, a)) && provably(less_equal(1, b));
}

Value like(Value value, double constant) { return value.builder->scalar(value.dtype(), constant); }

}  // namespace

struct Builder::State {
  Graph& graph;
  std::vector<std::string> origins;
  // Freeing a large graph's keys one by one would take longer than making them.
  std::pmr::monotonic_buffer_resource key_memory;
  std::pmr::unordered_map<std::pmr::string, int> shared{&key_memory};
  std::unordered_set<Expr, ExprHash> required;
  Facts facts;
  /// The dimensions that each undecided broadcast stands for, so that broadcasting it again does not nest.
  std::unordered_map<Expr, Shape, ExprHash> broadcasts;

  Expr broadcast(const Expr& a, const Expr& b) {
    if (a.constant() || b.constant()) return a.constant() ? a : b;
    Shape parts;
    for (const Expr& dim : {a, b}) {
      const auto found = broadcasts.find(dim);
      for (const Expr& part : found != broadcasts.end() ? found->second : Shape{dim}) {
        if (std::ranges::any_of(parts, [&](const Expr& other) { return other == part || covers(other, part); }))
          continue;
        std::erase_if(parts, [&](const Expr& other) { return covers(part, other); });
        parts.push_back(part);
      }
    }
    if (parts.size() == 1) return parts[0];
    std::ranges::sort(parts, {}, &Expr::hash);
    Expr largest = parts[0], filled = 1;
    for (const Expr& part : parts) {
      largest = max(largest, part);
      filled = both(filled, less(0, part));
    }
    return broadcasts.emplace(largest * filled, parts).first->first;
  }
};

const Node& Value::node() const { return builder->graph().producer(id); }
const Type& Value::type() const { return builder->graph().type(id); }

Builder::Builder(Graph& graph) : state_(std::make_unique<State>(graph)) {}
Builder::~Builder() = default;

Graph& Builder::graph() const { return state_->graph; }
const std::vector<std::string>& Builder::origins() const { return state_->origins; }

void Builder::set_origins(std::vector<std::string> origins) { state_->origins = std::move(origins); }

void Builder::require(const Expr& condition, std::string_view message) {
  if (condition == 0) fail(ErrorCode::invalid_model, "{}", message);
  if (condition.constant() || !state_->required.insert(condition).second) return;
  const std::string origin = state_->origins.empty() ? "" : state_->origins[0] + ": ";
  graph().checks.push_back({condition, origin + std::string(message)});
  state_->facts.assume(condition);
}

Expr Builder::simplified(const Expr& size) const { return state_->facts.simplified(size); }

std::vector<Value> Builder::add(Op op, const std::vector<Value>& inputs, std::vector<Type> results) {
  if (is_view(op) && is_identity(op, inputs[0].shape(), results[0].shape)) return {inputs[0]};
  if (is<op::Concat>(op) && inputs.size() == 1 && inputs[0].type() == results[0]) return {inputs[0]};
  if (const auto* constant = is<op::Reshape>(op) ? inputs[0].as<op::Constant>() : nullptr) {
    const auto extents = static_extents(results[0].shape);
    if (extents && product(results[0].shape) == constant->value.count()) {
      return {this->constant(reshaped(constant->value, *extents))};
    }
  }
  if (auto values = results.size() == 1 ? fold_dims(op, inputs, results[0]) : std::nullopt) {
    return {dims(std::move(*values), *static_extents(results[0].shape), results[0].dtype)};
  }

  Node node{.op = std::move(op), .results = std::move(results)};
  for (const Value& input : inputs) {
    if (input.builder != this) fail(ErrorCode::internal, "a value is used outside its graph");
    node.inputs.push_back(input.id);
  }
  const auto [entry, fresh] = state_->shared.try_emplace(std::pmr::string(key_of(node), &state_->key_memory),
                                                         static_cast<int>(graph().nodes.size()));
  if (fresh) graph().nodes.push_back(std::move(node));
  Node& stored = graph().nodes[entry->second];
  if (!is<op::Input, op::Constant, op::Dims, op::Draws>(stored.op)) merge_origins(stored.origins, state_->origins);
  std::vector<Value> values;
  for (int result = 0; result < std::ssize(stored.results); ++result) values.push_back({this, {entry->second, result}});
  return values;
}

Value Builder::input(std::string name, Type type) {
  const Value value = add(op::Input{static_cast<int>(graph().inputs.size())}, {}, {std::move(type)})[0];
  graph().inputs.push_back({std::move(name), value.id});
  return value;
}

void Builder::output(std::string name, Value value) { graph().outputs.push_back({std::move(name), value.id}); }

Value Builder::constant(Tensor value) {
  Type type{value.dtype(), to_shape(value.shape())};
  return add(op::Constant{std::move(value)}, {}, {std::move(type)})[0];
}

Value Builder::scalar(DType dtype, double value) {
  const Tensor tensor(dtype, {});
  store_number(tensor.data(), dtype, 0, to_number(value, dtype));
  return constant(tensor);
}

Value Builder::dims(std::vector<Expr> values, const Extents& shape, DType dtype) {
  if (is_float(dtype) || product(to_shape(shape)) != std::ssize(values)) {
    fail(ErrorCode::invalid_model, "{} sizes do not make a {}{}", values.size(), name_of(dtype), text(to_shape(shape)));
  }
  const std::optional<Extents> numbers = static_extents(values);
  if (!numbers) return add(op::Dims{std::move(values)}, {}, {{dtype, to_shape(shape)}})[0];
  const Tensor tensor(dtype, shape);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) store_number(tensor.data(), dtype, i, {(*numbers)[i]});
  return constant(tensor);
}

std::optional<std::vector<Expr>> Builder::known(Value value) const {
  if (const auto* dims = value.as<op::Dims>()) return dims->values;
  const auto* constant = value.as<op::Constant>();
  if (!constant || is_float(value.dtype()) || constant->value.count() > kMaxDims) return std::nullopt;
  std::vector<Expr> values;
  for (std::int64_t i = 0; i < constant->value.count(); ++i) {
    values.emplace_back(load_number(constant->value.data(), value.dtype(), i).integer);
  }
  return values;
}

Shape Builder::broadcast_shape(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr &x = a[a.size() - back], &y = b[b.size() - back];
    Expr& dim = result[result.size() - back];
    if (x == y || x == 1 || y == 1) {
      dim = x == 1 ? y : x;
      continue;
    }
    require(either(equal(x, y), either(equal(x, 1), equal(y, 1))),
            "the shapes " + text(a) + " and " + text(b) + " do not broadcast");
    dim = state_->broadcast(x, y);
  }
  return result;
}

Scalar CustomBuilder::read(Value tensor, const Coords& at, const Expr& guard) {
  if (std::ssize(at) != tensor.rank()) {
    fail(ErrorCode::invalid_model, "expected a tensor of rank {}, not {}", at.size(), text(tensor.shape()));
  }
  if (const auto* known = tensor.as<op::Constant>(); known && known->value.count() == 1 && guard == 1) {
    return constant(tensor.dtype(), load_number(known->value.data(), tensor.dtype(), 0));
  }
  const auto slot = static_cast<int>(std::ranges::find(inputs_, tensor) - inputs_.begin());
  if (slot == std::ssize(inputs_)) inputs_.push_back(tensor);
  return load(slot, tensor.dtype(), at, guard);
}

Value Builder::generate(const Shape& shape, const std::function<Scalar(CustomBuilder&, const Coords&)>& element) {
  CustomBuilder nest(shape);
  const Scalar value = element(nest, nest.axes());
  nest.store(0, nest.axes(), value);
  return add(op::Custom{nest.finish()}, nest.inputs_, {{value.dtype, shape}})[0];
}

std::vector<Value> Builder::custom(const Shape& extents, std::vector<Type> results,
                                   const std::function<void(CustomBuilder&, const Coords&)>& body,
                                   std::optional<Value> initial) {
  CustomBuilder nest(extents);
  if (initial) nest.inputs_.push_back(*initial);
  body(nest, nest.axes());
  return add(op::Custom{nest.finish(), initial.has_value()}, nest.inputs_, std::move(results));
}

Value operator+(Value a, Value b) { return a.builder->map(Fn::add, {a, b}); }
Value operator-(Value a, Value b) { return a.builder->map(Fn::subtract, {a, b}); }
Value operator*(Value a, Value b) { return a.builder->map(Fn::multiply, {a, b}); }
Value operator/(Value a, Value b) { return a.builder->map(Fn::divide, {a, b}); }
Value operator+(Value a, double b) { return a + like(a, b); }
Value operator-(Value a, double b) { return a - like(a, b); }
Value operator*(Value a, double b) { return a * like(a, b); }
Value operator/(Value a, double b) { return a / like(a, b); }
Value operator-(Value a) { return a.builder->map(Fn::negate, {a}); }

}  // namespace ingot
