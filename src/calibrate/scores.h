// The product of an attention's queries and keys, in 8 bits. It gains only on long sequences, and a softmax magnifies
// its errors, so it is tried only under a budget.
#pragma once

#include <array>

#include "calibrate/layers.h"

namespace ingot {

/// Samples with fewer tokens leave it in floats.
inline constexpr std::int64_t kFewestTokensToScore = 1024;

struct ScoreProduct {
  int node = 0;      ///< An Attention, or a MatMul that leads to a Softmax. The queries and keys are its first inputs.
  std::string name;  ///< As a layer of QuantisationInfo.
  std::array<std::string, 2> operands;  ///< As Ranges call them.
};

/// Those of self-attention with no past.
std::vector<ScoreProduct> score_products(const Graph& graph);

/// The same model, with the queries and keys rounded for those that `info` lists.
Imported with_rounded_scores(const Imported& imported, const QuantisationInfo& info);

}  // namespace ingot
