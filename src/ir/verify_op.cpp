#include <algorithm>
#include <utility>

#include "ingot/plugin.h"
#include "ir/scalar.h"
#include "ir/verify.h"

namespace ingot::verification {
namespace {

bool may_equal(const Expr& a, const Expr& b) { return a == b || equal(a, b) != 0; }
bool may_equal(std::span<const Expr> a, std::span<const Expr> b) {
  return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) { return may_equal(x, y); });
}

bool may_broadcast(std::span<const Expr> from, std::span<const Expr> to) {
  const auto fits = [](const Expr& a, const Expr& b) { return may_equal(a, b) || may_equal(a, 1); };
  return from.size() <= to.size() && std::ranges::equal(from, to.last(from.size()), fits);
}

bool same_kind(const Type& a, const Type& b) { return a.dtype == b.dtype && a.shape.size() == b.shape.size(); }
bool is_wide(DType dtype) { return dtype == compute_type(dtype) && dtype != DType::boolean; }
bool is_single(const Type& type, DType dtype) { return type.dtype == dtype && may_equal(product(type.shape), 1); }

std::vector<Type> types_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<Type> types;
  for (const Port& port : ports) types.push_back(graph.type(port.value));
  return types;
}

class OpVerifier {
 public:
  OpVerifier(std::span<const Type> inputs, std::span<const Type> results) : inputs_(inputs), results_(results) {}

  void operator()(const op::Input& /*op*/) const { counts(0, 0); }

  void operator()(const op::Draws& /*op*/) const {
    counts(0, 0);
    expect(result() == Type{DType::u64, {2}}, "a count and a seed");
  }

  void operator()(const op::Constant& constant) const {
    counts(0, 0);
    expect(result() == Type{constant.value.dtype(), to_shape(constant.value.shape())}, "the type of its value");
  }

  void operator()(const op::Dims& dims) const {
    counts(0, 0);
    verify_sizes(dims.values);
    expect(!is_float(result().dtype) && product(shape()) == std::ssize(dims.values), "an integer for each element");
  }

  void operator()(const op::Reshape& /*op*/) const {
    same_dtype(1, 1);
    expect(may_equal(product(shape(0)), product(shape())), "as many elements as the input");
  }

  void operator()(const op::Transpose& transpose) const {
    same_rank(1, 1);
    Ints sorted = transpose.order;
    std::ranges::sort(sorted);
    axes(sorted);
    expect(sorted.size() == rank(), "a permutation");
    for (std::size_t axis = 0; axis < rank(); ++axis) agree(shape()[axis], shape(0)[transpose.order[axis]]);
  }

