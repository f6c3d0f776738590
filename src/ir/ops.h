// The core operations. One earns a name only if a pass or a kernel must recognise it; the importer writes everything
// else as a composition or a Custom nest. Result types live on the node, so an op holds only what they do not say.
// Axes are never negative.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "ir/nest.h"

namespace ingot {

struct Graph;
using Ints = std::vector<std::int64_t>;

namespace op {

// ---- Sources

struct Input {
  int index = 0;  ///< In Graph::inputs.
  INGOT_FIELDS("input", index)
};

struct Constant {
  Tensor value;
  INGOT_FIELDS("constant", value)
};

/// A small integer or boolean tensor whose elements are known as Exprs, in row-major order.
struct Dims {
  std::vector<Expr> values;
  INGOT_FIELDS("dims", values)
};

/// u64 [2], from which random operators make their numbers: how often this graph has run in its context, and the
/// context's seed.
struct Draws {
  INGOT_FIELDS("draws")
};

// ---- Views

struct Reshape {
  INGOT_FIELDS("reshape")
};

struct Transpose {
  Ints order;  ///< Result axis i is input axis order[i].
  INGOT_FIELDS("transpose", order)
};

/// result[i] = input[starts + i * steps], on every axis. Steps may be negative.
struct Slice {
  Coords starts, steps;
  INGOT_FIELDS("slice", starts, steps)
};

/// As in NumPy. An input dimension that is not provably the result's may turn out to be 1 when the model runs.
struct Broadcast {
  INGOT_FIELDS("broadcast")
};

// ---- Loops

/// Elementwise. Operands line up from the last axis, and each of their dimensions is the result's or the constant 1.
struct Map {
  Fn fn = Fn::cast;
  INGOT_FIELDS("map", fn)
};

/// The reduced axes stay, with extent 1.
struct Reduce {
  Reduction reduction = Reduction::sum;
  Ints axes;
  bool mean = false;  ///< Divides a sum by its count before it is rounded.
  INGOT_FIELDS("reduce", reduction, axes, mean)
};

struct Concat {
  int axis = 0;
  INGOT_FIELDS("concat", axis)
};

/// Pads input 0 with the scalar input 1.
struct Pad {
  Coords before;
  INGOT_FIELDS("pad", before)
};

/// ONNX's Gather of (data, indices). Negative indices count from the end.
struct Gather {
  int axis = 0;
  INGOT_FIELDS("gather", axis)
};

/// A sliding window over the spatial axes of [batch, channels, spatial...].
struct Window {
  Ints size, strides, dilations;
  Coords pads_before, pads_after;
  INGOT_FIELDS("window", size, strides, dilations, pads_before, pads_after)
};

/// Windows may hang over the end of the padding (ONNX's ceil_mode); no mode counts what lies there.
struct Pool {
  enum class Mode : std::uint8_t { max, average, average_counting_pads };
  Mode mode = Mode::max;
  Window window;
  INGOT_FIELDS("pool", mode, window)
};

struct Softmax {
  int axis = 0;
  bool log = false;
  INGOT_FIELDS("softmax", axis, log)
};

/// (x - mean) / sqrt(variance + epsilon) over `axes`. Gain and bias are Maps that follow.
struct Norm {
  Ints axes;
  double epsilon = 0;
  bool centred = true;  ///< False takes the mean as zero: an RMS norm.
  INGOT_FIELDS("norm", axes, epsilon, centred)
};

/// Of x [..., n]: f32 [2, n / kRun, ...], the sums of each run of kRun elements and then the sums of their squares.
/// Only plans hold it.
struct Moments {
  static constexpr std::int64_t kRun = 32;
  INGOT_FIELDS("moments")
};

/// How weights of a few bits are stored, for a matrix [K, N]: u8 codes [N, K * bits / 8] with the first in the lowest
/// bits, float scales [N, K / block], and perhaps float zero points like those. A weight is (code - zero) * scale.
struct Coding {
  static constexpr std::int64_t kLeastBlock = 16;  ///< Every block is a multiple of it.
  std::int64_t bits = 4, block = 32;
  std::int64_t zero = 0;  ///< The zero point of every block, if no tensor gives them.
  INGOT_FIELDS("coding", bits, block, zero)
  auto operator<=>(const Coding&) const = default;
};

/// The matrix that its inputs stand for, in the type of the scales.
struct Unpack {
  Coding coding;
  INGOT_FIELDS("unpack", coding)
};

/// Any Nest over the node's inputs and outputs.
struct Custom {
  Nest nest;
  /// Output 0 starts as a copy of input 0, as for a scatter. Otherwise the Nest writes every element.
  bool updates = false;
  INGOT_FIELDS("custom", nest, updates)
};

// ---- Heavy operations. All their operands have one type, and they sum in its compute type. But a MatMul or Conv may
// be *quantised*: it multiplies i8 or u8 by i8 weights, or f8e4m3 by f8e4m3, and its result is f32.

/// [..., M, K] times [..., K, N]. Both have rank 2 or more, and the leading axes broadcast as in Map.
struct MatMul {
  INGOT_FIELDS("matmul")
};

/// A MatMul of input 0 by the Unpack of the others, which are constants and stay packed. Only plans hold it.
struct PackedProduct {
  Coding coding;
  INGOT_FIELDS("packed_product", coding)
};

/// Inputs: x [batch, channels, spatial...] and weights [filters, channels / groups, window...]. A bias is a Map that
/// follows. If transposed, the weights are [channels, filters / groups, window...] and x[i] adds to
/// result[i * stride + tap * dilation - pad].
struct Conv {
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;
  /// If not empty, inputs 2 and 3 are the x and weights of an unpadded 1x1 convolution with these strides, whose
  /// result is added: a residual block's shortcut. Only plans hold this form, and never with groups or transposed.
  Ints shortcut_strides;
  INGOT_FIELDS("conv", window, groups, transposed, shortcut_strides)
};

/// softmax(scale * q k' + bias) v. Inputs: q [B, H, Sq, D], k [B, G, Sk, D], v [B, G, Sk, Dv] and perhaps a float bias
/// of rank 4 that broadcasts to [B, H, Sq, Sk] as in Map. Head h uses group h / (H / G). The bias is added in FP32.
/// In a plan, q and k may both be i8 or f8e4m3 codes.
struct Attention {
  /// A bias this low takes the place of its score, so that not even a NaN in a masked key reaches the result.
  static constexpr float kMasking = -1e20F;
  double scale = 1;
  /// A row whose scores are all minus infinity gives zeros instead of NaN.
  bool zero_empty_rows = false;
  /// If not empty, query i sees only the keys up to i + horizon[0], which is never negative. Only plans hold this form.
  /// In place of a bias it may have an i64 [B or 1, 1, 1, 1], never negative either, that adds to each batch's horizon.
  Coords horizon;
  /// Only plans hold these forms, which have no horizon. A *packed* operand is [1, heads, B * S, depth], with sequences
  /// of 1 to S tokens end to end. The bias is then [B, 1, 1, S], and input kGaps is i64 [B + 1]: sequence b starts at
  /// token b * S - gaps[b], and ends where the next would start. Nothing after the last is read, or written.
  enum class Packed : std::uint8_t { nothing, keys_and_values, everything };
  static constexpr int kGaps = 4;
  Packed packed = Packed::nothing;
  INGOT_FIELDS("attention", scale, zero_empty_rows, horizon, packed)
};

// ---- Algorithms: work that no Nest does well. Each is a task of its own, over dense operands.

/// The i64 indices that sort the input along `axis`, stably, with NaN as the largest value. The result may be shorter
/// than the input on that axis, and then holds the first indices.
struct Sort {
  int axis = 0;
  bool descending = false;
  INGOT_FIELDS("sort", axis, descending)
};

/// Of a boolean vector [n]: the i64 positions of its true elements in [n], the rest undefined, and their count in [1].
struct Compact {
  INGOT_FIELDS("compact")
};

/// ONNX's NonMaxSuppression of (boxes, scores, i64 limit, IoU threshold, optional score threshold): i64 [bound, 3]
/// with the selections first, and their count in [1].
struct Nms {
  bool centre_format = false;
  INGOT_FIELDS("nms", centre_format)
};

/// Suppression over all classes at once, of f32 corners [B, N, 1 or C, 4] and scores [B, N, C]. The result, i64
/// [B, limit], holds each image's positions in [N * C], the best first and then -1.
struct Detect {
  static constexpr std::int64_t kMostCandidates = 4096;  ///< As in TensorRT.
  double min_score = 0, overlap = 0;
  std::int64_t background = -1;  ///< A class to leave out.
  bool across_classes = false;   ///< A box also hides those of other classes.
  INGOT_FIELDS("detect", min_score, overlap, background, across_classes)
};

/// Running sums or products along axis 1 of [outer, n, inner], in a compute type.
struct Scan {
  Reduction reduction = Reduction::sum;
  bool exclusive = false, reverse = false;
  INGOT_FIELDS("scan", reduction, exclusive, reverse)
};

/// Combines each row of updates [n, width] into a copy of data [rows, width], of a compute type or 16-bit floats. The
/// inputs are the data, the i64 row of each update, and the updates. A row that is not there makes all of a float
/// result NaN.
struct Scatter {
  Reduction reduction = Reduction::sum;
  INGOT_FIELDS("scatter", reduction)
};

/// The discrete Fourier transform of f32 or f64 [rows, n, 1 or 2]: real numbers, or both parts of complex ones. The
/// result has the first frequencies, and may have only their real parts. The inverse divides by n.
struct Fourier {
  bool inverse = false;
  INGOT_FIELDS("fourier", inverse)
};

/// The steps of an RNN, GRU or LSTM with the usual activations and ONNX's order of gates. The inputs are what the
/// layer's input adds to the gates [steps, batch, directions, gates * hidden], weights [directions, gates * hidden,
/// hidden], their bias [directions, gates * hidden], the first states [states, directions, batch, hidden], and perhaps
/// i64 lengths [batch]. The results are [steps, batch, directions, hidden], with zeros past a length, and the last
/// states.
struct Recurrent {
  /// A GRU's reset gate applies after the product.
  enum class Cell : std::uint8_t { tanh, relu, gru, lstm };
  enum Input : std::uint8_t { kGates, kWeights, kBias, kStates, kLengths };
  Cell cell = Cell::tanh;
  bool reverse = false;  ///< A second direction always is.
  INGOT_FIELDS("recurrent", cell, reverse)

