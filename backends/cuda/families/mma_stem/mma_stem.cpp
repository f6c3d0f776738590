// The family of mma_stem.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/device/gpu.h"
#include "cuda/emit/members.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"
#include "cuda/hopper/steps.h"
#include "cuda/product/riders.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kThreads = 128, kMostSteps = 14;

struct Patch {
  std::int64_t width, height;  ///< In output pixels.
  std::int64_t columns;
  INGOT_FIELDS("mma_stem", width, height, columns)
};

struct Layout : Patch {
  Layout(const Task& task, const Patch& patch)
      : Patch(patch), task(task), product(product_of(task)), pooling(Pooling::of(task, product).value()) {}

  const Source& source() const { return product.sources[0]; }
  /// The pixels of a window's row that one step takes.
  std::int64_t step_pixels() const { return 8 / product.bytes_of(1); }
  std::int64_t row_steps() const { return divide_up(source().taps()[1], step_pixels()); }
  std::int64_t steps() const { return source().taps()[0] * row_steps(); }
  bool is_precise() const { return has_16_bits(product.dtype) && source().is_cheaply_precise(steps()); }
  DType weight_type() const { return is_precise() ? DType::f32 : cuda::weight_type(product.dtype); }
  std::int64_t planes() const { return is_precise() ? 2 : 1; }

  std::int64_t input_width() const { return (width - 1) * source().strides()[1] + step_pixels() * row_steps(); }
  std::int64_t input_height() const { return (height - 1) * source().strides()[0] + source().taps()[0]; }
  std::int64_t trips() const { return divide_up(input_width() * input_height(), kThreads); }
  std::int64_t shared_bytes() const {
    const std::int64_t result_bytes = columns * static_cast<std::int64_t>(size_of(product.result));
    return (task.is_pair() ? width * height * (result_bytes + 16) : 0) +
           product.bytes_of(4) * planes() * input_width() * input_height();
  }
  /// A generous guess.
  std::int64_t registers() const { return 8 * planes() * steps() + (source().channels() + 2) * trips() + 88; }
  std::int64_t residents(const Target& target) const {
    return std::min(65536 / (kThreads * round_up(registers(), 8)), target.shared_bytes / (shared_bytes() + 1024));
  }

  Expr patches_along(int axis) const { return pooling.patches_along(task, product, axis, axis == 0 ? height : width); }
  Expr patches() const { return product.images * patches_along(0) * patches_along(1); }
  std::int64_t column_tiles() const { return divide_up(product.columns, columns); }

  const Task& task;
  Product product;
  Pooling pooling;
};

bool can_run(const Task& task, const Target& target) {
  const std::optional<Product> product = planar_product(task);
  if (!product || !product->is_conv || product->shape.size() != 4 || product->sources.size() > 1 || product->groups > 1)
    return false;
  const Source& source = product->sources[0];
  const auto is_narrow = [](DType dtype) { return has_16_bits(dtype) || dtype == DType::i8 || dtype == DType::u8; };
  // A pool takes 16 bytes at a time.
  const bool can_pool = is_narrow(product->result) && product->columns * size_of(product->result) % 16 == 0;
  return is_narrow(product->dtype) && !has_wgmma({product->dtype}, target) && source.channels() <= kImageChannels &&
         source.dilations() == Yx{1, 1} && Pooling::of(task, *product) && (!task.is_pair() || can_pool);
}

