#include "cpu/heavy/methods.h"
#include "cpu/heavy/view.h"
#include "cpu/host/threads.h"
#include "cpu/simd/rows.h"

namespace ingot::cpu {

bool suits_softmax(const Task& task) {
  constexpr std::int64_t kShortestRow = 32;
  const auto* softmax = task.meaning ? std::get_if<op::Softmax>(&*task.meaning) : nullptr;
  if (softmax == nullptr || softmax->log || task.inputs.size() != 1 || task.outputs.size() != 1) return false;
  const Shape& shape = task.outputs[0].shape;
  const auto is_plain = [&](const Operand& operand) {
    return operand.dtype == DType::f32 && operand.shape == shape && operand.strides == dense_strides(shape) &&
           operand.offset == 0;
  };
  return softmax->axis + 1 == std::ssize(shape) && shape.back().range().max >= kShortestRow &&
         is_plain(task.inputs[0]) && is_plain(task.outputs[0]);
}

Binder load_softmax(const Task& task, Constants /*constants*/) {
  return [&task](const Bindings& symbols, int threads) {
    constexpr std::int64_t kElementsInItem = 16 << 10;
    const View view = View::of(task.outputs[0], symbols);
    const std::int64_t length = view.shape.back(), rows = view.count() / std::max<std::int64_t>(length, 1);
    const Split pieces{rows, std::min(rows, divide_up(view.count(), kElementsInItem))};
    return BoundKernel{
        0, [=, limit = thread_limit(threads)](const Launch& launch) {
          for_each_item(thread_share(launch.threads, limit), pieces.parts, [&](std::int64_t piece, int /*thread*/) {
            for (std::int64_t row = pieces.begin(piece); row < pieces.begin(piece + 1); ++row) {
              row_kernels().softmax(static_cast<const float*>(launch.buffers[0]) + row * length,
                                    static_cast<float*>(launch.buffers[1]) + row * length, length);
            }
          });
        }};
  };
}

}  // namespace ingot::cpu
