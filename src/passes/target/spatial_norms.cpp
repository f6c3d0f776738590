// Group and instance norms. Exporters flatten each group into a row, which would take the channels of a pixel apart.
#include <algorithm>
#include <numeric>

#include "ir/views.h"
#include "passes/match.h"
#include "passes/simplify/rules.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

/// One block can hold a group of this many elements in registers, and so needs to read it only once.
constexpr std::int64_t kLongestHeld = 24 << 10;

/// A norm over each group of channels of x [batch, channels, spatial...], and the Maps that follow for each channel.
struct SpatialNorm {
  Value x;
  op::Norm norm;
  std::int64_t groups;
  std::vector<std::pair<Fn, Value>> maps;

  static std::optional<SpatialNorm> of(Value value) {
    const auto* norm = value.as<op::Norm>();
    if (!norm || value.rank() < 3 || std::ssize(norm->axes) != value.rank() - 2 || norm->axes[0] != 2) return {};
    const std::int64_t groups = value.dim(1).constant().value_or(0);
    if (groups < 1) return {};
    Value x = value.input(0);
    if (x.as<op::Reshape>()) {
      const Value whole = x.input(0);
      const std::int64_t channels = whole.rank() >= 3 ? whole.dim(1).constant().value_or(0) : 0;
      if (channels > 0 && channels % groups == 0 && whole.dim(0) == x.dim(0)) x = whole;
    }
    const bool is_layer_norm = x.rank() == 3 && x.dim(1) == groups;
    return is_layer_norm ? std::nullopt : std::optional(SpatialNorm{x, *norm, groups});
  }

  /// The channels of one group, and the spatial axes.
  Shape group() const {
    Shape extents(x.shape().begin() + 1, x.shape().end());
    extents[0] = extents[0] / groups;
    return extents;
  }

  Value in_one_pass() const {
    Shape grouped = group();
    op::Norm over_groups{Ints(grouped.size()), norm.epsilon, norm.centred};
    std::iota(over_groups.axes.begin(), over_groups.axes.end(), 2);
    grouped.insert(grouped.begin(), {x.dim(0), groups});
    return x.builder->norm(reshaped(x, grouped), over_groups);
  }

  Value as_multiply_add() const {
    Builder& builder = *x.builder;
    Type per_channel{compute_type(x.dtype()), Shape(x.rank(), 1)};
    std::copy_n(x.shape().begin(), 2, per_channel.shape.begin());
    const std::vector<Value> terms =
        builder.custom({x.dim(0), groups}, {per_channel, per_channel},
                       [&](CustomBuilder& nest, const Coords& at) { write_coefficients(nest, at, per_channel); });
    return builder.cast(builder.cast(x, per_channel.dtype) * terms[0] + terms[1], x.dtype());
  }

 private:
  void write_coefficients(CustomBuilder& nest, const Coords& row, const Type& type) const {
    const Shape extents = group();
    const auto in_x = [&](Coords at) {
      at[0] = row[1] * extents[0] + at[0];
      at.insert(at.begin(), row[0]);
      return at;
    };
    const auto read = [&](const Coords& at, const Expr& guard) {
      return nest.cast(nest.read(x, in_x(at), guard), type.dtype);
    };
    const auto sample = [&](std::int64_t sevenths) {
      Coords at;
      for (const Expr& extent : extents) at.push_back(extent * sevenths / 7);
      return read(at, less(0, product(extents)));
    };
    // Squares are taken around a typical element, the median of three, so that one pass loses no digits to the mean.
    Scalar pivot = nest.constant(type.dtype, 0.0);
    if (norm.centred) {
      const Scalar a = sample(1), b = sample(3), c = sample(6);
      pivot = nest.apply(Fn::max, {nest.apply(Fn::min, {a, b}), nest.apply(Fn::min, {nest.apply(Fn::max, {a, b}), c})});
    }
    const Scalar offset = read(nest.begin_stage(extents), 1) - pivot;
    const Scalar sum = nest.reduce(Reduction::sum, offset), squares = nest.reduce(Reduction::sum, offset * offset);
    nest.end_stage();

    const Scalar count = nest.cast(nest.index(product(extents)), type.dtype);
    const Scalar mean = norm.centred ? sum / count : pivot;
    const Scalar variance = nest.apply(Fn::abs, {squares / count - mean * mean});
    Scalar scale = nest.constant(type.dtype, 1.0) / nest.apply(Fn::sqrt, {variance + norm.epsilon});
    Scalar shift = -(pivot + mean) * scale;
    Coords channel(extents.size(), 0);
    channel[0] = nest.begin_stage({extents[0]})[0];
    const Coords at = in_x(channel);
    for (const auto& [fn, operand] : maps) {
      const Scalar number =
          nest.cast(nest.read(operand, broadcast_source(operand.shape(), type.shape, at)), type.dtype);
      if (fn == Fn::multiply) scale = scale * number;
      shift = nest.apply(fn, {shift, number});
    }
    nest.store(0, at, scale);
    nest.store(1, at, shift);
    nest.end_stage();
  }
};

class Reworker {
 public:
  explicit Reworker(const Bindings& typical) : typical_(typical) {}

  Replacement operator()(Value value, const Sweep& sweep) {
    if (is_map(value, Fn::multiply) || is_map(value, Fn::add)) return take_in(value, sweep);
    const std::optional<SpatialNorm> norm = SpatialNorm::of(value);
    if (!norm) return std::nullopt;
    if (product(norm->group()).substitute(typical_).range().max > kLongestHeld)
      return reshaped(write(*norm), value.shape());
    return norm->x == value.input(0) ? std::nullopt : Replacement(reshaped(norm->in_one_pass(), value.shape()));
  }

 private:
  Value write(const SpatialNorm& norm) {
    const Value result = norm.as_multiply_add();
    written_.emplace(result.id, norm);
    return result;
  }

  /// A gain or a bias joins the coefficients.
  Replacement take_in(Value map, const Sweep& sweep) {
    const auto found = written_.find(map.input(0).id);
    if (found == written_.end() || map.input(0).shape() != map.shape()) return std::nullopt;
    SpatialNorm norm = found->second;
    const Shape operand = with_rank(map.input(1), map.rank()).shape();
    if (product(std::span(operand).subspan(2)) != 1 || sweep.is_shared(map.input(0))) return std::nullopt;
    norm.maps.emplace_back(map.as<op::Map>()->fn, map.input(1));
    return write(norm);
  }

  const Bindings& typical_;
  std::map<ValueId, SpatialNorm> written_;
};

}  // namespace
}  // namespace passes

Graph rework_spatial_norms(Graph graph, const Bindings& typical) {
  return passes::at_every_level(std::move(graph), [&](Graph level) {
    return passes::sweep_for<op::Norm>(std::move(level), {passes::Reworker(typical), passes::tidy_views});
  });
}

}  // namespace ingot
