#include "passes/match.h"
#include "passes/target/target.h"

namespace ingot {
namespace passes {
namespace {

Replacement multiply_unpacked(Value product, const Sweep& /*sweep*/) {
  const auto* packed = product.as<op::PackedProduct>();
  if (packed == nullptr) return std::nullopt;
  Builder& builder = *product.builder;
  Value x = product.input(0);
  const auto* map = x.as<op::Map>();
  if (map != nullptr && map->fn == Fn::cast && is_float(x.input(0).dtype()) && size_of(x.input(0).dtype()) == 2)
    x = x.input(0);
  const Value weights = builder.generate({product.dim(1), x.dim(1)}, [&](CustomBuilder& nest, const Coords& at) {
    const Scalar byte = nest.cast(nest.read(product.input(1), {at[0], at[1] * packed->bits / 8}), DType::i32);
    const Scalar shifted =
        nest.apply(Fn::shift_right, {byte, nest.cast(nest.index(at[1] * packed->bits % 8), DType::i32)});
    const Scalar code = nest.apply(Fn::bit_and, {shifted, nest.constant(DType::i32, (1 << packed->bits) - 1.0)});
    const Coords block{at[0], at[1] / packed->block};
    return nest.cast(
        (nest.cast(code, DType::f32) - nest.read(product.input(3), block)) * nest.read(product.input(2), block),
        x.dtype());
  });
  return builder.cast(builder.matmul(x, transposed(weights)), DType::f32);
}

}  // namespace
}  // namespace passes

Graph unpack_products(Graph graph) {
  return passes::at_every_level(std::move(graph), [](Graph level) {
    return passes::sweep_for<op::PackedProduct>(std::move(level), {passes::multiply_unpacked});
  });
}

}  // namespace ingot
