#include "cuda/hopper/product.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/fail.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kVectorBytes = 16;

/// The one stride that steps through all of `axes`, given from the slowest.
std::optional<Expr> uniform_stride(const Operand& operand, const std::vector<int>& axes) {
  std::optional<Expr> fastest, expected;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (operand.shape[*axis] == 1) continue;
    if (expected && operand.strides[*axis] != *expected) return std::nullopt;
    if (!fastest) fastest = operand.strides[*axis];
    expected = operand.strides[*axis] * operand.shape[*axis];
  }
  return fastest.value_or(kVectorBytes);
}

/// Gives a 1-D convolution's tensor a height of 1.
Operand with_height(Operand operand) {
  if (operand.shape.size() == 3) {
    operand.shape.insert(operand.shape.begin() + 2, 1);
    operand.strides.insert(operand.strides.begin() + 2, 0);
  }
  return operand;
}

Yx to_yx(const Ints& values, std::int64_t missing) { return {values.size() == 2 ? values[0] : missing, values.back()}; }

std::optional<Product> from_conv(const Task& task, const op::Conv& conv) {
  const op::Window& window = conv.window;
  if (conv.transposed || window.size.size() > 2) return std::nullopt;
  Ints before, after;
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    if (!window.pads_before[axis].constant() || !window.pads_after[axis].constant()) return std::nullopt;
    before.push_back(window.pads_before[axis].offset());
    after.push_back(window.pads_after[axis].offset());
  }
  const Shape shape = extents_of(task.nest.axes);
  const Shape pixels = shape.size() == 3 ? Shape{shape[0], shape[2]} : Shape{shape[0], shape[2], shape[3]};
  Product result{
      .groups = conv.groups, .images = shape[0], .height = shape.size() == 3 ? 1 : shape[2], .width = shape.back()};
  result.view = {
      .rows = product(pixels), .columns = shape[1], .at = [pixels](const Expr&, const Expr& row, const Expr& column) {
        Coords at = unflatten(row, pixels);
        at.insert(at.begin() + 1, column);
        return at;
      }};
  result.sources.push_back({0, with_height(task.inputs[0]), with_height(task.inputs[1]), 0, to_yx(window.size, 1),
                            to_yx(window.strides, 1), to_yx(window.dilations, 1), to_yx(before, 0), to_yx(after, 0)});
  if (!conv.shortcut_strides.empty()) {
    result.sources.push_back({.slot = 2,
                              .x = with_height(task.inputs[2]),
                              .weights = with_height(task.inputs[3]),
                              .strides = to_yx(conv.shortcut_strides, 1)});
  }
  return result;
}

std::optional<Product> from_matmul(const Task& task) {
  const Operand &a = task.inputs[0], &b = task.inputs[1];
  const std::size_t k = b.shape.size() - 2;
  if (product(std::span(b.shape).first(k)) != 1) return std::nullopt;
  std::vector<int> row_axes(a.shape.size() - 1);
  std::ranges::generate(row_axes, [axis = 0]() mutable { return axis++; });
  const std::optional<Expr> row_stride = uniform_stride(a, row_axes);
  if (!row_stride) return std::nullopt;

  Shape rows = extents_of(task.nest.axes);
  rows.pop_back();
  Product result{.images = 1, .height = 1, .width = product(rows)};
  result.view = {
      .rows = result.width, .columns = b.shape[k + 1], .at = [rows](const Expr&, const Expr& row, const Expr& column) {
        Coords at = unflatten(row, rows);
        at.push_back(column);
        return at;
      }};
  result.sources.push_back(
      {.x = {a.dtype, {1, a.shape.back(), 1, result.width}, {0, a.strides.back(), 0, *row_stride}, a.offset},
       .weights = {
           b.dtype, {b.shape[k + 1], b.shape[k], 1, 1}, {b.strides[k + 1], b.strides[k], 0, 0}, b.offset, b.constant}});
  return result;
}

std::optional<Product> describe(const Task& task) {
  if (task.is_pair()) return describe(task.parts[0]);
  if (!task.anchor || is<op::Attention>(*task.anchor)) return std::nullopt;
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  std::optional<Product> result = conv != nullptr ? from_conv(task, *conv) : from_matmul(task);
  if (!result) return std::nullopt;
  const auto is_positive = [](const Expr& extent) { return extent.constant() > 0; };
  const auto is_fixed = [](const Expr& expr) { return expr.constant().has_value(); };
  for (Source& source : result->sources) {
    const Operand& weights = source.weights;
    if (!weights.constant || !std::ranges::all_of(weights.shape, is_positive) ||
        !std::ranges::all_of(weights.strides, is_fixed) || !is_fixed(weights.offset)) {
      return std::nullopt;
    }
    source.channels = weights.shape[1].offset() * result->groups;
  }
  result->columns = result->sources[0].weights.shape[0].offset();
  result->dtype = task.operand_type;
  result->result = task.outputs[0].dtype;
  return result;
}

std::string print_source(std::string_view name, const Source& s, std::int64_t channel_steps) {
  return fmt::format(
      "  struct {} {{\n    static constexpr bool kIsMatrix = {};\n"
      "    static constexpr int kChannelSteps = {}, kTapsY = {}, kTapsX = {}, kStrideY = {}, kStrideX = {};\n"
      "    static constexpr int kDilationY = {}, kDilationX = {}, kPadY = {}, kPadX = {};\n  }};\n",
      name, s.row_stride().has_value(), channel_steps, s.taps[0], s.taps[1], s.strides[0], s.strides[1], s.dilations[0],
      s.dilations[1], s.pads_before[0], s.pads_before[1]);
}

}  // namespace

