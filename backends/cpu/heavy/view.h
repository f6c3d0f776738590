// Operands once their shapes are known, and copies that bring them into the form that a kernel needs.
#pragma once

#include <optional>

#include "cpu/host/memory.h"
#include "plan/backend.h"

namespace ingot::cpu {

/// An Operand in plain integers.
struct View {
  DType dtype = DType::f32;
  Ints shape, strides;
  std::int64_t offset = 0;

  static View of(const Operand& operand, const Bindings& symbols);
  /// FP32 and row-major.
  static View dense(const Ints& shape);

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t count() const;
  /// Whether it steps through memory as `other` does. Axes of extent 1 do not matter.
  bool steps_like(const View& other) const;
  bool is_dense() const { return steps_like(dense(shape)); }
  bool has_dense_rows() const { return shape.back() == 1 || strides.back() == 1; }

  /// The same elements, with axis `from` moved to position `to`. Negative positions count from the end.
  View move_axis(int from, int to) const;
  /// With leading axes added to reach `rank`, and a stride of zero wherever the extent is 1.
  View broadcastable(int rank) const;
  Operand operand() const;
};

/// Whether an operand is a constant that is the same for all values of the symbols.
bool is_fixed(const Operand& operand);

/// A task that copies its one input to its one output, converting as it goes.
Task copy_task(const View& from, const View& to);
/// Runs a task of one input and one output on the calling thread.
void run_once(const Task& task, const void* input, void* output);

/// A task's input as FP32: in place if it can be, and otherwise as a dense copy in the workspace.
class Source {
 public:
  /// `usable` says that the kernel can work with the view's strides.
  Source(int buffer, const View& view, bool usable, int threads, Workspace& workspace);

  const View& view() const { return view_; }
  /// Makes the copy, if there is one, and returns the element at coordinates zero.
  float* fetch(const Launch& launch) const;

 private:
  int buffer_;
  View view_;
  std::optional<BoundKernel> copy_;
  Region<float> copied_;
  Region<std::byte> copy_workspace_;
};

}  // namespace ingot::cpu
