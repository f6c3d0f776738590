#include "gpu/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace ingot::test {
namespace {

/// A GPU that cannot multiply a type stores its values in a wider one, but still rounds them to it.
DType rounded_type(const Task& task, int slot) {
  for (const Instruction& store : task.nest.code) {
    if (store.opcode != Opcode::store || store.slot != slot) continue;
    const Instruction& value = task.nest.code[store.args[0]];
    if (value.opcode == Opcode::narrow && is_float(value.narrow_to)) return value.narrow_to;
  }
  return task.outputs[slot].dtype;
}

/// Loose enough for any rounding, and tight enough for one misplaced or missing term.
double tolerance_of(const Task& task, DType output) {
  const auto of = [](DType dtype) { return dtype == DType::bf16 ? 0.05 : dtype == DType::f16 ? 0.01 : 2e-4; };
  if (!is_float(output)) return 0;
  if (task.is_bypass()) return tolerance_of(task.main(), output);
  if (output == DType::f8e4m3) return 0.125;  // The next value.
  // Some of the values in between will be rounded the other way.
  if (task.is_pair() && task.parts[1].operand_type == DType::f8e4m3) return of(DType::bf16);
  // Tensor cores sum FP8 with fewer bits than FP32 has.
  const DType multiplied = task.is_pair() ? task.parts[0].operand_type : task.operand_type;
  const DType operands = multiplied == DType::f8e4m3 ? DType::f16 : multiplied;
  return std::max({of(output), of(operands), task.main().tf32 ? of(DType::f16) : 0});
}

double root_mean_square(const Expected& values) {
  double sum = 0, count = 0;
  for (const std::optional<double>& value : values) {
    if (value && std::isfinite(*value)) {
      sum += *value * *value;
      ++count;
    }
  }
  return std::sqrt(sum / std::max(count, 1.0));
}

/// Such as "0-7,16-23/64".
std::string describe_indices(const std::vector<char>& marked) {
  constexpr std::size_t kMostRuns = 4;
  std::vector<std::string> runs;
  for (auto first = marked.begin(); (first = std::find(first, marked.end(), 1)) != marked.end();) {
    const auto end = std::find(first, marked.end(), 0);
    runs.push_back(end - first == 1 ? fmt::format("{}", first - marked.begin())
                                    : fmt::format("{}-{}", first - marked.begin(), end - marked.begin() - 1));
    first = end;
  }
  if (runs.size() > kMostRuns + 1) {
    runs[kMostRuns] = ".." + runs.back();
    runs.resize(kMostRuns + 1);
  }
  return fmt::format("{}/{}", fmt::join(runs, ","), marked.size());
}

bool is_poison(std::span<const std::byte> bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == kPoison; });
}

}  // namespace

double element_at(std::span<const std::byte> bytes, DType dtype, std::int64_t address) {
  return convert(load_number(bytes.data(), dtype, address), dtype, DType::f64).real;
}

std::string describe_errors(const Task& task, int slot, const Bindings& symbols, std::span<const std::byte> actual,
                            const Expected& expected) {
  const Operand& output = task.outputs[slot];
  const Extents shape = evaluate(output.shape, symbols), strides = evaluate(output.strides, symbols);
  const std::size_t size = size_of(output.dtype);
  const double tolerance = tolerance_of(task, rounded_type(task, slot)), typical = root_mean_square(expected);

  std::vector<std::byte> outside(actual.begin(), actual.end());
  std::vector<std::vector<char>> marked;
  for (const std::int64_t extent : shape) marked.emplace_back(extent);
  std::int64_t checked = 0, wrong = 0, unwritten = 0, address = output.offset.evaluate(symbols);
  double worst = 0;
  std::string first;
  Extents at(shape.size());
  for (std::int64_t left = product(output.shape).evaluate(symbols); left > 0; --left) {
    std::fill_n(outside.data() + address * size, size, kPoison);
    if (const std::optional<double> wanted = expected[address]) {
      ++checked;
      const double value = element_at(actual, output.dtype, address);
      const double error = std::abs(value - *wanted) / (std::abs(*wanted) + typical);
      const bool is_next_code =
          is_quantised(output.dtype) && std::abs(value - *wanted) == (is_integer(output.dtype) ? 1 : 0x1p-9);
      if (!(value == *wanted || is_next_code || error <= tolerance || (std::isnan(value) && std::isnan(*wanted)))) {
        if (wrong++ == 0) first = fmt::format("{} is {:.3g} for {:.3g}", at, value, *wanted);
        unwritten += is_poison(actual.subspan(address * size, size));
        worst = std::fmax(worst, error);
        for (std::size_t axis = 0; axis < at.size(); ++axis) marked[axis][at[axis]] = 1;
      }
    }
    for (std::size_t axis = at.size(); axis-- > 0; address -= shape[axis] * strides[axis], at[axis] = 0) {
      address += strides[axis];
      if (++at[axis] < shape[axis]) break;
    }
  }
  if (wrong == 0) {
    const auto stray = std::ranges::find_if(outside, [](std::byte byte) { return byte != kPoison; });
    return stray == outside.end() ? "" : fmt::format("wrote outside, at element {}", (stray - outside.begin()) / size);
  }
  std::vector<std::string> pattern;
  for (const std::vector<char>& axis : marked) pattern.push_back(describe_indices(axis));
  return fmt::format("{}/{} wrong, {} unwritten, worst {:.2g}, {}, at [{}]", wrong, checked, unwritten, worst, first,
                     fmt::join(pattern, " "));
}

}  // namespace ingot::test
