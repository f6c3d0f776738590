#include "compile/compile.h"

#include "ir/origins.h"
#include "passes/quantise/quantise.h"
#include "passes/simplify/simplify.h"
#include "passes/target/target.h"
#include "plan/sparse_layers.h"
#include "schedule/precision.h"
#include "schedule/schedule.h"

namespace ingot {
namespace {

/// A product this large takes an H100 about 25 us.
constexpr double kBusyFlopsPerProcessor = 1e8;

DType narrow_type(Precision precision) {
  return precision == Precision::fp16 ? DType::f16 : precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

}  // namespace

Graph make_portable(const Graph& imported, Precision precision, std::span<const std::string> fp32_nodes,
                    bool quantises_weights, std::span<const std::string> float_layers, Sparsity sparsity) {
  Graph graph = simplify(quantise_products(imported));
  if (quantises_weights) graph = quantise_weights(graph, float_layers);
  graph = fold_scales(graph);
  if (precision == Precision::as_model) return graph;
  graph = fold_norms(graph, sparsity != Sparsity::disable);
  return narrow_weights(graph, narrow_type(precision), fp32_nodes);
}

Plan make_plan(const Graph& portable, const SymbolProfile& profile, const BuildOptions& options, const Backend& backend,
               const Target& target) {
  const DType narrow = backend.operand_type(narrow_type(options.precision), target);
  const auto operand_type = [&](const Graph& scope, const Node& heavy) {
    const DType declared = scope.type(heavy.inputs[0]).dtype;
    return declared == DType::f32 && !stands_for_any(heavy, options.fp32_nodes)
               ? narrow
               : backend.operand_type(declared, target);
  };

  Graph graph = specialise(portable, profile.ranges);
  graph = pack_products(std::move(graph), [&](const Graph& scope, const Node& node, const op::Coding& coding) {
    return backend.multiplies_packed(coding, scope.type(node.inputs[1]).shape[0].offset(), operand_type(scope, node));
  });
  graph = expand_attention(std::move(graph), [&](const Graph& scope, const Node& node) {
    return backend.fuses_attention(scope, node, {operand_type(scope, node), options.tf32}, target);
  });
  graph = find_horizons(std::move(graph));
  graph = score_codes(std::move(graph), [&](const Graph& scope, const Node& node) {
    return backend.scores_codes(operand_type(scope, node), target);
  });
  graph = merge_shortcuts(std::move(graph), [&](const Graph& scope, const Node& main, const Node& shortcut) {
    return scope.type(main.inputs[0]).dtype == scope.type(shortcut.inputs[0]).dtype &&
           backend.fuses_shortcut(scope, main, shortcut, {operand_type(scope, main), options.tf32}, target);
  });
  if (backend.defers_norms(narrow, target)) graph = defer_norms(graph, options.fp32_nodes);
  graph = rework_spatial_norms(std::move(graph), profile.typical);
  graph = merge_readbacks(std::move(graph));
  SpareRows spare_rows;
  if (backend.skips_padding())
    spare_rows = skip_padding(graph, profile.typical, kBusyFlopsPerProcessor * target.processors);
  Plan plan = schedule(graph, {backend, target, narrow, options.tf32, options.fp32_nodes, spare_rows});
  if (options.sparsity != Sparsity::disable) mark_sparse_weights(plan);
  return plan;
}

}  // namespace ingot
