// Max pools over 8-bit codes, which the interpreter would widen to 32 bits.
#include <algorithm>

#include "cpu/heavy/methods.h"
#include "cpu/heavy/view.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

struct CodePool {
  View input, output;
  const op::Window& window;
  Ints pads;

  /// A line is one row of one image of the result.
  template <class Code>
  void pool_line(const Launch& launch, std::int64_t line) const {
    const std::int64_t image = line / output.shape[2], y = line % output.shape[2], channels = output.shape[1];
    const Code* pixels = static_cast<const Code*>(launch.buffers[0]) + input.offset + image * input.strides[0];
    Code* to =
        static_cast<Code*>(launch.buffers[1]) + output.offset + image * output.strides[0] + y * output.strides[2];
    const Reach down = reach(0, y);
    for (std::int64_t x = 0; x < output.shape[3]; ++x, to += output.strides[3]) {
      const Reach across = reach(1, x);
      std::fill_n(to, channels, std::numeric_limits<Code>::lowest());
      for (std::int64_t row = down.first; row < down.end; row += down.step) {
        for (std::int64_t column = across.first; column < across.end; column += across.step) {
          const Code* from = pixels + row * input.strides[2] + column * input.strides[3];
#pragma omp simd
          for (std::int64_t c = 0; c < channels; ++c) to[c] = to[c] < from[c] ? from[c] : to[c];
        }
      }
    }
  }

  /// The part of a window that lies inside the input.
  struct Reach {
    std::int64_t first, end, step;
  };
  Reach reach(int axis, std::int64_t at) const {
    const std::int64_t start = at * window.strides[axis] - pads[axis], step = window.dilations[axis];
    return {start < 0 ? start + round_up(-start, step) : start,
            std::min(start + window.size[axis] * step, input.shape[axis + 2]), step};
  }
};

}  // namespace

bool suits_code_pool(const Task& task) {
  const auto* pool = task.meaning ? std::get_if<op::Pool>(&*task.meaning) : nullptr;
  if (!pool || pool->mode != op::Pool::Mode::max || pool->window.size.size() != 2) return false;
  const Operand &input = task.inputs[0], &output = task.outputs[0];
  return is_quantised(input.dtype) && is_integer(input.dtype) && output.dtype == input.dtype && input.strides[1] == 1 &&
         output.strides[1] == 1;
}

Binder load_code_pool(const Task& task, Constants /*constants*/) {
  return [&task](const Bindings& symbols, int threads) {
    const op::Window& window = std::get<op::Pool>(*task.meaning).window;
    const CodePool pool{View::of(task.inputs[0], symbols), View::of(task.outputs[0], symbols), window,
                        evaluate(window.pads_before, symbols)};
    return BoundKernel{0, [pool, limit = thread_limit(threads)](const Launch& launch) {
                         const int team = thread_share(launch.threads, limit);
                         const Split pieces{pool.output.shape[0] * pool.output.shape[2], team};
                         for_each_item(team, pieces.parts, [&](std::int64_t piece, int /*thread*/) {
                           for (std::int64_t line = pieces.begin(piece); line < pieces.begin(piece + 1); ++line) {
                             pool.input.dtype == DType::u8 ? pool.pool_line<std::uint8_t>(launch, line)
                                                           : pool.pool_line<std::int8_t>(launch, line);
                           }
                         });
                       }};
  };
}

}  // namespace ingot::cpu
