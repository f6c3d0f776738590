#include "cuda/emit/bypass.h"

#include <fmt/format.h>

#include "cuda/emit/body.h"

namespace ingot::cuda {

std::string print_member(std::string_view name, const Task& bypass, const Ints& wires, const Task& member,
                         std::string_view source) {
  const std::int64_t inputs = std::ssize(bypass.inputs), outputs = std::ssize(bypass.outputs);
  std::string values;
  for (std::size_t slot = 0; slot < wires.size(); ++slot) {
    const std::int64_t wire = wires[slot];
    const DType dtype = (slot < member.inputs.size() ? member.inputs[slot] : member.outputs[0]).dtype;
    values += wire < inputs             ? fmt::format("a.in{}, ", wire)
              : wire < inputs + outputs ? fmt::format("a.out{}, ", wire - inputs)
                                        : fmt::format("static_cast<{}*>(internal), ", storage_type(dtype));
  }
  values += "a.workspace, a.fault";
  for (const Expr& symbol : symbols_of(member)) values += fmt::format(", a.s{}", symbol.atom()->id);
  return fmt::format(R"(
namespace {} {{
{}
DEVICE Arguments wired(const ::Arguments& a, void* internal = nullptr) {{ return {{{}}}; }}
}}
)",
                     name, source, values);
}

}  // namespace ingot::cuda