double estimate(const Layout& layout, const Bindings& typical, const Target& target) {
  const auto typically = [&typical](const Expr& expr) { return static_cast<double>(expr.evaluate(typical)); };
  const Speeds speeds = speeds_of(target);
  const double outputs = typically(round_up(layout.width * layout.height, 32) * layout.columns);
  const double multiplying = 32 * outputs * typically(layout.steps() * (2 * layout.planes() - 1)) / speeds.mma_flops;
  const double rest = outputs / (layout.task.is_pair() ? 20e3 : 30e3) + 0.03 * typically(layout.trips());
  const double turns = std::ceil(typically(layout.patches() * layout.column_tiles()) / target.processors);
  const double together = std::clamp(turns, 1.0, typically(layout.residents(target)));
  const double busy = turns * (multiplying + rest + 0.5 / together);
  const double memory_time = speeds.moving_microseconds(cost_of(layout.task, typical).bytes);
  return Speeds::kLaunchMicroseconds + std::max(busy, memory_time) + 0.2 * std::min(busy, memory_time);
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!can_run(task, target)) return {};
  std::vector<Candidate> all;
  for (const auto& [width, height] : {std::pair{8, 8}, {16, 8}, {16, 16}, {32, 8}, {32, 16}}) {
    Layout layout(task, {width, height, product_of(task).columns <= 32 ? 32 : 64});
    // Only whole windows of a pool are of use.
    for (std::int64_t* extent : {&layout.width, &layout.height})
      *extent = (layout.pooling.windows(*extent) - 1) * layout.pooling.stride + layout.pooling.size;
    if (layout.steps() <= kMostSteps && layout.registers() <= 255 && layout.residents(target) > 0)
      all.push_back({to_tactic<Patch>(layout), estimate(layout, typical, target)});
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  const Layout layout(task, from_tactic<Patch>(tactic));
  const Product& product = layout.product;
  const Source& image = layout.source();
  const Coords at = variables_over(image.x.shape);
  const std::string members =
      fmt::format("using Element = {};\nusing Weight = {};\nusing Sum = {};\n", storage_type(product.dtype),
                  storage_type(layout.weight_type()), sum_type(product.dtype)) +
      print_settings<Patch>(layout) +
      print_ints({{"kChannels", image.channels()},
                  {"kFilters", product.columns},
                  {"kTapsY", image.taps()[0]},
                  {"kRowSteps", layout.row_steps()},
                  {"kInputHeight", layout.input_height()},
                  {"kInputWidth", layout.input_width()}}) +
      print_ints({{"kStrideY", image.strides()[0]},
                  {"kStrideX", image.strides()[1]},
                  {"kPadY", image.pads_before()[0]},
                  {"kPadX", image.pads_before()[1]}}) +
      print_bools({{"kPools", task.is_pair()}}) +
      print_extents({{"images", product.images},
                     {"height", product.height},
                     {"width", product.width},
                     {"input_height", image.x.shape[2]},
                     {"input_width", image.x.shape[3]},
                     {"down", layout.patches_along(0)},
                     {"across", layout.patches_along(1)}}) +
      layout.pooling.print(task, product, {layout.height, layout.width});
  using fmt::arg;
  return print_arguments(task) + print_epilogue(task.is_pair() ? part_of(task, 0) : task, product.view, 8) +
         fmt::format(R"(
#include "mma_stem.cuh"

struct Problem {{
{members}static DEVICE float input(const Arguments& a, Index i0, Index i1, Index i2, Index i3) {{
  return float(a.in0[{address}]);
}}
}};

extern "C" __global__ __launch_bounds__({threads}, {blocks}) void run(const __grid_constant__ Arguments a) {{
  Stem<Problem, Epilogue>::run(a);
}}
)",
                     arg("members", members), arg("address", print(image.x.address(at))), arg("threads", kThreads),
                     arg("blocks", layout.residents(target)));
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Target& target = loading.gpu->target();
  const Layout layout(loading.task, from_tactic<Patch>(loading.tactic));
  const Operand& weights = loading.task.inputs[1];
  const std::int64_t step = 4 * layout.step_pixels();
  const Operand packed{layout.weight_type(), weights.shape, {step * layout.steps(), 1, step * layout.row_steps(), 4}};
  const std::int64_t at_once = divide_up(layout.residents(target) * target.processors, layout.column_tiles());
  return load_plain(loading, loading.task,
                    {{{min(layout.patches(), at_once), kThreads, layout.shared_bytes(), layout.column_tiles()}},
                     {{1, weights, packed}}});
}

}  // namespace

extern const Family kMmaStem{Patch::kName, candidates, source, load, true};

}  // namespace ingot::cuda
