// Ramps and random numbers.
#include <onnx/defs/tensor_proto_util.h>

#include "build/writer.h"

namespace ingot::nv {
namespace {

/// Alpha is input 1, and beta input 2.
Name fill_parameter(Writer& w, int input, DType dtype) {
  if (w.has(input)) return w.cast(w.in(input), dtype);
  if (w.s.flag) return w.cast(w.integer(input == 1 ? w.s.firstInteger : w.s.secondInteger), dtype);
  return w.cast(w.op("Constant", {}, {{"value", onnx::ToTensor(input == 1 ? w.s.first : w.s.second)}}), dtype);
}

Name ramp(Writer& w, const Name& shape, int rank, DType dtype) {
  if (rank > 1 && !w.has(2)) fail("a ramp of several axes needs a step for each, as input 2");
  const Name steps = w.op("Reshape", {fill_parameter(w, 2, dtype), w.ints({-1})});
  Name sum = fill_parameter(w, 1, dtype);
  for (int axis = 0; axis < rank; ++axis) {
    const auto entry = [&](const Name& list) { return w.op("Gather", {list, w.integer(axis)}); };
    const Name positions = w.cast(w.op("Range", {w.integer(0), entry(shape), w.integer(1)}), dtype);
    Extents column(rank - axis, 1);
    column[0] = -1;
    sum = w.op("Add", {sum, w.op("Reshape", {w.op("Mul", {positions, entry(steps)}), w.ints(column)})});
  }
  return sum;
}

}  // namespace

Name write_fill(Writer& w) {
  if (w.batch_axes > 0) fail("it needs a network with kEXPLICIT_BATCH");
  const Name shape = w.has(0) ? w.cast(w.in(0), DType::i64) : w.ints(extents_of(w.s.size));
  const DType type = dtype_of(w.layer.output_type().value_or(w.s.type));
  const auto operation = static_cast<FillOperation>(w.s.operation);
  if (operation == FillOperation::kLINSPACE) {
    const auto rank = static_cast<int>(w.has(0) ? w.shape(0).at(0) : w.s.size.nbDims);
    return w.cast(ramp(w, shape, rank, is_real(type) ? DType::f32 : DType::i64), type);
  }
  const bool is_uniform = operation == FillOperation::kRANDOM_UNIFORM;
  const Name alpha = fill_parameter(w, 1, DType::f32), beta = fill_parameter(w, 2, DType::f32);
  const Name draws = w.op(is_uniform ? "RandomUniformLike" : "RandomNormalLike", {w.op("ConstantOfShape", {shape})});
  return w.cast(w.op("Add", {w.op("Mul", {draws, is_uniform ? w.op("Sub", {beta, alpha}) : beta}), alpha}), type);
}

}  // namespace ingot::nv
