// The family of depthwise.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/rounding.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/emit/reader.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kThreads = 128;

/// What one thread computes.
struct Patch {
  std::int64_t rows, columns;
  std::int64_t width;  ///< In channels.
  INGOT_FIELDS("depthwise", rows, columns, width)

  std::int64_t held = 1;  ///< Rows of pixels that it has asked for at once.

  std::int64_t sums() const { return rows * columns * width; }
};

/// One spatial axis. A 1-D convolution has a height of 1.
struct Axis {
  Expr input = 1, output = 1, pad, step;
  std::int64_t taps = 1, stride = 1, dilation = 1;

  std::int64_t span(std::int64_t outputs) const { return (outputs - 1) * stride + (taps - 1) * dilation + 1; }
  /// The pixels that some neighbouring outputs read.
  std::int64_t reads(std::int64_t outputs) const { return std::min(span(outputs), outputs * taps); }
};

struct Filter {
  explicit Filter(const Task& given) : task(given), result(extents_of(given.nest.axes)) {
    const op::Window& window = std::get<op::Conv>(*task.anchor).window;
    const Operand& image = task.inputs[0];
    for (std::size_t i = 0; i < window.size.size(); ++i) {
      (i + 1 == window.size.size() ? x : y) =
          Axis{image.shape[i + 2], result[i + 2],     window.pads_before[i], image.strides[i + 2],
               window.size[i],     window.strides[i], window.dilations[i]};
    }
    task.inputs[1] = packed_along(given.inputs[1], DType::f32, 0, 1);
  }

  static bool is_one(const Task& task) {
    const auto* conv = task.anchor ? std::get_if<op::Conv>(&*task.anchor) : nullptr;
    return conv != nullptr && !conv->transposed && conv->shortcut_strides.empty() && conv->window.size.size() <= 2 &&
           task.inputs[0].shape[1] == conv->groups && task.inputs[1].shape[0] == conv->groups &&
           task.inputs[0].strides[1] == 1 && has_tensor_cores(task.operand_type) && can_pack(task.inputs[1]);
  }

  std::int64_t channels() const { return result[1].offset(); }
  Expr threads(const Patch& patch) const {
    return result[0] * ceil_div(y.output, patch.rows) * ceil_div(x.output, patch.columns) * (channels() / patch.width);
  }

  bool allows(std::int64_t width) const {
    const Operand& image = task.inputs[0];
    const auto is_aligned = [width](const Expr& elements) { return elements % width == 0; };
    return width * size_of(image.dtype) <= 16 &&
           std::ranges::all_of(Shape{channels(), image.offset, image.strides[0], y.step, x.step}, is_aligned);
  }

  /// Small filters are read whole while the kernel before is still running.
  std::int64_t early_taps(const Patch& patch) const {
    return y.taps * x.taps * patch.width + 2 * patch.sums() <= 112 ? y.taps : 1;
  }

  /// A generous guess.
  std::int64_t registers(const Patch& patch) const {
    const std::int64_t live_taps = std::max(early_taps(patch), std::min(y.taps, (patch.rows - 1) * y.stride + 1));
    const std::int64_t words = divide_up(patch.width * static_cast<std::int64_t>(size_of(task.inputs[0].dtype)), 4);
    return patch.sums() + (live_taps * x.taps + x.reads(patch.columns) * 3 / 2) * patch.width +
           (patch.held - 1) * x.reads(patch.columns) * words + 32;
  }

  std::int64_t residents(const Patch& patch) const {
    return std::clamp<std::int64_t>(512 / (registers(patch) + 8), 2, 6);
  }

  Task task;  ///< With its weights as they are once packed.
  Shape result;
  Axis y, x;
};

