#include "onnx/rule/item.h"

#include "base/fail.h"

namespace ingot::importer {

Value as_tensor(const Item& item) {
  if (const auto* value = std::get_if<Value>(&item)) return *value;
  fail(ErrorCode::unsupported, "expected a tensor, not {}",
       std::holds_alternative<Sequence>(item) ? "a sequence" : "an empty optional");
}

Item adopt(Region& region, Item item) {
  if (auto* value = std::get_if<Value>(&item)) *value = region.adopt(*value);
  if (auto* sequence = std::get_if<Sequence>(&item)) {
    for (Value& value : sequence->items) value = region.adopt(value);
    if (sequence->stack) sequence->stack = region.adopt(*sequence->stack);
    if (auto& ragged = sequence->ragged) {
      ragged->elements = region.adopt(ragged->elements);
      ragged->shapes = region.adopt(ragged->shapes);
      if (ragged->starts) ragged->starts = region.adopt(*ragged->starts);
    }
  }
  return item;
}

}  // namespace ingot::importer
