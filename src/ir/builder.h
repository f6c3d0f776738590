#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/graph.h"
#include "ir/nest_builder.h"

namespace ingot {

class Builder;

/// A value in a graph under construction. Cheap to copy.
struct Value {
  Builder* builder = nullptr;
  ValueId id;

  const Node& node() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end.
  const Expr& dim(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  /// The op that made this value, if it is of that kind.
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&node().op);
  }
  /// An input of the node that made this value.
  Value input(int index) const { return {builder, node().inputs[index]}; }
  bool operator==(const Value&) const = default;
};

/// A NestBuilder that reads graph values, which become the inputs of the node.
class CustomBuilder : public NestBuilder {
 public:
  using NestBuilder::NestBuilder;
  Scalar read(Value tensor, const Coords& at, const Expr& guard = 1);

 private:
  friend class Builder;
  std::vector<Value> inputs_;
};

/// Appends nodes to a graph, inferring their types. A mistake throws ErrorCode::invalid_model; what cannot be decided
/// yet becomes a Check. Equal nodes are shared, views that change nothing are dropped, and views, Concat, Gather,
/// Reduce and Map over small known integer tensors fold to Dims or Constants, so shape arithmetic never reaches a
/// device.
class Builder {
 public:
  explicit Builder(Graph& graph);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Graph& graph() const;
  /// Recorded on the nodes and checks that are added from now on.
  void set_origins(std::vector<std::string> origins);
  const std::vector<std::string>& origins() const;
  void require(const Expr& condition, std::string_view message);
  /// The size, as it is wherever all that has been required so far holds.
  Expr simplified(const Expr& size) const;

  /// Adds a node whose result types the caller knows, with the same sharing and folding as the functions below.
  std::vector<Value> add(Op op, const std::vector<Value>& inputs, std::vector<Type> results);

  Value input(std::string name, Type type);
  void output(std::string name, Value value);
  Value constant(Tensor value);
  /// Of rank 0.
  Value scalar(DType dtype, double value);
  Value dims(std::vector<Expr> values, const Extents& shape, DType dtype = DType::i64);
  /// The elements of a Dims, or of an integer or boolean Constant of at most kMaxDims elements.
  std::optional<std::vector<Expr>> known(Value value) const;
  static constexpr std::int64_t kMaxDims = 64;

  Value reshape(Value x, Shape shape);
  Value transpose(Value x, Ints order);
  Value slice(Value x, Coords starts, Coords steps, Shape shape);
  Value slice(Value x, int axis, const Expr& start, const Expr& count);
  Value broadcast(Value x, Shape shape);
  /// NumPy's rule. Two different symbolic dimensions give whichever is not 1 when the model runs.
  Shape broadcast_shape(const Shape& a, const Shape& b);

  /// Broadcasts as NumPy does.
  Value map(Fn fn, std::vector<Value> inputs);
  Value cast(Value x, DType to);
  Value saturate(Value x, DType to);
  Value reduce(Value x, op::Reduce reduce);
  Value concat(const std::vector<Value>& inputs, int axis);
  /// Negative amounts crop.
  Value pad(Value x, Value fill, const Coords& before, const Coords& after);
  Value gather(Value data, Value indices, int axis);
  /// With `ceil_mode`, a last partial window counts if it starts inside the input or its leading padding.
  Value pool(Value x, op::Pool pool, bool ceil_mode = false);
  Value softmax(Value x, op::Softmax softmax);
  Value norm(Value x, op::Norm norm);
  Value matmul(Value a, Value b);
  /// Extra output of a transposed convolution is a negative pads_after.
  Value conv(Value x, Value weights, op::Conv conv);
  Value attention(Value q, Value k, Value v, std::optional<Value> bias, op::Attention attention);

  /// A tensor whose element at each position is `element`, which may use stages.
  Value generate(const Shape& shape, const std::function<Scalar(CustomBuilder&, const Coords&)>& element);
  /// A Nest over `extents` whose `body` makes its own stores. With `initial`, result 0 starts as a copy of it.
  std::vector<Value> custom(const Shape& extents, std::vector<Type> results,
                            const std::function<void(CustomBuilder&, const Coords&)>& body,
                            std::optional<Value> initial = std::nullopt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(Value a);

}  // namespace ingot
