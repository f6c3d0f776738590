// The family of depthwise.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <array>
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

  /// With a slab of more than one channel, a block stages the pixels of so many patches, down and across.
  std::int64_t slab = 1, down = 1, across = 1;

  static Patch of(const Tactic& tactic) {
    auto patch = from_tactic<Patch>(tactic);
    patch.slab = count_in(tactic, "slab");
    patch.down = count_in(tactic, "down");
    patch.across = count_in(tactic, "across");
    return patch;
  }
  Tactic tactic() const {
    return with_count(with_count(with_count(to_tactic(*this), "slab", slab), "down", down), "across", across);
  }

  bool is_staged() const { return slab > 1; }
  std::int64_t sums() const { return rows * columns * width; }
  std::int64_t threads() const { return is_staged() ? slab / width * down * across : kThreads; }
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
  std::int64_t element_bytes() const { return static_cast<std::int64_t>(size_of(task.inputs[0].dtype)); }
  Expr blocks(const Patch& patch) const {
    const Expr areas =
        result[0] * ceil_div(y.output, patch.rows * patch.down) * ceil_div(x.output, patch.columns * patch.across);
    return patch.is_staged() ? areas * (channels() / patch.slab)
                             : ceil_div(areas * (channels() / patch.width), kThreads);
  }
  std::int64_t shared_bytes(const Patch& patch) const {
    if (!patch.is_staged()) return 0;
    return y.span(patch.rows * patch.down) * x.span(patch.columns * patch.across) * patch.slab * element_bytes();
  }

  bool allows(std::int64_t width) const {
    const Operand& image = task.inputs[0];
    const auto is_aligned = [width](const Expr& elements) { return elements % width == 0; };
    return width * size_of(image.dtype) <= 16 &&
           std::ranges::all_of(Shape{channels(), image.offset, image.strides[0], y.step, x.step}, is_aligned);
  }

  /// Small filters are read whole while the kernel before is still running.
  std::int64_t early_taps(const Patch& patch) const {
    return y.taps * x.taps * patch.width + (patch.is_staged() ? 1 : 2) * patch.sums() <= 112 ? y.taps : 1;
  }

  /// A generous guess.
  std::int64_t registers(const Patch& patch) const {
    const std::int64_t live_taps = std::max(early_taps(patch), std::min(y.taps, (patch.rows - 1) * y.stride + 1));
    const std::int64_t pixels = x.reads(patch.columns) * (patch.is_staged() ? 2 : 3) / 2;
    return patch.sums() + (live_taps * x.taps + pixels) * patch.width + (patch.is_staged() ? 16 : 32);
  }

  /// Blocks on one multiprocessor.
  std::int64_t residents(const Patch& patch, const Target& target) const {
    const std::int64_t threads = round_up(patch.threads(), 32);
    const std::int64_t by_memory = target.shared_bytes / (shared_bytes(patch) + 1024);
    return std::max<std::int64_t>(std::min({65536 / (threads * (registers(patch) + 8)), 768 / threads, by_memory}), 2);
  }

  Task task;  ///< With its weights as they are once packed.
  Shape result;
  Axis y, x;
};

double estimate(const Filter& filter, const Patch& patch, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const double taps = typically(filter.y.taps * filter.x.taps), width = typically(patch.width);
  const double reads = typically(filter.y.reads(patch.rows) * filter.x.reads(patch.columns));
  const double staged_bytes = typically(filter.shared_bytes(patch)), threads = typically(patch.threads());
  const double instructions = typically(patch.sums()) * (taps + typically(std::ssize(filter.task.nest.code))) +
                              reads * (patch.is_staged() ? 1 + width : 3 + 1.5 * width) + staged_bytes / threads +
                              2 * taps + typically(6 * patch.rows * patch.columns) + 60;
  const double cache_cycles = reads * std::max(width / 2, 1.0) + taps * width;
  const double blocks = std::ceil(typically(filter.blocks(patch)) / target.processors);
  const double warps = blocks * std::ceil(threads / 32) / 4;  // Of a scheduler.
  const double issuing = std::max(instructions, 4 * cache_cycles) * (warps + 1) / Speeds::kCycles;
  const double fetched = patch.is_staged() ? staged_bytes + 4 * taps * typically(patch.slab)
                                           : threads * width * (reads * typically(filter.element_bytes()) + 2 * taps);
  const double memory_time = std::max(cost_of(filter.task, typical).bytes / speeds_of(target).memory_bytes,
                                      blocks * fetched / (0.6 * speeds_of(target).fetched_bytes));
  const double waiting = std::ceil(blocks / typically(filter.residents(patch, target))) *
                         (patch.is_staged() ? 1.6 : 0.6 + 0.4 * typically(filter.y.reads(patch.rows)));
  // Short runs of channels waste some of each line that they touch.
  const double waste = patch.is_staged() ? 1 + 8 / typically(patch.slab * filter.element_bytes()) : 1;
  return Speeds::kLaunchMicroseconds - 1 + 0.5 * waiting + std::max(waste * memory_time, issuing) +
         0.3 * std::min(memory_time, issuing);
}

