#include "cuda/hopper/text.h"

#include <fmt/ranges.h>

#include <map>

namespace ingot::cuda {
namespace {

std::string print_source(std::string_view name, const Source& s, std::int64_t channel_steps) {
  const Depth z = s.depth.value_or(Depth());
  const std::string members =
      print_bools({{"kIsMatrix", s.row_stride().has_value()}, {"kHasDepth", s.depth.has_value()}}) +
      print_ints({{"kTapsZ", z.taps}, {"kStrideZ", z.stride}, {"kDilationZ", z.dilation}, {"kPadZ", z.pad_before}}) +
      print_ints({{"kChannelSteps", channel_steps},
                  {"kTapsY", s.taps()[0]},
                  {"kTapsX", s.taps()[1]},
                  {"kStrideY", s.strides()[0]},
                  {"kStrideX", s.strides()[1]}}) +
      print_ints({{"kDilationY", s.dilations()[0]},
                  {"kDilationX", s.dilations()[1]},
                  {"kPadY", s.pads_before()[0]},
                  {"kPadX", s.pads_before()[1]}});
  return fmt::format("struct {} {{\n{}}};\n", name, indented(members));
}

/// Such as "sync.aligned.m64n128k16.f32.f16.f16".
std::string instruction_of(const Wgmma& w) {
  static const std::map<DType, std::string_view> names{{DType::f32, "tf32"},  {DType::f16, "f16"},
                                                       {DType::bf16, "bf16"}, {DType::f8e4m3, "e4m3"},
                                                       {DType::i8, "s8"},     {DType::u8, "u8"}};
  std::string_view left = names.at(w.dtype), right = names.at(weight_type(w.dtype));
  if (w.weights_are_left) std::swap(left, right);
  return fmt::format("{}sync.aligned.m64n{}k{}.{}.{}.{}", w.is_sparse ? "sp." : "", w.columns,
                     (w.is_sparse ? 64 : 32) / size_of(w.dtype), is_float(w.dtype) ? "f32" : "s32", left, right);
}

}  // namespace

std::string print_wgmma(const Wgmma& w) {
  const std::int64_t count = w.columns / 2;
  std::vector<std::string> names, sums;
  for (int i = 0; i < count; ++i) {
    names.push_back(fmt::format("%{}", i));
    const std::string index = w.sums_in_fours ? fmt::format("[{}][{}]", i / 4, i % 4) : fmt::format("[{}]", i);
    sums.push_back(fmt::format(R"("+{}"(d{}))", is_float(w.dtype) ? 'f' : 'r', index));
  }
  const std::string left = w.left_in_registers
                               ? fmt::format("{{%{},%{},%{},%{}}}", count + 2, count + 3, count + 4, count + 5)
                               : fmt::format("%{}", count + 2);
  // Floats may be negated, and those of 16 bits transposed if they are in shared memory.
  std::string options = is_float(w.dtype) ? ", 1, 1" : "";
  if (size_of(w.dtype) == 2) options += fmt::format("{}, {:d}", w.left_in_registers ? "" : ", 0", w.transposes_right);
  using fmt::arg;
  return fmt::format(
      R"({template}static DEVICE void {name}({array}, {left_type} a, u64 b, int adds{more_parameters}) {{
  asm volatile("{{.reg .pred p; setp.ne.b32 p, %{adds}, 0; wgmma.mma_async.{kind} "
               "{{{names}}}, {left}, %{right}{metadata}, p{options};}}"
               : {sums}
               : "r"(adds), "l"(b), {left_operands}{more_operands});
}}
)",
      arg("template", w.is_sparse ? "template <int kSelector>\n" : ""),
      arg("more_parameters", w.is_sparse ? ", u32 metadata" : ""),
      arg("metadata", w.is_sparse ? fmt::format(", %{}, %{}", count + 3, count + 4) : ""),
      arg("more_operands", w.is_sparse ? R"(, "r"(metadata), "n"(kSelector))" : ""), arg("name", w.name),
      arg("array", w.sums_in_fours ? fmt::format("{} (&d)[{}][4]", sum_type(w.dtype), count / 4)
                                   : fmt::format("Sum (&d)[{}]", count)),
      arg("left_type", w.left_in_registers ? "const u32*" : "u64"), arg("adds", count), arg("kind", instruction_of(w)),
      arg("names", fmt::to_string(fmt::join(names, ","))), arg("left", left), arg("right", count + 1),
      arg("options", options), arg("sums", fmt::to_string(fmt::join(sums, ","))),
      arg("left_operands", w.left_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))"));
}

std::string print_mma(const Wgmma& mma, int run) {
  return indented(fmt::format("using Element = {};\nusing Sum = {};\n", storage_type(mma.dtype), sum_type(mma.dtype)) +
                  print_ints({{"kRun", run}}) + print_wgmma(mma));
}

std::string print_settings(const Task& task, const Product& product, int tile_columns, int run, int row_bytes,
                           std::span<const std::int64_t> channels) {
  return print_shape(task, product, tile_columns, product.packed_columns(), run, row_bytes, channels) +
         print_mma(product.dtype, tile_columns, run);
}

std::string print_shape(const Task& task, const Product& product, int tile_columns, std::int64_t packed_columns,
                        int run, int row_bytes, std::span<const std::int64_t> channels) {
  const std::string members =
      print_ints({{"kColumns", product.columns},
                  {"kPackedColumns", packed_columns},
                  {"kTileColumns", tile_columns},
                  {"kRowBytes", row_bytes}}) +
      print_extents({{"images", product.images},
                     {"planes", product.planes},
                     {"height", product.height},
                     {"width", product.width},
                     {"rows", product.images * product.height * product.width}}) +
      print_source("Main", product.sources.front(), divide_up(product.bytes_of(channels.front()), row_bytes)) +
      print_source("Shortcut", product.sources.back(), divide_up(product.bytes_of(channels.back()), row_bytes));
  return print_arguments(task) + print_epilogue(task.is_pair() ? part_of(task, 0) : task, product.view, run) +
         "\nstruct Settings {\n" + indented(members);
}

}  // namespace ingot::cuda
