#include "onnx/rule/arrangement.h"

#include "onnx/rule/common.h"

namespace ingot::importer {
namespace {

int channel_axis(int rank, const ingot_layout& layout) {
  if (layout.lanes < 1 || layout.space_rank < 0 || layout.space_rank >= rank)
    invalid("a tensor of rank {} cannot have {} lanes before {} axes of space", rank, layout.lanes, layout.space_rank);
  return rank - layout.space_rank - 1;
}

Expr vectors_for(const Expr& channels, const ingot_layout& layout) {
  return (channels + (layout.lanes - 1)) / layout.lanes;
}

}  // namespace

Shape arranged_shape(const Shape& shape, const ingot_layout& layout) {
  const int axis = channel_axis(static_cast<int>(shape.size()), layout);
  const Expr vectors = vectors_for(shape[axis], layout);
  return layout.channels_last != 0 ? joined(without(shape, axis), {vectors * layout.lanes})
                                   : joined(with(shape, axis, vectors), {layout.lanes});
}

Value arranged(Value x, const ingot_layout& layout) {
  Builder& b = *x.builder;
  const int axis = channel_axis(x.rank(), layout);
  const Expr vectors = vectors_for(x.dim(axis), layout);
  const Coords none(x.rank(), 0);
  const Value padded = b.pad(x, like(x, 0), none, with(none, axis, vectors * layout.lanes - x.dim(axis)));
  if (layout.channels_last != 0) return move_axis(padded, axis, x.rank() - 1);
  return move_axis(b.reshape(padded, inserted(with(x.shape(), axis, layout.lanes), axis, vectors)), axis + 1, x.rank());
}

Value restored(Value stored, const ingot_layout& layout, const Expr& channels) {
  Builder& b = *stored.builder;
  const int last = stored.rank() - 1, axis = channel_axis(layout.channels_last != 0 ? last + 1 : last, layout);
  if (layout.channels_last != 0) return b.slice(move_axis(stored, last, axis), axis, 0, channels);
  const Shape padded = with(part(stored.shape(), 0, last), axis, stored.dim(axis) * layout.lanes);
  return b.slice(b.reshape(move_axis(stored, last, axis + 1), padded), axis, 0, channels);
}

}  // namespace ingot::importer