std::optional<Expr> Source::row_stride() const {
  const bool is_pointwise = taps == Yx{1, 1} && strides == Yx{1, 1} && pads_before == Yx{} && pads_after == Yx{};
  return is_pointwise ? uniform_stride(x, {0, 2, 3}) : std::nullopt;
}

bool Source::is_aligned(DType dtype) const {
  const auto elements = kVectorBytes / static_cast<std::int64_t>(size_of(dtype));
  const auto steps_well = [&](int axis) {
    return x.shape[axis] == 1 || (x.strides[axis] != 0 && x.strides[axis] % elements == 0);
  };
  return x.dtype == dtype && x.strides[1] == 1 && x.offset % elements == 0 && steps_well(0) && steps_well(2) &&
         steps_well(3);
}

bool has_wgmma(DType dtype, const Target& target) {
  return target.architecture == 90 && (dtype == DType::f16 || dtype == DType::bf16 || is_quantised(dtype));
}

std::optional<Product> as_product(const Task& task, const Target& target) {
  const DType dtype = (task.is_pair() ? task.parts[0] : task).operand_type;
  return has_wgmma(dtype, target) ? describe(task) : std::nullopt;
}

Product product_of(const Task& task) { return describe(task).value(); }

std::int64_t rows_within_limit(const Product& product, const Bindings& symbols) {
  const std::int64_t rows = (product.images * product.height * product.width).evaluate(symbols);
  if (rows > INT32_MAX - 1024) {
    fail(ErrorCode::unsupported, "A product of {} rows is past the limit of 2^31. Use a smaller batch.", rows);
  }
  return rows;
}

int row_bytes_for(std::int64_t bytes) {
  if (bytes <= 32) return 32;
  return 8 * steps_for(bytes, 64) <= 13 * steps_for(bytes, 128) ? 64 : 128;
}

int row_bytes_for(const Product& product) { return row_bytes_for(product.bytes_of(product.sources[0].channels)); }

std::int64_t steps_of(const Source& source, int row_bytes) {
  return source.taps[0] * source.taps[1] *
         steps_for(source.channels * static_cast<std::int64_t>(size_of(source.x.dtype)), row_bytes);
}

std::int64_t steps_of(const Product& product) {
  std::int64_t steps = 0;
  for (const Source& source : product.sources) steps += steps_of(source, row_bytes_for(product));
  return steps;
}

// wgmma names each of its sums as an operand, so every width needs its own text.
std::string print_mma(DType dtype, int columns, int run, bool left_in_registers) {
  const int count = columns / 2;
  std::vector<std::string> names, sums;
  for (int i = 0; i < count; ++i) {
    names.push_back(fmt::format("%{}", i));
    sums.push_back(fmt::format(R"("+{}"(d[{}]))", is_float(dtype) ? 'f' : 'r', i));
  }
  const std::string left = left_in_registers
                               ? fmt::format("{{%{},%{},%{},%{}}}", count + 2, count + 3, count + 4, count + 5)
                               : fmt::format("%{}", count + 2);
  static const std::map<DType, std::string_view> kinds{{DType::f16, "k16.f32.f16.f16"},
                                                       {DType::bf16, "k16.f32.bf16.bf16"},
                                                       {DType::f8e4m3, "k32.f32.e4m3.e4m3"},
                                                       {DType::i8, "k32.s32.s8.s8"},
                                                       {DType::u8, "k32.s32.u8.s8"}};
  // Floats may be negated, and those of 16 bits transposed if they are in shared memory.
  std::string options = is_float(dtype) ? ", 1, 1" : "";
  if (size_of(dtype) == 2) options += left_in_registers ? ", 0" : ", 0, 0";
  return fmt::format(R"(  using Element = {10};
  using Sum = {11};
  static constexpr int kRun = {12};
  static DEVICE void mma(Sum (&d)[{0}], {1} a, u64 b, int adds) {{
    asm volatile("{{.reg .pred p; setp.ne.b32 p, %{0}, 0; wgmma.mma_async.sync.aligned.m64n{2}{3} "
                 "{{{4}}}, {5}, %{6}, p{7};}}"
                 : {8}
                 : "r"(adds), "l"(b), {9});
  }}
)",
                     count, left_in_registers ? "const u32*" : "u64", columns, kinds.at(dtype), fmt::join(names, ","),
                     left, count + 1, options, fmt::join(sums, ","),
                     left_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))",
                     storage_type(dtype), sum_type(dtype), run);
}

std::string print_settings(const Task& task, const Product& product, int tile_columns, int run, int row_bytes,
                           std::span<const std::int64_t> channels) {
  std::string text =
      print_arguments(task) + print_epilogue(task.is_pair() ? part_of(task, 0) : task, product.view, run);
  text += fmt::format(
      "\nstruct Settings {{\n"
      "  static constexpr int kColumns = {}, kPackedColumns = {}, kTileColumns = {}, kRowBytes = {};\n",
      product.columns, product.packed_columns(), tile_columns, row_bytes);
  for (const auto& [name, extent] : {std::pair{"images", product.images},
                                     {"height", product.height},
                                     {"width", product.width},
                                     {"rows", product.images * product.height * product.width}}) {
    text += fmt::format("  static DEVICE Index {}(const Arguments& a) {{ return {}; }}\n", name, print(extent));
  }
  return text +
         print_source("Main", product.sources.front(), steps_for(product.bytes_of(channels.front()), row_bytes)) +
         print_source("Shortcut", product.sources.back(), steps_for(product.bytes_of(channels.back()), row_bytes)) +
         print_mma(product.dtype, tile_columns, run);
}

}  // namespace ingot::cuda