double estimate(const Filter& filter, const Patch& patch, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const double taps = typically(filter.y.taps * filter.x.taps), width = typically(patch.width);
  const double reads = typically(filter.y.reads(patch.rows) * filter.x.reads(patch.columns));
  const double instructions = typically(patch.sums()) * (taps + typically(std::ssize(filter.task.nest.code))) +
                              reads * (3 + 1.5 * width) + 2 * taps + typically(6 * patch.rows * patch.columns) + 60;
  const double cache_cycles = reads * std::max(width / 2, 1.0) + taps * width;
  const double warps = std::ceil(typically(filter.threads(patch)) / kThreads / target.processors);  // Of a scheduler.
  const double issuing = std::max(instructions, 4 * cache_cycles) * (warps + 1) / Speeds::kCycles;
  const double memory_time = cost_of(filter.task, typical).bytes / speeds_of(target).memory_bytes;
  const double resident = typically(filter.residents(patch));
  const double waiting =
      std::ceil(warps / resident) * (0.6 + 0.4 * typically(divide_up(filter.y.reads(patch.rows), patch.held)));
  return Speeds::kLaunchMicroseconds - 1 + 0.5 * waiting + std::max(memory_time, issuing) + 0.3 * issuing;
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  constexpr std::int64_t kMostRegisters = 200, kMostTerms = 3000, kMostPixels = 2000;  // All loops are unrolled.
  if (!Filter::is_one(task)) return {};
  const Filter filter(task);
  std::vector<Candidate> all;
  for (const auto& [rows, columns] : {std::pair{1, 1},
                                      {1, 2},
                                      {2, 2},
                                      {1, 4},
                                      {2, 4},
                                      {4, 2},
                                      {4, 4},
                                      {1, 7},
                                      {2, 7},
                                      {7, 2},
                                      {4, 7},
                                      {2, 8},
                                      {1, 16}}) {
    if (rows > max(filter.y.output, 1).evaluate(typical)) continue;
    for (const std::int64_t width : {8, 4, 2, 1}) {
      const Patch patch{rows, columns, width};
      if (!filter.allows(width) || (width == 1 && filter.allows(2)) || filter.registers(patch) > kMostRegisters ||
          patch.sums() * filter.y.taps * filter.x.taps > kMostTerms ||
          filter.y.span(rows) * filter.x.span(columns) > kMostPixels) {
        continue;
      }
      all.push_back({to_tactic(patch), estimate(filter, patch, typical, target)});
      Patch eager = patch;
      eager.held = filter.y.span(rows);
      while (eager.held > 1 && filter.registers(eager) > kMostRegisters) eager.held = divide_up(eager.held, 2);
      if (eager.held > 1)
        all.push_back({with_count(to_tactic(patch), "held", eager.held), estimate(filter, eager, typical, target)});
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Filter filter(task);
  auto patch = from_tactic<Patch>(tactic);
  patch.held = count_in(tactic, "held");
  const Axis &y = filter.y, &x = filter.x;
  const Operand& image = task.inputs[0];
  const MatrixView view{filter.result[0] * y.output, x.output, filter.channels(),
                        [&](const Expr& line, const Expr& column, const Expr& channel) {
                          return filter.result.size() == 3 ? Coords{line, channel, column}
                                                           : Coords{line / y.output, channel, line % y.output, column};
                        }};
  const std::string members =
      print_settings(patch) +
      print_extents({{"images", filter.result[0]},
                     {"height", y.output},
                     {"width", x.output},
                     {"input_height", y.input},
                     {"input_width", x.input},
                     {"pad_y", y.pad},
                     {"pad_x", x.pad},
                     {"pixel_stride", x.step}}) +
      print_ints({{"kChannels", filter.channels()},
                  {"kRowsAhead", patch.held - 1},
                  {"kEarlyTapsY", filter.early_taps(patch)}}) +
      print_ints({{"kTapsY", y.taps},
                  {"kTapsX", x.taps},
                  {"kStrideY", y.stride},
                  {"kStrideX", x.stride},
                  {"kDilationY", y.dilation},
                  {"kDilationX", x.dilation}}) +
      print_bools({{"kRowsFit", y.output % patch.rows == 0}, {"kColumnsFit", x.output % patch.columns == 0}});
  using fmt::arg;
  return print_arguments(filter.task) + print_epilogue(filter.task, view, static_cast<int>(patch.width)) +
         fmt::format(R"(
#include "depthwise.cuh"

struct Problem {{
using Element = {element};
{members}static DEVICE auto pixel(const Arguments& a, Index image, Index y, Index x) {{
  return a.in0 + ({offset} + image * {image_stride} + y * {line_stride} + x * pixel_stride(a));
}}
}};

extern "C" __global__ __launch_bounds__({threads}, {blocks}) void run(const __grid_constant__ Arguments a) {{
  Depthwise<Problem, Epilogue>::run(a);
}}
)",
                     arg("element", storage_type(image.dtype)), arg("members", members),
                     arg("offset", print(image.offset)), arg("image_stride", print(image.strides[0])),
                     arg("line_stride", print(y.step)), arg("threads", kThreads),
                     arg("blocks", filter.residents(patch)));
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Filter filter(loading.task);
  const Expr blocks = ceil_div(filter.threads(from_tactic<Patch>(loading.tactic)), kThreads);
  return load_plain(loading, filter.task, {{{blocks, kThreads}}, {{1, loading.task.inputs[1], filter.task.inputs[1]}}});
}

}  // namespace

extern const Family kDepthwise{Patch::kName, candidates, source, load};

}  // namespace ingot::cuda
