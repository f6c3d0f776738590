// Compares a kernel's output with what is expected, and describes any difference well enough to debug from a log.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/task.h"

namespace ingot::test {

/// What outputs are filled with before a kernel runs. It is NaN in every float type.
constexpr std::byte kPoison{0xff};

/// The values of one output by address, where they are known.
using Expected = std::vector<std::optional<double>>;

double element_at(std::span<const std::byte> bytes, DType dtype, std::int64_t address);

/// Empty if the task's output `slot` is right to within rounding, and every byte outside it is still poison.
std::string describe_errors(const Task& task, int slot, const Bindings& symbols, std::span<const std::byte> actual,
                            const Expected& expected);

}  // namespace ingot::test
