#include "grammar.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/platform/platform.h"
#include "ingot/text.h"

namespace ingot_tools::exec {
namespace {

struct Item {
  std::string_view name, value;
};

/// The last colon that is not a drive's, as the second one in x:C:\data is.
std::size_t last_separator(std::string_view item) {
  const std::size_t last = item.rfind(':');
  const bool ends_a_drive = last != std::string_view::npos && last >= 2 && item[last - 2] == ':' &&
                            std::isalpha(static_cast<unsigned char>(item[last - 1])) != 0 &&
                            item.find_first_of("/\\", last) == last + 1;
  return ingot::platform::kIsWindows && ends_a_drive ? last - 2 : last;
}

/// Names and paths may both hold colons, so the rightmost colon that ends a real name wins over the last one.
Item split_item(std::string_view item, std::span<const ingot::TensorInfo> tensors, std::string_view flag) {
  if (const std::size_t close = item.find("':", 1); item.starts_with('\'') && close != std::string_view::npos) {
    return {item.substr(1, close - 1), item.substr(close + 2)};
  }
  std::size_t colon = 0;
  for (const ingot::TensorInfo& tensor : tensors) {
    if (item.starts_with(tensor.name + ':')) colon = std::max(colon, tensor.name.size());
  }
  if (colon == 0) colon = last_separator(item);
  if (colon == std::string_view::npos) {
    fail("--{}: \"{}\" does not say which tensor it is for; write {}:{}", flag, item,
         tensors.empty() ? "NAME" : tensors.front().name, item);
  }
  return {item.substr(0, colon), item.substr(colon + 1)};
}

ingot::Extents parse_shape(std::string_view text) {
  ingot::Extents shape;
  if (text.empty() || text == "scalar") return shape;
  for (const std::string& extent : split(text, 'x')) shape.push_back(parse_number<std::int64_t>(extent, 0));
  return shape;
}

}  // namespace

Choices<ingot::DType> type_names() {
  using enum ingot::DType;
  return {{"fp32", f32}, {"fp16", f16},  {"bf16", bf16}, {"int8", i8},
          {"uint8", u8}, {"int32", i32}, {"int64", i64}, {"bool", boolean}};
}

std::map<std::string, std::string> resolve(const NamedValues& values, std::span<const ingot::TensorInfo> tensors) {
  std::map<std::string, std::string> exact, covered;
  for (const std::string& text : values.items) {
    const Item item = split_item(text, tensors, values.flag);
    bool found = false;
    for (const ingot::TensorInfo& tensor : tensors) {
      if (!ingot::matches(item.name, tensor.name)) continue;
      found = true;
      if (item.name != tensor.name) {
        covered[tensor.name] = item.value;
      } else if (!exact.emplace(tensor.name, item.value).second) {
        fail("--{}: \"{}\" is given twice", values.flag, tensor.name);
      }
    }
    if (!found) {
      std::vector<std::string> names;
      for (const ingot::TensorInfo& tensor : tensors) names.push_back('"' + tensor.name + '"');
      fail("--{}: unknown name \"{}\"; the model has {}", values.flag, item.name,
           names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
    }
  }
  exact.merge(covered);
  return exact;
}

std::vector<std::string> unambiguous_values(const NamedValues& values) {
  std::vector<std::string> found;
  for (const std::string& item : values.items) {
    const std::size_t colon = item.find(':');
    if (colon != std::string::npos && colon == last_separator(item)) found.push_back(item.substr(colon + 1));
  }
  return found;
}

std::map<std::string, ingot::Extents> resolve_shapes(const NamedValues& values,
                                                     std::span<const ingot::TensorInfo> inputs) {
  const std::map<std::string, std::string> texts = resolve(values, inputs);
  std::map<std::string, ingot::Extents> shapes;
  for (const ingot::TensorInfo& input : inputs) {
    const auto text = texts.find(input.name);
    if (text == texts.end()) continue;
    try {
      shapes[input.name] = parse_shape(text->second);
    } catch (const ingot::Error& error) {
      fail("--{}: \"{}\" is not a shape such as 1x3x224x224: {}", values.flag, text->second, error.what());
    }
    check_shape(input, shapes[input.name], "--" + values.flag);
  }
  return shapes;
}

void check_shape(const ingot::TensorInfo& input, const ingot::Extents& shape, std::string_view source) {
  if (!input.has_rank() || fits(shape, input.shape)) return;
  fail("{} gives input \"{}\" the shape {} (rank {}), but the model takes {} (rank {})", source, input.name,
       shape_text(shape), shape.size(), shape_text(input.shape), input.shape.size());
}

}  // namespace ingot_tools::exec
