#include "outputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>

#include "console.h"
#include "elements.h"
#include "files.h"

namespace ingotexec {
namespace {

/// Integers exactly, and floats in the fewest digits that read back the same, in the dialect of Python's json module.
template <class T>
void append_number(std::string& text, T value) {
  if (std::isnan(value)) {
    text += "NaN";
  } else if (std::isinf(value)) {
    text += value > 0 ? "Infinity" : "-Infinity";
  } else if (value == 0 && std::signbit(value)) {
    text += "-0.0";  // "-0" would be read as an integer, and lose its sign.
  } else {
    fmt::format_to(std::back_inserter(text), "{}", value);
  }
}

std::string values_text(const ingot::Tensor& tensor, std::string_view separator) {
  std::string text;
  for_each_element(tensor, [&](auto value) {
    if (!text.empty()) text += separator;
    append_number(text, value);
  });
  return text;
}

/// trtexec's name for the type, where it has one.
std::string_view raw_type_name(ingot::DType dtype) {
  for (const auto& [name, named] : type_names()) {
    if (named == dtype) return name;
  }
  return ingot::name_of(dtype);
}

void write_raw(std::string name, std::string_view role, const ingot::Tensor& tensor) {
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c) && c != '.' && c != '-'; }, '_');
  const std::string file =
      fmt::format("{}.{}.{}.{}.raw", name, role, fmt::join(tensor.shape(), "."), raw_type_name(tensor.dtype()));
  write_file(file, {static_cast<const char*>(tensor.data()), tensor.bytes()});
  info("Wrote {}", file);
}

}  // namespace

void report_outputs(const ingot::Engine& engine, const ingot::Tensors& inputs, std::span<const ingot::Tensor> outputs,
                    const Options& options) {
  std::vector<std::string> objects;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = engine.outputs()[i].name;
    const ingot::Tensor& tensor = outputs[i];
    info("Output \"{}\": {}, {}", name, ingot::name_of(tensor.dtype()), shape_text(tensor.shape()));
    if (options.dump_output) info("{}: ({})\n{}", name, shape_text(tensor.shape()), values_text(tensor, " "));
    if (options.dump_raw_bindings) write_raw(name, "output", tensor);
    if (!options.export_output.empty()) {
      objects.push_back(fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})", json_string(name),
                                    fmt::join(tensor.shape(), "x"), values_text(tensor, ", ")));
    }
  }
  if (!options.export_output.empty()) write_file(options.export_output, json_array(objects));
  if (options.dump_raw_bindings) {
    for (const auto& [name, tensor] : inputs) write_raw(name, "input", tensor);
  }
}

}  // namespace ingotexec
