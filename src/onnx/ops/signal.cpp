// Fourier transforms, and what goes with them.
#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

/// Transforms [..., samples, 1 or 2], padded or cut to `length`, into [..., outputs, 1 or 2].
Value fourier(Value x, const Expr& length, bool inverse, bool one_sided) {
  Builder& b = *x.builder;
  b.require(either(equal(x.dim(-1), 1), equal(x.dim(-1), 2)), "the last dimension must be 1 (real) or 2 (complex)");
  const bool to_real = inverse && one_sided;
  const Expr half = length / 2 + 1, samples = min(x.dim(-2), to_real ? half : length);
  const Shape leading = part(x.shape(), 0, x.rank() - 2);
  const Shape to = {one_sided && !inverse ? min(half, length) : length, to_real ? 1 : 2};
  const Value given = b.reshape(widen(b.slice(x, x.rank() - 2, 0, samples)), {product(leading), samples, x.dim(-1)});
  Value rows = b.pad(given, like(given, 0), {0, 0, 0}, {0, length - samples, 0});
  if (to_real) {  // Each frequency but the two ends stands for its mirror image too.
    rows = rows * b.generate({length, 1}, [&](CustomBuilder& nest, const Coords& at) {
      return select(equal(2 * at[0] % length, 0), nest.constant(given.dtype(), 1.0), nest.constant(given.dtype(), 2.0));
    });
  }
  const Value spectra = b.add(op::Fourier{inverse}, {rows}, {{rows.dtype(), joined({rows.dim(0)}, to)}})[0];
  return cast(b.reshape(spectra, joined(leading, to)), x.dtype());
}

Items dft(NodeContext& n) {
  const Value x = n.input(0, 2, kMaxRank);
  const bool inverse = n.flag("inverse"), one_sided = n.flag("onesided");
  const Expr given = n.has(2) ? n.expr(2) : n.integer("axis", n.opset() < 20 ? 1 : -2);
  const std::vector<Expr> axis = normalised_axes(n.b, {given}, x.rank());
  n.b.require(less(axis[0], x.rank() - 1), "the last axis holds complex numbers' parts, and cannot be transformed");
  const Shape signals = part(x.shape(), 0, x.rank() - 1), around = around_axis(signals, axis[0]);
  const Expr length = n.has(1) ? n.size(1) : inverse && one_sided ? max(2 * (around[1] - 1), 0) : around[1];
  const Value y = fourier(move_axis(n.b.reshape(x, joined(around, {x.dim(-1)})), 1, 2), length, inverse, one_sided);
  return {n.b.reshape(move_axis(y, 2, 1), joined(spread(axis, {y.dim(2)}, signals), {y.dim(3)}))};
}

Items stft(NodeContext& n) {
  const Value given = n.input(0, 2, 3), x = given.rank() == 2 ? n.b.reshape(given, joined(given.shape(), {1})) : given;
  const Expr hop = n.size(1), length = n.has(3) ? n.size(3) : n.has(2) ? n.input(2, 1, 1).dim(0) : x.dim(1);
  n.b.require(less(0, hop), "frame_step must be positive");
  const Shape shape = {x.dim(0), max((x.dim(1) - length) / hop + 1, 0), length, x.dim(2)};
  Value frames = n.b.generate(
      shape, [&](CustomBuilder& nest, const Coords& at) { return nest.read(x, {at[0], at[1] * hop + at[2], at[3]}); });
  if (n.has(2)) frames = frames * n.b.reshape(n.input(2), {length, 1});
  return {fourier(frames, length, false, n.flag("onesided", true))};
}

Items mel_weight_matrix(NodeContext& n) {
  const Expr bands = n.size(0), length = n.size(1);
  const auto real = [&](int input) { return cast(n.scalar(input), DType::f64); };
  // The edges are evenly spaced in mels, which are a multiple of log(1 + hertz / 700).
  const Value lowest = call(Fn::log1p, real(3) / 700), span = call(Fn::log1p, real(4) / 700) - lowest;
  const Value mels = lowest + cast(iota(n.b, bands + 2), DType::f64) * span / to_value(n.b, bands + 2, DType::f64);
  const Value edges = call(Fn::floor, (real(1) + 1) * call(Fn::expm1, mels) * 700 / real(2));
  const DType dtype = n.dtype("output_datatype", DType::f32);
  return {n.b.generate({length / 2 + 1, bands}, [&](CustomBuilder& nest, const Coords& at) {
    const auto edge = [&](int offset) { return nest.read(edges, {at[1] + offset}); };
    const Scalar bin = real_index(nest, at[0], DType::f64);
    const Scalar foot = where(call(Fn::less, bin, edge(1)), edge(0), edge(2));
    const Scalar slope = call(Fn::abs, bin - edge(1)) / call(Fn::max, call(Fn::abs, foot - edge(1)), like(bin, 1));
    return cast(call(Fn::max, -slope + 1, like(bin, 0)), dtype);
  })};
}

}  // namespace

Operators signal_operators() {
  constexpr std::string_view kPrimes = "An FFT. Its cost grows with the largest prime factor of the length.";
  return {{"DFT", dft, kPrimes}, {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft, kPrimes}};
}

}  // namespace ingot::importer
