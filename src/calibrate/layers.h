// The layers that can be quantised, by the ONNX names under which engines and caches keep them.
#pragma once

#include "format/codec.h"
#include "onnx/import.h"

namespace ingot {

struct NamedLayer {
  int node = 0;      ///< In the imported graph.
  std::string name;  ///< Of its ONNX node, which may hold other layers too.
  ValueId input;
  std::vector<std::string> tensors;  ///< The names of that input. There is at least one.

  std::optional<double> range_in(const Ranges& ranges) const;
};

std::vector<NamedLayer> named_layers(const Imported& imported);

inline bool is_coded(DType dtype) { return is_quantised(dtype) || dtype == DType::i4; }

/// By node, for the layers that `info` has in 8 bits or 4. The last need no range, and have 0.
std::map<int, float> ranges_of_layers(const Imported& imported, const QuantisationInfo& info);

/// Has `info` say whether each layer that it has in 8 bits reads signed codes, which depends on the others.
void settle_types(const Imported& imported, DType dtype, QuantisationInfo& info);

/// What a layer that is not quantised computes in.
DType float_type(const Graph& graph, const NamedLayer& layer, Precision precision);

}  // namespace ingot
