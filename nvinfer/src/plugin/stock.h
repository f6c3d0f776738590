// EfficientNMS_TRT for networks that are built layer by layer. Ingot's importer implements it, so the plugin object
// only carries its fields to the node.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "common/values.h"

namespace ingot::nv {

using StockFields = std::map<std::string, std::variant<std::int64_t, float>>;

IPluginCreator& efficient_nms_creator();
/// Null unless the plugin came from that creator.
const StockFields* stock_fields(const IPluginV2& plugin);

}  // namespace ingot::nv