  int gates() const { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
  int states() const { return cell == Cell::lstm ? 2 : 1; }
};

// ---- What the runtime drives, so that back ends know nothing of it.

/// An operator of the user's own. The host calls it, and it queues its work on dense buffers of the device.
struct Plugin {
  std::string name;
  std::string state;  ///< Bytes that only the plugin understands.
  INGOT_FIELDS("plugin", name, state)
};

/// Gives each of `symbols` the value of one element of an integer tensor. It has no result, is never removed, and
/// comes before every node that uses the symbols.
struct BindDims {
  std::vector<Expr> symbols;
  INGOT_FIELDS("bind_dims", symbols)
};

/// Inputs: a boolean, then the inputs of both branches. A result dimension that is a symbol not yet bound takes its
/// value from the branch that ran. The same goes for Loop.
struct If {
  std::shared_ptr<const Graph> then_branch, else_branch;
  INGOT_FIELDS("if", then_branch, else_branch)
};

/// Inputs: the i64 trip limit, the boolean condition, `carried` initial values, then values that stay the same.
/// The body takes the same with the trip number in place of the limit, and gives the next condition, the next carried
/// values, then values to stack. Results: the final carried values, then the stacks. A dimension of a body input that
/// is a symbol not bound outside the loop is bound afresh on each trip. A stack with the rank of its values joins them
/// along their first axis, on which they may differ.
struct Loop {
  std::shared_ptr<const Graph> body;
  int carried = 0;
  INGOT_FIELDS("loop", body, carried)
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Dims, op::Reshape, op::Transpose, op::Slice, op::Broadcast,
                        op::Map, op::Reduce, op::Concat, op::Pad, op::Gather, op::Pool, op::Softmax, op::Norm,
                        op::Custom, op::MatMul, op::Conv, op::Attention, op::Sort, op::Compact, op::Nms, op::BindDims,
                        op::If, op::Loop, op::Moments, op::Detect, op::Plugin, op::Draws, op::Scan, op::Scatter,
                        op::Fourier, op::Recurrent, op::PackedProduct, op::Unpack>;

template <class... Kinds>
bool is(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}
inline bool is_view(const Op& op) { return is<op::Reshape, op::Transpose, op::Slice, op::Broadcast>(op); }
/// A convolution's input with no more channels than this is an *image*, which kernels read in any type and layout.
inline constexpr std::int64_t kImageChannels = 4;

/// Whether a quantised product takes operands of these types.
inline bool multiplies_quantised(DType x, DType weights) {
  return is_quantised(x) && weights == (is_float(x) ? x : DType::i8);
}
inline bool is_packed_attention(const Op& op) {
  return is<op::Attention>(op) && std::get<op::Attention>(op).packed != op::Attention::Packed::nothing;
}
inline bool is_heavy(const Op& op) { return is<op::MatMul, op::PackedProduct, op::Conv, op::Attention>(op); }
inline bool is_algorithm(const Op& op) {
  return is<op::Sort, op::Compact, op::Nms, op::Detect, op::Scan, op::Scatter, op::Fourier, op::Recurrent>(op);
}
inline bool runs_on_host(const Op& op) { return is<op::Plugin, op::BindDims, op::If, op::Loop>(op); }
/// Nothing fuses with it: its operands are dense in memory, in their declared types.
inline bool is_opaque(const Op& op) { return is_algorithm(op) || runs_on_host(op); }

}  // namespace ingot