/// The block that seems best for staging such patches.
std::optional<Candidate> staged(const Filter& filter, Patch patch, const Bindings& typical, const Target& target) {
  constexpr std::int64_t kMostRegisters = 150, kMostBytes = 48 << 10, kFewestThreads = 64, kMostThreads = 256;
  const std::int64_t chunk = 16 / filter.element_bytes();
  if (!filter.allows(chunk)) return {};
  const std::int64_t down = divide_up(filter.y.output.evaluate(typical), patch.rows);
  const std::int64_t across = divide_up(filter.x.output.evaluate(typical), patch.columns);
  std::optional<Candidate> best;
  for (patch.slab = chunk; patch.slab <= 16 * chunk; patch.slab += chunk) {
    if (filter.channels() % patch.slab != 0 || filter.registers(patch) > kMostRegisters) continue;
    for (const std::int64_t most_down : {1, 2, 4, 8}) {
      for (const std::int64_t most_across : {2, 4, 8}) {
        if (most_down >= 2 * down || across == 0) continue;
        patch.down = divide_up(down, divide_up(down, most_down));
        patch.across = divide_up(across, divide_up(across, most_across));
        if (patch.threads() < kFewestThreads || patch.threads() > kMostThreads ||
            filter.shared_bytes(patch) > kMostBytes) {
          continue;
        }
        const double time = estimate(filter, patch, typical, target);
        if (!best || time < best->microseconds) best = {patch.tactic(), time};
      }
    }
  }
  return best;
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  constexpr std::int64_t kMostRegisters = 200, kMostTerms = 3000, kMostPixels = 2000;  // All loops are unrolled.
  constexpr std::array<std::array<int, 2>, 15> kAreas{{{1, 1},
                                                       {1, 2},
                                                       {2, 2},
                                                       {1, 4},
                                                       {2, 4},
                                                       {4, 2},
                                                       {4, 4},
                                                       {2, 5},
                                                       {4, 5},
                                                       {1, 7},
                                                       {2, 7},
                                                       {7, 2},
                                                       {4, 7},
                                                       {2, 8},
                                                       {1, 16}}};
  if (!Filter::is_one(task)) return {};
  const Filter filter(task);
  std::vector<Candidate> all;
  for (const auto& [rows, columns] : kAreas) {
    if (rows > max(filter.y.output, 1).evaluate(typical)) continue;
    for (const std::int64_t width : {8, 4, 2, 1}) {
      const Patch patch{rows, columns, width};
      if (!filter.allows(width) || (width == 1 && filter.allows(2)) ||
          patch.sums() * filter.y.taps * filter.x.taps > kMostTerms ||
          filter.y.span(rows) * filter.x.span(columns) > kMostPixels) {
        continue;
      }
      if (filter.registers(patch) <= kMostRegisters)
        all.push_back({patch.tactic(), estimate(filter, patch, typical, target)});
      if (const auto in_blocks = staged(filter, patch, typical, target)) all.push_back(*in_blocks);
    }
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const Filter filter(task);
  const Patch patch = Patch::of(tactic);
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
                     {"line_stride", y.step},
                     {"pixel_stride", x.step}}) +
      print_ints({{"kChannels", filter.channels()},
                  {"kSlab", patch.slab},
                  {"kDown", patch.down},
                  {"kAcross", patch.across},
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
  return a.in0 + ({offset} + image * {image_stride} + y * line_stride(a) + x * pixel_stride(a));
}}
}};

extern "C" __global__ __launch_bounds__({threads}, {blocks}) void run(const __grid_constant__ Arguments a) {{
  Depthwise<Problem, Epilogue>::run(a);
}}
)",
                     arg("element", storage_type(image.dtype)), arg("members", members),
                     arg("offset", print(image.offset)), arg("image_stride", print(image.strides[0])),
                     arg("threads", patch.threads()), arg("blocks", filter.residents(patch, target)));
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Filter filter(loading.task);
  const Patch patch = Patch::of(loading.tactic);
  return load_plain(loading, filter.task,
                    {{{filter.blocks(patch), patch.threads(), filter.shared_bytes(patch)}},
                     {{1, loading.task.inputs[1], filter.task.inputs[1]}}});
}

}  // namespace

extern const Family kDepthwise{Patch::kName, candidates, source, load};

}  // namespace ingot::cuda
