#include "ir/reflect.h"

#include <type_traits>

namespace ingot {
namespace {

using Change = std::function<Expr(const Expr&)>;

/// Calls `leaf` on everything inside `value` that is not a struct of fields, a container or a variant.
template <class T, class Leaf>
void for_each_part(T& value, const Leaf& leaf) {
  using Plain = std::remove_const_t<T>;
  if constexpr (HasFields<Plain>) {
    std::apply([&](auto&... field) { (for_each_part(field, leaf), ...); }, value.fields());
  } else if constexpr (std::is_same_v<Plain, Op>) {
    leaf(value.index());
    std::visit([&](auto& op) { for_each_part(op, leaf); }, value);
  } else if constexpr (std::is_same_v<Plain, std::optional<Op>>) {
    if (value) for_each_part(*value, leaf);
  } else if constexpr (requires { value.front(); } && !std::is_same_v<Plain, std::string>) {
    leaf(value.size());
    for (auto& element : value) for_each_part(element, leaf);
  } else {
    leaf(value);
  }
}

struct ExprChanger {
  const Change& change;

  void operator()(Expr& expr) const { expr = change(expr); }
  void operator()(std::shared_ptr<const Graph>& graph) const {
    if (graph) graph = std::make_shared<const Graph>(map_exprs(*graph, change));
  }
  void operator()(const auto& /*other*/) const {}
};

template <class T>
T changed(T value, const Change& change) {
  for_each_part(value, ExprChanger{change});
  return value;
}

struct KeyWriter {
  std::string& key;

  void operator()(const Expr& expr) const { (*this)(expr.hash()); }
  void operator()(const std::shared_ptr<const Graph>& graph) const { (*this)(static_cast<const void*>(graph.get())); }
  void operator()(const std::string& bytes) const { (*this)(bytes.size()), key.append(bytes); }
  /// The node's result type gives the rest.
  void operator()(const Tensor& tensor) const {
    constexpr std::size_t kComparedBytes = 1024;
    if (tensor.bytes() > kComparedBytes) return (*this)(tensor.data());
    if (tensor.bytes() > 0) key.append(static_cast<const char*>(tensor.data()), tensor.bytes());
  }
  template <class T>
    requires std::is_scalar_v<T>
  void operator()(T value) const {
    key.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
};

template <class... Parts>
std::string key_of_parts(const Parts&... parts) {
  std::string key;
  (for_each_part(parts, KeyWriter{key}), ...);
  return key;
}

}  // namespace

Graph map_exprs(const Graph& graph, const Change& change) { return changed(graph, change); }
Nest map_exprs(const Nest& nest, const Change& change) { return changed(nest, change); }
Task map_exprs(const Task& task, const Change& change) { return changed(task, change); }

std::string key_of(const Node& node) { return key_of_parts(node.results, node.inputs, node.op); }
std::string key_of(const Instruction& instruction) { return key_of_parts(instruction); }

}  // namespace ingot
