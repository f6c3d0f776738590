#include "cuda/product/gathering.h"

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
void pack_along(Gathering& gathering, int input, int axis) {
  Operand& operand = gathering.task.inputs[input];
  if (!can_pack(operand)) return;
  const Operand packed =
      packed_along(operand, weight_type(gathering.task.operand_type), axis, chunk_width(gathering.task));
  gathering.packings.push_back({input, operand, packed});
  operand = packed;
}

// ---- Matrix products

/// Whether every chunk along `axis` can be copied whole.
bool has_chunks(const Task& task, int input, int axis) {
  Coords at = variables_over(task.inputs[input].shape);
  at[axis] = at[axis] * chunk_width(task);
  return copy_bytes(task, {input, at, axis}) == 16;
}

/// Packs an operand if that pays, and tells whether it is then best read along its depth.
bool arrange_matrix(Gathering& gathering, int input) {
  const Operand& operand = gathering.task.inputs[input];
  const int rank = static_cast<int>(operand.shape.size());
  const int depth = rank - 1 - input, outer = rank - 2 + input;
  const bool transposes_freely = size_of(gathering.task.operand_type) == 2;
  // The weights of a dense layer lie along its depth, so that few_rows can share them.
  const bool may_lie_across = transposes_freely && !(input == 1 && rank == 2 && operand.constant);
  if (!has_chunks(gathering.task, input, depth) && !(may_lie_across && has_chunks(gathering.task, input, outer))) {
    pack_along(gathering, input, depth);
  }
  return is_quantised(gathering.task.operand_type) || operand.strides[outer] != 1 || operand.shape[outer] == 1 ||
         (operand.strides[depth] == 1 && operand.shape[depth] != 1);
}

void gather_matmul(Gathering& gathering, const Product& matmul) {
  const bool left_along_depth = arrange_matrix(gathering, 0), right_along_depth = arrange_matrix(gathering, 1);
  const Shape left = gathering.task.inputs[0].shape, right = gathering.task.inputs[1].shape;
  // A batch that shares its right factor is one tall matrix.
  const bool is_tall = left_along_depth && product(part_of(right, 0, 2)) == 1;
  const std::size_t rank = matmul.shape.size();
  gathering.view = matmul.view_of(matmul.deal_matrices(is_tall ? 0 : rank - 2));
  const auto at = gathering.view.at;

  const auto run_of = [rank](int input, const Shape& shape, const Coords& point, bool along_last) {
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
  gathering.terms = {{left.back(), {left_along_depth, left_run}, {right_along_depth, right_run}}};
}

// ---- Convolutions

/// Narrow groups would waste most of each tile and cache line, so neighbours become one group with zeros between
/// their weights. Returns the number of groups left.
std::int64_t merge_groups(Gathering& gathering, const Product& conv) {
  constexpr std::int64_t kWidth = 32;
  Operand& weights = gathering.task.inputs[1];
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
  weights = packed_along(weights, weight_type(gathering.task.operand_type), 1, chunk_width(gathering.task));
  gathering.packings.push_back({1, from, by_group(weights, channels)});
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
  Convolution(const Product& conv, const Source& source, std::int64_t groups, std::int64_t width)
      : first_input_(source.slot),
        transposed_(conv.transposed),
        image_(source.x.shape),
        channels_(image_[1] / groups),
        padded_channels_(ceil_div(channels_, width) * width),
        width_(width) {
    const op::Window& window = source.window;
    Ints phases;
    for (std::size_t i = 0; i < window.size.size(); ++i) {
      Slide slide{window.size[i], window.strides[i], window.dilations[i], window.pads_before[i], transposed_};
      if (transposed_ && slide.dilation == 1 && conv.shape[i + 2] % slide.stride == 0) slide.phases = slide.stride;
      phases.push_back(slide.phases);
      taps_.emplace_back(slide.taps());
      slides_.push_back(slide);
    }
    dealing = conv.deal_pixels(groups, phases);
  }

  Dealing dealing;

  Gathering::Term term() const {
    return {
        product(taps_) * padded_channels_,
        {true, [*this](const Expr& batch, const Expr& row, const Expr& depth) { return pixels(batch, row, depth); }},
        {true,
         [*this](const Expr& batch, const Expr& column, const Expr& depth) { return weights(batch, column, depth); }},
        has_halo() ? padded_channels_.constant().value_or(0) : 0,
        image_.back()};
  }

 private:
  bool has_halo() const {
    const Slide& last = slides_.back();
    return !transposed_ && last.size == 3 && last.stride == 1 && last.dilation == 1 && last.pad == 1 &&
           dealing.rows.back() == image_.back();
  }

  /// Written so that it is visibly a multiple of the chunk's width.
  Expr channel_at(const Expr& depth) const { return depth / width_ % (padded_channels_ / width_) * width_; }

  std::vector<Slide::Meeting> meetings(const Expr& batch, const Coords& position, const Expr& depth) const {
    const Coords phase = unflatten(batch, dealing.batches), step = unflatten(depth / padded_channels_, taps_);
    std::vector<Slide::Meeting> all;
    for (std::size_t i = 0; i < slides_.size(); ++i) {
      all.push_back(slides_[i].meet(phase[i + 1], position[i + 1], taps_[i] == 1 ? 0 : step[i]));
    }
    return all;
  }

  Run pixels(const Expr& batch, const Expr& row, const Expr& depth) const {
    const Coords position = unflatten(row, dealing.rows);
    const Expr group = unflatten(batch, dealing.batches)[0], channel = channel_at(depth);
    Run run{first_input_, {position[0], group * channels_ + channel}, 1, channels_ - channel};
    for (const Slide::Meeting& meeting : meetings(batch, position, depth)) {
      run.bounds.insert(run.bounds.end(), {meeting.happens, {meeting.input, image_[run.at.size()]}});
      run.at.push_back(meeting.input);
    }
    return run;
  }

  Run weights(const Expr& batch, const Expr& column, const Expr& depth) const {
    const Expr group = unflatten(batch, dealing.batches)[0], channel = channel_at(depth);
    Run run{first_input_ + 1, {group * dealing.columns + column, channel}, 1, channels_ - channel};
    if (transposed_) run = {run.input, {group * channels_ + channel, column}, 0, run.remaining};
    for (const Slide::Meeting& meeting : meetings(batch, Coords(dealing.rows.size()), depth)) {
      const Slide& slide = slides_[run.at.size() - 2];
      if (slide.phases > 1) run.bounds.push_back(meeting.happens);
      run.at.push_back(meeting.tap);
    }
    return run;
  }

  int first_input_;
  bool transposed_;
  Shape image_, taps_;
  Expr channels_, padded_channels_;  ///< Of one group.
  std::int64_t width_;
  std::vector<Slide> slides_;
};

void gather_conv(Gathering& gathering, const Product& conv) {
  const std::int64_t groups = merge_groups(gathering, conv);
  for (const Source& source : conv.sources) {
    if (groups == conv.groups) pack_along(gathering, source.slot + 1, conv.transposed ? 0 : 1);
    const Convolution convolution(conv, source, groups, chunk_width(gathering.task));
    gathering.terms.push_back(convolution.term());
    if (source.slot == 0) gathering.view = conv.view_of(convolution.dealing);
  }
}

}  // namespace

Gathering gathering_of(const Task& task) {
  const Product product(task);
  Gathering gathering{task};
  product.is_conv ? gather_conv(gathering, product) : gather_matmul(gathering, product);
  return gathering;
}

}  // namespace ingot::cuda
