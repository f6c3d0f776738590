#include "cuda/emit/members.h"

#include <fmt/ranges.h>

#include <cctype>

#include "cuda/emit/body.h"

namespace ingot::cuda {
namespace {

template <class T>
std::string print_constants(std::string_view type, Named<T> members) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : members) parts.push_back(fmt::format("{} = {}", name, value));
  return fmt::format("static constexpr {} {};\n", type, fmt::join(parts, ", "));
}

}  // namespace

std::string print_ints(Named<std::int64_t> members) { return print_constants("int", members); }
std::string print_bools(Named<bool> members) { return print_constants("bool", members); }

std::string print_extents(Named<Expr> members) {
  std::string lines;
  for (const auto& [name, extent] : members) {
    lines += fmt::format("static DEVICE Index {}(const Arguments& a) {{ return {}; }}\n", name, print(extent));
  }
  return lines;
}

// With no least count of blocks, the assembler would make loads wait for each other to save registers.
std::string print_kernel(std::string_view name, std::int64_t threads, std::string_view body,
                         std::string_view parameter) {
  return fmt::format(
      "\nextern \"C\" __global__ __launch_bounds__({}, 1) void {}(const __grid_constant__ Arguments a{}) {{\n  "
      "{}(a{});\n}}\n",
      threads, name, parameter.empty() ? "" : fmt::format(", {} more", parameter), body,
      parameter.empty() ? "" : ", more");
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char next : lines) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += next;
  }
  return text;
}

std::string constant_name(std::string_view field) {
  std::string name = "k";
  for (std::size_t i = 0; i < field.size(); ++i) {
    if (field[i] != '_') name += i == 0 || field[i - 1] == '_' ? static_cast<char>(std::toupper(field[i])) : field[i];
  }
  return name;
}

}  // namespace ingot::cuda
