#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot {

/// How a task sees a buffer. Coordinates stay logical, so a layout such as channels-last is only a choice of strides,
/// and a narrower precision only a choice of `dtype`. Buffers start at a multiple of kBufferAlignment bytes.
struct Operand {
  DType dtype = DType::f32;
  Shape shape;
  Shape strides;          ///< In elements. They may be zero or negative.
  Expr offset;            ///< In elements.
  bool constant = false;  ///< Its contents are known when the kernel is loaded.
  /// For constant weights: an axis along which at most two of each four elements are not zero.
  std::optional<int> sparse_axis;
  INGOT_FIELDS("operand", dtype, shape, strides, offset, constant, sparse_axis)

  Expr address(const Coords& at) const { return offset + dot(at, strides); }
};

inline constexpr std::size_t kBufferAlignment = 64;

/// The work of one step: a Nest, a heavy operation with the Nest as its epilogue, or an algorithm.
///
/// The anchor's operands are the first inputs. An epilogue's axes are those of the anchor's result, and it is one stage
/// with no inner axes, no reload and one unguarded store. That of Attention either makes codes, or stores the result
/// unchanged at the same coordinates. Inputs never overlap outputs, except that one which is read only where it is then
/// written may be the output.
struct Task {
  std::optional<Op> anchor;
  int anchor_inputs = 0;
  Nest nest;
  std::vector<Operand> inputs, outputs;
  /// The type to which the anchor may round its operands. Activations are stored in it, except that a convolution's
  /// input of at most four channels comes as it is; constants may be stored in any float type. In a
  /// quantised product of integers it is i8 or u8, and the weights are i8.
  DType operand_type = DType::f32;
  /// The anchor may round FP32 operands further, to TF32.
  bool tf32 = false;
  /// The Pool, Moments or Softmax that the Nest spells out, if it does nothing else.
  std::optional<Op> meaning;
  /// A *pair* has no anchor or Nest, but two tasks here, of which the second reads the first one's result as its input
  /// 0. Its inputs are the first's and then the rest of the second's. Its outputs are the second's and then, if
  /// anything else needs it, the first's or the part of it that kept_result.h describes.
  std::vector<Task> parts;
  /// An op that is_algorithm(), in place of an anchor and a Nest. Its operands are row-major from their buffers'
  /// starts. A Recurrent may round the operands of its products as an anchor may.
  std::optional<Op> algorithm;
  /// A *bypass* has no anchor or Nest either, but does the work of these tasks in order, as one kernel can while they
  /// are small. Each has one output, and only the last is sure to have an anchor.
  std::vector<Task> members;
  /// For each member, the operand behind each of its inputs and then behind its output. Those are numbered through the
  /// inputs, the outputs, and then the results that only members read. Output 0 is the last member's.
  std::vector<Ints> wiring;
  /// If not empty, *rows* number the points of these axes of the Nest, and the last input is one i64 that is less than
  /// their count. So many of the last rows are *spare*: a kernel may store anything for them, or nothing.
  Ints row_axes;
  INGOT_FIELDS("task", anchor, anchor_inputs, nest, inputs, outputs, operand_type, tf32, meaning, parts, algorithm,
               members, wiring, row_axes)

  /// The algorithm, if it is of that kind.
  template <class Kind>
  const Kind* runs() const {
    return algorithm ? std::get_if<Kind>(&*algorithm) : nullptr;
  }

  bool has_spare_rows() const { return !row_axes.empty(); }
  bool is_pair() const { return !parts.empty(); }
  bool is_bypass() const { return !members.empty(); }
  /// The part or member that says most about the work, or else the task itself.
  const Task& main() const { return is_pair() ? parts[0] : is_bypass() ? members.back() : *this; }
  /// The member of a bypass whose result another reads at this input, or -1.
  int maker_of(int member, int slot) const;
  /// Whether only other members read a member's result.
  bool is_internal(int member) const { return wiring[member].back() >= std::ssize(inputs) + std::ssize(outputs); }
  bool keeps_first_result() const { return outputs.size() > 1; }
};

/// Complete: tasks with equal text do the same work, so it serves as a key.
std::string text(const Task& task);
/// A copy with `change` applied to every Expr.
Task map_exprs(const Task& task, const std::function<Expr(const Expr&)>& change);
/// The symbols that the task uses, in order of id.
std::vector<Expr> symbols_of(const Task& task);

/// Variables numbered from 0, with these extents.
Coords variables_over(const Shape& extents);
/// Whether `at` is the point of the Nest's parallel axes.
bool is_own_point(const Nest& nest, const Coords& at);
/// Whether the Nest's first store writes each point's element of output 0, and so all of them.
bool stores_at_its_axes(const Task& task);

/// The number of the row that a point of the Nest lies in, and how many there are.
Expr row_at(const Task& task, const Coords& point);
Expr count_of_rows(const Task& task);
/// The inputs that say which rows are spare, or where packed sequences lie. Zeros there leave nothing out.
std::vector<int> row_counting_inputs(const Task& task);

struct Cost {
  double flops = 0;  ///< Of the anchor, a multiply-add counting as two.
  double bytes = 0;  ///< Each operand moved once.
};
Cost cost_of(const Task& task, const Bindings& symbols);

}  // namespace ingot