  void operator()(const op::Slice& slice) const {
    same_rank(1, 1);
    sizes(slice.starts, rank());
    sizes(slice.steps, rank());
    if (std::ranges::any_of(shape(), [](const Expr& extent) { return extent.range().min <= 0; })) return;
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      const Expr last = slice.starts[axis] + (shape()[axis] - 1) * slice.steps[axis];
      expect(within(slice.starts[axis], shape(0)[axis]) != 0 && within(last, shape(0)[axis]) != 0, "a slice in range");
    }
  }

  void operator()(const op::Broadcast& /*op*/) const {
    same_dtype(1, 1);
    expect(may_broadcast(shape(0), shape()), "a shape that broadcasts");
  }

  void operator()(const op::Map& map) const {
    expect(is_known(map.fn), "a known function");
    counts(traits(map.fn).arity, traits(map.fn).arity);
    std::vector<DType> types;
    for (const Type& input : inputs_) {
      expect(may_broadcast(input.shape, shape()), "shapes that broadcast");
      types.push_back(input.dtype);
    }
    if (map.fn == Fn::saturate) return expect(types[0] == DType::f32 && is_quantised(result().dtype), "f32 to 8 bits");
    expect(map.fn == Fn::cast || result_type(map.fn, types) == result().dtype, "the function's type");
  }

  void operator()(const op::Reduce& reduce) const {
    same_rank(1, 1);
    expect(reduce.reduction <= Reduction::max, "a known reduction");
    axes(reduce.axes);
    Shape reduced = shape(0);
    for (const std::int64_t axis : reduce.axes) reduced[axis] = 1;
    agree(reduced);
  }

  void operator()(const op::Concat& concat) const {
    same_rank(1, inputs_.size());
    axes({concat.axis});
    Expr total = 0;
    for (const Type& input : inputs_) {
      Shape part = input.shape;
      total = total + std::exchange(part[concat.axis], shape()[concat.axis]);
      agree(part);
    }
    agree(total, shape()[concat.axis]);
  }

  void operator()(const op::Pad& pad) const {
    same_dtype(2, 2);
    expect(shape(0).size() == rank() && shape(1).empty(), "a tensor and a scalar");
    sizes(pad.before, rank());
  }

  void operator()(const op::Gather& gather) const {
    counts(2, 2);
    expect(inputs_[0].dtype == result().dtype && is_integer(inputs_[1].dtype), "data and integer indices");
    expect(static_cast<std::size_t>(gather.axis) < shape(0).size(), "an axis of the data");
    Shape gathered = shape(0);
    gathered.insert(gathered.erase(gathered.begin() + gather.axis), shape(1).begin(), shape(1).end());
    agree(gathered);
  }

  void operator()(const op::Pool& pool) const {
    same_rank(1, 1);
    expect(pool.mode <= op::Pool::Mode::average_counting_pads, "a known mode");
    window(pool.window);
    agree(shape(0)[1], shape()[1]);
  }

  void operator()(const op::Softmax& softmax) const { along_rows({softmax.axis}); }
  void operator()(const op::Norm& norm) const { along_rows(norm.axes); }

  void operator()(const op::Moments& /*op*/) const { expect(false, "to be in a plan"); }

  void operator()(const op::Custom& custom) const {
    expect(!results_.empty(), "a result");
    if (custom.updates) {
      expect(!inputs_.empty() && inputs_[0].dtype == result().dtype, "an input to update");
      agree(shape(0));
    }
    verify_nest(custom.nest, inputs_, results_);
  }

  void operator()(const op::MatMul& /*op*/) const {
    factors(2);
    expect(rank() >= 2, "a matrix");
    for (const Type& input : inputs_) {
      const std::span<const Expr> own = input.shape;
      expect(own.size() >= 2 && may_broadcast(own.first(own.size() - 2), std::span(shape()).first(rank() - 2)),
             "matrices that broadcast");
    }
    agree(shape(0).back(), shape(1).end()[-2]);
    agree(shape(0).end()[-2], shape().end()[-2]);
    agree(shape(1).back(), shape().back());
  }

  void operator()(const op::Conv& conv) const {
    const std::size_t count = conv.shortcut_strides.empty() ? 2 : 4;
    factors(count);
    for (const Type& input : inputs_) expect(input.shape.size() == rank(), "operands of the result's rank");
    window(conv.window);
    expect(conv.groups >= 1, "a positive number of groups");
    const Shape& weights = shape(1);
    agree(weights[0] % conv.groups, 0);
    agree(conv.transposed ? shape(0)[1] : shape()[1], weights[0]);
    agree(conv.transposed ? shape()[1] : shape(0)[1], weights[1] * conv.groups);
    const op::Window& w = conv.window;
    for (std::size_t axis = 0; axis < w.size.size(); ++axis) {
      const Expr slack = w.pads_before[axis] + w.pads_after[axis] - Expr(w.size[axis] - 1) * w.dilations[axis] - 1;
      const Expr& extent = shape(0)[axis + 2];
      agree(weights[axis + 2], w.size[axis]);
      agree(shape()[axis + 2],
            conv.transposed ? (extent - 1) * w.strides[axis] - slack : (extent + slack) / w.strides[axis] + 1);
    }
    if (count == 4) shortcut(conv);
  }

  void operator()(const op::Attention& attention) const {
    counts(3, 4);
    expect(attention.horizon.empty() && attention.packed == op::Attention::Packed::nothing, "to be in a plan");
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      expect(shape(i).size() == 4 && is_float(inputs_[i].dtype), "floats of rank 4");
      expect(i == 3 || inputs_[i].dtype == result().dtype, "operands of one type");
    }
    const Shape &q = shape(0), &k = shape(1), &v = shape(2);
    agree({q[0], q[1], q[2], v[3]});
    expect(may_equal(k, Shape{q[0], v[1], v[2], q[3]}) && may_equal(q[0], v[0]), "keys and values that fit");
    expect((k[1] != 0 || q[1] == 0) && may_equal(q[1] % k[1], 0), "key heads that divide the query heads");
    expect(inputs_.size() == 3 || may_broadcast(shape(3), Shape{q[0], q[1], q[2], k[2]}), "a bias that broadcasts");
  }

  void operator()(const op::Sort& sort) const {
    counts(1, 1);
    expect(same_kind(result(), {DType::i64, shape(0)}), "indices of the input's rank");
    axes({sort.axis});
    Shape sorted = shape(0);
    sorted[sort.axis] = shape()[sort.axis];
    agree(sorted);
  }

  void operator()(const op::Compact& /*op*/) const {
    counted_rows(1, 1);
    expect(inputs_[0].dtype == DType::boolean && shape(0).size() == 1, "a boolean vector");
    agree(shape(0));
  }

  void operator()(const op::Nms& /*op*/) const {
    counted_rows(4, 5);
    expect(shape(0).size() == 3 && shape(1).size() == 3, "boxes and scores of rank 3");
    expect(rank() == 2 && shape()[1] == 3, "selections of three indices");
    expect(shape(0) == Shape{shape(1)[0], shape(1)[2], 4}, "a box for each score");
    for (const Type& setting : inputs_.subspan(2)) expect(product(setting.shape) == 1, "single numbers as settings");
  }

  void operator()(const op::Detect& /*op*/) const {
    counts(2, 2);
    expect(shape(0).size() == 4 && shape(1).size() == 3, "boxes of rank 4 and scores of rank 3");
    expect(result().dtype == DType::i64 && rank() == 2, "a matrix of positions");
  }

  void operator()(const op::Scan& scan) const {
    same_rank(1, 1);
    expect(result() == inputs_[0] && rank() == 3 && is_wide(result().dtype), "numbers of rank 3");
    expect(scan.reduction <= Reduction::product, "a sum or a product");
  }

  void operator()(const op::Scatter& scatter) const {
    counts(3, 3);
    const bool is_half = is_float(result().dtype) && size_of(result().dtype) == 2;
    expect(result() == inputs_[0] && rank() == 2 && (is_wide(result().dtype) || is_half), "a matrix of numbers");
    expect(inputs_[1].dtype == DType::i64 && shape(1).size() == 1, "a vector of rows");
    expect(inputs_[2] == Type{result().dtype, {shape(1)[0], shape()[1]}}, "an update for each");
    expect(scatter.reduction <= Reduction::max, "a known reduction");
  }

  void operator()(const op::Fourier& /*op*/) const {
    same_rank(1, 1);
    expect(rank() == 3 && is_float(result().dtype) && is_wide(result().dtype), "f32 or f64 of rank 3");
    expect(shape()[0] == shape(0)[0] && less_equal(shape()[1], shape(0)[1]) != 0, "frequencies of each row");
    for (const Expr& parts : {shape()[2], shape(0)[2]}) expect(within(parts - 1, 2) != 0, "one or two parts");
  }

  void operator()(const op::Unpack& unpack) const {
    counts(2, 3, 1);
    expect(rank() == 2 && result().dtype == inputs_[1].dtype, "a matrix in the type of its scales");
    coded(unpack.coding, inputs_, shape()[0], shape()[1]);
  }

  void operator()(const op::PackedProduct& product) const {
    counts(3, 4, 1);
    expect(rank() >= 2 && same_kind(inputs_[0], result()) && is_float(result().dtype), "matrices of floats");
    for (std::size_t axis = 0; axis + 1 < rank(); ++axis) agree(shape(0)[axis], shape()[axis]);
    coded(product.coding, inputs_.subspan(1), shape(0).back(), shape().back());
  }

  void operator()(const op::Recurrent& layer) const {
    counts(4, 5, 2);
    expect(layer.cell <= op::Recurrent::Cell::lstm && rank() == 4 && is_float(result().dtype), "a known cell");
    const Expr &steps = shape()[0], &batch = shape()[1], &ways = shape()[2], &hidden = shape()[3];
    expect((ways == 1 || ways == 2) && hidden.constant() > 0, "fixed sizes");
    const DType dtype = result().dtype;
    const Expr gates = layer.gates() * hidden;
    const Type states{dtype, {layer.states(), ways, batch, hidden}};
    const std::vector<Type> wanted{{dtype, {steps, batch, ways, gates}},
                                   {dtype, {ways, gates, hidden}},
                                   {dtype, {ways, gates}},
                                   states,
                                   {DType::i64, {batch}}};
    expect(std::equal(inputs_.begin(), inputs_.end(), wanted.begin()) && results_[1] == states, "operands that fit");
  }

  void operator()(const op::Plugin& /*op*/) const {
    expect(!results_.empty(), "a result");
    for (const auto types : {inputs_, results_}) {
      for (const Type& type : types) expect(type.shape.size() <= INGOT_MAX_RANK, "fewer axes");
    }
  }

  void operator()(const op::BindDims& bind) const {
    counts(1, 1, 0);
    expect(!is_float(inputs_[0].dtype) && may_equal(product(shape(0)), std::ssize(bind.symbols)), "an integer each");
    verify_sizes(bind.symbols);
    for (const Expr& symbol : bind.symbols)
      expect(symbol.atom() && symbol.atom()->kind == Atom::Kind::symbol, "symbols");
  }

  void operator()(const op::If& choice) const {
    expect(!inputs_.empty() && is_single(inputs_[0], DType::boolean), "one boolean");
    for (const Graph* branch : {choice.then_branch.get(), choice.else_branch.get()}) {
      ports(types_of(*branch, branch->inputs), inputs_.subspan(1));
      ports(types_of(*branch, branch->outputs), results_);
    }
  }

  void operator()(const op::Loop& loop) const {
    const auto carried = static_cast<std::size_t>(loop.carried);
    expect(carried <= results_.size() && 2 + carried <= inputs_.size(), "an input and a result for each carried value");
    expect(is_single(inputs_[0], DType::i64) && is_single(inputs_[1], DType::boolean), "a limit and a condition");
    const std::vector<Type> taken = types_of(*loop.body, loop.body->inputs);
    std::vector<Type> given = types_of(*loop.body, loop.body->outputs);
    expect(taken.size() == inputs_.size() && given.size() == 1 + results_.size(), "a body with as many ports");
    expect(
        is_single(taken[0], DType::i64) && is_single(taken[1], DType::boolean) && is_single(given[0], DType::boolean),
        "a body with a trip number and a condition");
    ports(std::span(taken).subspan(2), inputs_.subspan(2));
    ports(results_.first(carried), inputs_.subspan(2, carried));
    for (std::size_t i = carried; i < results_.size(); ++i) {
      expect(!results_[i].shape.empty(), "an axis to stack along");
      Shape& shape = given[1 + i].shape;
      if (shape.size() == results_[i].shape.size()) shape.erase(shape.begin());
      shape.insert(shape.begin(), results_[i].shape[0]);
    }
    ports(std::span(given).subspan(1), results_);
  }

 private:
  void coded(const op::Coding& coding, std::span<const Type> stored, const Expr& depth, const Expr& columns) const {
    const auto [bits, block, zero] = coding;
    expect((bits == 2 || bits == 4 || bits == 8) && zero >= 0 && zero < 1 << bits, "codes of 2, 4 or 8 bits");
    expect(block > 0 && block % op::Coding::kLeastBlock == 0 && depth.constant() && columns.constant() &&
               depth % block == 0,
           "whole blocks");
    expect(stored[0] == Type{DType::u8, {columns, depth * bits / 8}}, "a row of codes for each column");
    for (const Type& each : stored.subspan(1))
      expect(is_float(each.dtype) && each.shape == Shape{columns, depth / block}, "a float for each block");
  }

  const Type& result() const { return results_[0]; }
  const Shape& shape() const { return result().shape; }
  const Shape& shape(std::size_t input) const { return inputs_[input].shape; }
  std::size_t rank() const { return shape().size(); }

  void counts(std::size_t least, std::size_t most, std::size_t results = 1) const {
    expect(least <= inputs_.size() && inputs_.size() <= most, "another number of inputs");
    expect(results_.size() == results, "another number of results");
  }

  void same_dtype(std::size_t least, std::size_t most) const {
    counts(least, most);
    for (const Type& input : inputs_) expect(input.dtype == result().dtype, "inputs of the result's type");
  }

  void same_rank(std::size_t least, std::size_t most) const {
    same_dtype(least, most);
    for (const Type& input : inputs_) expect(input.shape.size() == rank(), "inputs of the result's rank");
  }

  static void agree(const Expr& a, const Expr& b) { expect(may_equal(a, b), "dimensions that agree"); }
  void agree(const Shape& inferred) const { expect(may_equal(inferred, shape()), "the shape that the inputs give"); }

  static void sizes(const Coords& values, std::size_t count) {
    expect(values.size() == count, "an amount for each axis");
    verify_sizes(values);
  }

  static void positive(const Ints& values, std::size_t count) {
    expect(values.size() == count && std::ranges::min(values) >= 1, "a positive amount for each spatial axis");
  }

  void axes(const Ints& values) const {
    std::int64_t least = 0;
    for (const std::int64_t axis : values) {
      expect(least <= axis && axis < std::ssize(shape()), "distinct axes in range");
      least = axis + 1;
    }
  }

  void along_rows(const Ints& row_axes) const {
    same_rank(1, 1);
    expect(is_float(result().dtype), "floats");
    axes(row_axes);
    agree(shape(0));
  }

  void window(const op::Window& window) const {
    expect(rank() >= 3, "a batch axis, a channel axis and spatial axes");
    agree(shape(0)[0], shape()[0]);
    for (const Ints* values : {&window.size, &window.strides, &window.dilations}) positive(*values, rank() - 2);
    for (const Coords* pads : {&window.pads_before, &window.pads_after}) sizes(*pads, rank() - 2);
  }

  void factors(std::size_t count) const {
    counts(count, count);
    if (inputs_[0].dtype == result().dtype) return same_dtype(count, count);
    for (std::size_t i = 1; i < count; i += 2) {
      expect(result().dtype == DType::f32 && inputs_[i - 1].dtype == inputs_[0].dtype &&
                 multiplies_quantised(inputs_[0].dtype, inputs_[i].dtype),
             "operands of the result's type, or of 8 bits");
    }
  }

  void shortcut(const op::Conv& conv) const {
    expect(conv.groups == 1 && !conv.transposed, "a plain convolution with a shortcut");
    positive(conv.shortcut_strides, rank() - 2);
    Shape added{shape(2)[0], shape(3)[0]}, weights(rank(), 1);
    for (std::size_t axis = 2; axis < rank(); ++axis) {
      added.push_back(ceil_div(shape(2)[axis], conv.shortcut_strides[axis - 2]));
    }
    agree(added);
    weights[0] = shape()[1];
    weights[1] = shape(2)[1];
    expect(may_equal(weights, shape(3)), "the weights of a 1x1 convolution");
  }

  void counted_rows(std::size_t least, std::size_t most) const {
    counts(least, most, 2);
    expect(result().dtype == DType::i64 && results_[1] == Type{DType::i64, {1}}, "i64 rows and their count");
  }

  /// Sizes are left to the runtime, which binds or tests each dimension that crosses a port.
  static void ports(std::span<const Type> a, std::span<const Type> b) {
    expect(std::ranges::equal(a, b, same_kind), "a nested graph whose ports fit");
  }

  std::span<const Type> inputs_, results_;
};

}  // namespace

void verify_op(const Op& op, std::span<const Type> inputs, std::span<const Type> results) {
  std::visit(OpVerifier(inputs, results), op);
}

}  // namespace ingot::verification
