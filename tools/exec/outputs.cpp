#include "outputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>

#include "common/console.h"
#include "elements.h"
#include "files.h"

namespace ingot_tools::exec {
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

std::string file_stem_for(const std::string& tensor) {
  constexpr std::size_t kLongest = 160;  // Leaves room for the rest of a file's name.
  std::string stem = tensor.substr(0, kLongest);
  std::ranges::replace_if(stem, [](unsigned char c) { return !std::isalnum(c) && c != '.' && c != '-'; }, '_');
  return stem;
}

void write_raw(const ingot::Tensors& tensors, std::string_view role, FileClaims& claims) {
  // A name that needs no change has the first right to its file.
  std::vector<std::pair<std::string, ingot::Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_partition(ordered, [](const auto& each) { return file_stem_for(each.first) == each.first; });
  for (const auto& [name, tensor] : ordered) {
    const std::string stem = file_stem_for(name);
    const std::string rest =
        fmt::format(".{}.{}.{}.raw", role, fmt::join(tensor.shape(), "."), raw_type_name(tensor.dtype()));
    std::string file = stem + rest;
    for (int number = 2; claims.is_claimed(file); ++number) file = fmt::format("{}~{}{}", stem, number, rest);
    claims.write(file, "a raw dump");
    write_file(file, {static_cast<const char*>(tensor.data()), tensor.bytes()});
    info("Wrote {} for \"{}\"", file, name);
  }
}

}  // namespace

void report_outputs(const ingot::Engine& engine, std::span<const ingot::Tensor> outputs, const Options& options) {
  std::vector<std::string> objects;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = engine.outputs()[i].name;
    const ingot::Tensor& tensor = outputs[i];
    info("Output \"{}\": {}, {}", name, ingot::name_of(tensor.dtype()), shape_text(tensor.shape()));
    if (options.dump_output) info("{}: ({})\n{}", name, shape_text(tensor.shape()), values_text(tensor, " "));
    if (!options.export_output.empty()) {
      objects.push_back(fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})", json_string(name),
                                    fmt::join(tensor.shape(), "x"), values_text(tensor, ", ")));
    }
  }
  if (!options.export_output.empty()) write_file(options.export_output, json_array(objects));
}

void dump_raw_bindings(const ingot::Engine& engine, const ingot::Tensors& inputs,
                       std::span<const ingot::Tensor> outputs, FileClaims& claims) {
  ingot::Tensors named;
  for (std::size_t i = 0; i < outputs.size(); ++i) named[engine.outputs()[i].name] = outputs[i];
  write_raw(named, "output", claims);
  write_raw(inputs, "input", claims);
}

}  // namespace ingot_tools::exec
