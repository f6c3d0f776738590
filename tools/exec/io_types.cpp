#include "io_types.h"

#include <algorithm>

#include "elements.h"

namespace ingot_tools::exec {

std::vector<std::optional<ingot::DType>> parse_formats(std::string_view text) {
  std::vector<std::optional<ingot::DType>> types;
  for (const std::string& item : split(text, ',')) {
    const std::size_t colon = item.find(':');
    if (std::ranges::count(split(lower_case(item.substr(colon + 1)), '+'), "chw") == 0) {
      fail("\"{}\" does not allow chw, the one layout that inputs and outputs have; write fp16:chw, say", item);
    }
    types.emplace_back();
    if (colon != std::string::npos) types.back() = parse_choice(item.substr(0, colon), type_names());
  }
  return types;
}

void apply_formats(const IoFormats& formats, std::vector<ingot::TensorInfo>& tensors,
                   std::map<std::string, ingot::DType>& changed) {
  const auto& [flag, types] = formats;
  if (types.empty()) return;
  if (types.size() != 1 && types.size() != tensors.size()) {
    fail("--{} has {} entries; give one for all, or {} in the model's order", flag, types.size(), tensors.size());
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    ingot::TensorInfo& tensor = tensors[i];
    const ingot::DType dtype = types[i % types.size()].value_or(tensor.dtype);
    // One entry for all is not meant for indices and masks among floats, nor the reverse.
    const bool is_for_integers = is_integer(dtype) && ingot::size_of(dtype) > 1;
    const bool is_other_kind = types.size() < tensors.size() && is_for_integers != is_integer(tensor.dtype);
    if (is_other_kind) info("--{}: \"{}\" stays {}", flag, tensor.name, ingot::name_of(tensor.dtype));
    if (!is_other_kind && dtype != tensor.dtype) changed[tensor.name] = tensor.dtype = dtype;
  }
}

}  // namespace ingot_tools::exec
