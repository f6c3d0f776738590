#include "cuda/tactics/product.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

Shape part_of(const Shape& shape, std::size_t skip_first, std::size_t skip_last = 0) {
  return {shape.begin() + static_cast<std::ptrdiff_t>(skip_first),
          shape.end() - static_cast<std::ptrdiff_t>(skip_last)};
}

Coords joined(Coords first, const Coords& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Rearranges an input so that whole chunks can be copied along `axis`, if it is a constant.
void pack_along(MatrixProduct& product, int input, int axis) {
  Operand& operand = product.task.inputs[input];
  if (!can_pack(operand)) return;
  const Operand packed = packed_along(operand, weight_type(product.task.operand_type), axis, chunk_width(product.task));
  product.packings.push_back({input, operand, packed});
  operand = packed;
}

// ---- Matrix products

/// Whether every chunk along `axis` can be copied whole.
bool has_chunks(const Task& task, int input, int axis) {
  const Shape& shape = task.inputs[input].shape;
  Coords at;
  for (const Expr& extent : shape) at.push_back(Expr::variable(static_cast<int>(at.size()), extent));
  at[axis] = at[axis] * chunk_width(task);
  return copy_bytes(task, {input, at, axis}) == 16;
}

/// Packs an operand if that pays, and tells whether it is then best read along its depth.
bool arrange_matrix(MatrixProduct& product, int input) {
  const Operand& operand = product.task.inputs[input];
  const int rank = static_cast<int>(operand.shape.size());
  const int depth = rank - 1 - input, outer = rank - 2 + input;
  const bool transposes_freely = size_of(product.task.operand_type) == 2;
  if (!has_chunks(product.task, input, depth) && !(transposes_freely && has_chunks(product.task, input, outer))) {
    pack_along(product, input, depth);
  }
  return is_quantised(product.task.operand_type) || operand.strides[outer] != 1 || operand.shape[outer] == 1 ||
         (operand.strides[depth] == 1 && operand.shape[depth] != 1);
}

void describe_matmul(MatrixProduct& product) {
  const bool left_along_depth = arrange_matrix(product, 0), right_along_depth = arrange_matrix(product, 1);
  const Shape result = extents_of(product.task.nest.axes);
  const Shape left = product.task.inputs[0].shape, right = product.task.inputs[1].shape;
  // A batch that shares its right factor is one tall matrix.
  const bool is_tall = left_along_depth && ingot::product(part_of(right, 0, 2)) == 1;
  const Shape batches = is_tall ? Shape() : part_of(result, 0, 2), rows = part_of(result, batches.size(), 1);
  const auto at = [=](const Expr& batch, const Expr& row, const Expr& column) {
    return joined(joined(unflatten(batch, batches), unflatten(row, rows)), {column});
  };
  product.view = {ingot::product(batches), ingot::product(rows), result.back(), at};

  const auto run_of = [rank = result.size()](int input, const Shape& shape, const Coords& point, bool along_last) {
    Run run{input, part_of(point, rank - shape.size()), static_cast<int>(shape.size()) - (along_last ? 1 : 2)};
    run.remaining = shape[run.axis] - run.at[run.axis];
    return run;
  };
  const auto left_run = [=](const Expr& batch, const Expr& row, const Expr& depth) {
    return run_of(0, left, at(batch, row, depth), left_along_depth);
  };
  const auto right_run = [=](const Expr& batch, const Expr& column, const Expr& depth) {
    return run_of(1, right, joined(part_of(at(batch, 0, 0), 0, 2), {depth, column}), !right_along_depth);
  };
  product.terms = {{left.back(), {left_along_depth, left_run}, {right_along_depth, right_run}}};
}

// ---- Convolutions

/// Narrow groups would waste most of each tile and cache line, so neighbours become one group with zeros between
/// their weights. Returns the number of groups left.
std::int64_t merge_groups(MatrixProduct& product, const op::Conv& conv) {
  constexpr std::int64_t kWidth = 32;
  Operand& weights = product.task.inputs[1];
  if (conv.transposed || !can_pack(weights)) return conv.groups;
  const std::int64_t filters = weights.shape[0].offset() / conv.groups, channels = weights.shape[1].offset();
  std::int64_t count = kWidth / std::max<std::int64_t>({filters, channels, 1});
  while (count > 1 && conv.groups % count != 0) --count;
  if (count <= 1) return conv.groups;

  const auto by_group = [&](Operand operand, const Expr& shift) {
    const Expr stride = operand.strides[0];
    operand.shape = joined({conv.groups / count, count, filters, channels}, part_of(operand.shape, 2));
    operand.strides = joined({count * filters * stride, filters * stride + shift}, operand.strides);
    return operand;
  };
  const Operand from = by_group(weights, 0);
  weights.shape[1] = count * channels;
  weights = packed_along(weights, weight_type(product.task.operand_type), 1, chunk_width(product.task));
  product.packings.push_back({1, from, by_group(weights, channels)});
  return conv.groups / count;
}

/// Where a convolution's rows and taps fall on one spatial axis.
struct Slide {
  std::int64_t size, stride, dilation;
  Expr pad;
  bool transposed;
  /// In a transposed convolution, outputs that are equal modulo the stride meet the same few taps. Each such phase is
  /// a product of its own.
  std::int64_t phases = 1;

  std::int64_t taps() const { return (size + phases - 1) / phases; }

  struct Meeting {
    Expr input, tap;
    Bound happens{0, 1};
  };
  Meeting meet(const Expr& phase, const Expr& row, const Expr& step) const {
    if (!transposed) return {row * stride + step * dilation - pad, step};
    if (phases > 1) {
      const Expr tap = (phase + pad) % stride + step * stride;
      return {row + (phase + pad) / stride - step, tap, {tap, size}};
    }
    const Expr scaled = row + pad - step * dilation;
    return {scaled / stride, step, {scaled % stride, 1}};
  }
};

/// The batch numbers a group and a phase, a row an image and a position, and the depth a tap and a channel.
class Convolution {
 public:
  Convolution(const Task& task, int first_input, const op::Window& window, std::int64_t groups, bool transposed)
      : first_input_(first_input), transposed_(transposed), image_(task.inputs[first_input].shape) {
    const Shape result = extents_of(task.nest.axes);
    filters_ = result[1] / groups;
    channels_ = image_[1] / groups;
    padded_channels_ = ceil_div(channels_, chunk_width(task)) * chunk_width(task);
    batches_ = {groups};
    rows_ = {result[0]};
    for (std::size_t i = 0; i < window.size.size(); ++i) {
      Slide slide{window.size[i], window.strides[i], window.dilations[i], window.pads_before[i], transposed};
      if (transposed && slide.dilation == 1 && result[i + 2] % slide.stride == 0) slide.phases = slide.stride;
      batches_.emplace_back(slide.phases);
      rows_.push_back(result[i + 2] / slide.phases);
      taps_.emplace_back(slide.taps());
      slides_.push_back(slide);
    }
    width_ = chunk_width(task);
  }

  MatrixView view() const {
    return {product(batches_), product(rows_), filters_,
            [*this](const Expr& batch, const Expr& row, const Expr& column) {
              const Coords phase = unflatten(batch, batches_), position = unflatten(row, rows_);
              Coords at{position[0], phase[0] * filters_ + column};
              for (std::size_t i = 0; i < slides_.size(); ++i) {
                at.push_back(position[i + 1] * slides_[i].phases + phase[i + 1]);
              }
              return at;
            }};
  }

  MatrixProduct::Term term() const {
    return {
        product(taps_) * padded_channels_,
        {true, [*this](const Expr& batch, const Expr& row, const Expr& depth) { return pixels(batch, row, depth); }},
        {true,
         [*this](const Expr& batch, const Expr& column, const Expr& depth) { return weights(batch, column, depth); }}};
  }

 private:
  /// Written so that it is visibly a multiple of the chunk's width.
  Expr channel_at(const Expr& depth) const { return depth / width_ % (padded_channels_ / width_) * width_; }

  std::vector<Slide::Meeting> meetings(const Expr& batch, const Coords& position, const Expr& depth) const {
    const Coords phase = unflatten(batch, batches_), step = unflatten(depth / padded_channels_, taps_);
    std::vector<Slide::Meeting> all;
    for (std::size_t i = 0; i < slides_.size(); ++i) {
      all.push_back(slides_[i].meet(phase[i + 1], position[i + 1], taps_[i] == 1 ? 0 : step[i]));
    }
    return all;
  }

  Run pixels(const Expr& batch, const Expr& row, const Expr& depth) const {
    const Coords position = unflatten(row, rows_);
    const Expr group = unflatten(batch, batches_)[0], channel = channel_at(depth);
    Run run{first_input_, {position[0], group * channels_ + channel}, 1, channels_ - channel};
    for (const Slide::Meeting& meeting : meetings(batch, position, depth)) {
      run.bounds.insert(run.bounds.end(), {meeting.happens, {meeting.input, image_[run.at.size()]}});
      run.at.push_back(meeting.input);
    }
    return run;
  }

  Run weights(const Expr& batch, const Expr& column, const Expr& depth) const {
    const Expr group = unflatten(batch, batches_)[0], channel = channel_at(depth);
    Run run{first_input_ + 1, {group * filters_ + column, channel}, 1, channels_ - channel};
    if (transposed_) run = {run.input, {group * channels_ + channel, column}, 0, run.remaining};
    for (const Slide::Meeting& meeting : meetings(batch, Coords(rows_.size()), depth)) {
      const Slide& slide = slides_[run.at.size() - 2];
      if (slide.phases > 1) run.bounds.push_back(meeting.happens);
      run.at.push_back(meeting.tap);
    }
    return run;
  }

  int first_input_;
  bool transposed_;
  Shape image_, batches_, rows_, taps_;
  Expr filters_, channels_, padded_channels_;  ///< Of one group.
  std::int64_t width_;
  std::vector<Slide> slides_;
};

void describe_conv(MatrixProduct& product, const op::Conv& conv) {
  const std::int64_t groups = merge_groups(product, conv);
  if (groups == conv.groups) pack_along(product, 1, conv.transposed ? 0 : 1);
  const Convolution main(product.task, 0, conv.window, groups, conv.transposed);
  product.view = main.view();
  product.terms = {main.term()};
  if (const std::size_t rank = conv.shortcut_strides.size(); rank > 0) {
    pack_along(product, 3, 1);
    const op::Window point{Ints(rank, 1), conv.shortcut_strides, Ints(rank, 1), Coords(rank), Coords(rank)};
    product.terms.push_back(Convolution(product.task, 2, point, 1, false).term());
  }
}

}  // namespace

MatrixProduct as_matrix_product(const Task& task) {
  MatrixProduct product{task};
  if (const auto* conv = std::get_if<op::Conv>(&*task.anchor)) {
    describe_conv(product, *conv);
  } else {
    describe_matmul(product);
  }
  return product;
}

}  // namespace ingot::cuda
