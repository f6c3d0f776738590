#include "schedule/caches.h"

#include <algorithm>

namespace ingot {
namespace {

/// Whether each element of a node's result needs no element of this input but the one at its own coordinates.
bool stays_in_place(const Analysis& analysis, int id, int slot) {
  const Op& op = analysis.node(id).op;
  const auto* custom = std::get_if<op::Custom>(&op);
  if (custom == nullptr) return is<op::Concat>(op) && slot == 0;
  const auto reads = [slot](const Instruction& each) { return each.opcode == Opcode::load && each.slot == slot; };
  const Nest& nest = custom->nest;
  if (custom->updates) return slot == 0 && std::ranges::none_of(nest.code, reads);
  const auto is_own = [&](const Instruction& each) { return !reads(each) || is_own_point(nest, each.at); };
  return analysis.is_elementwise(id) && std::ranges::all_of(nest.code, is_own);
}

/// Null unless `present` is `past` with one axis perhaps longer. The result is as Cache::axis.
std::optional<int> growing_axis(const Type& past, const Type& present) {
  if (past.dtype != present.dtype || past.shape.size() != present.shape.size()) return std::nullopt;
  const auto [before, after] = std::ranges::mismatch(past.shape, present.shape);
  if (before == past.shape.end()) return -1;
  if (!std::equal(before + 1, past.shape.end(), after + 1) ||
      !(provably(less_equal(*before, *after)) || max(*before, *after) == *after))
    return std::nullopt;
  // Room within the last axis would hide from kernels how their rows are aligned.
  const bool has_room = !before->constant() && before + 1 != past.shape.end() && before != past.shape.begin();
  return has_room ? static_cast<int>(before - past.shape.begin()) : -1;
}

}  // namespace

std::vector<Cache> find_caches(const Analysis& analysis) {
  const Graph& graph = analysis.graph();
  std::vector<Cache> caches;
  std::int64_t most_rows = 0;
  for (int input = 0; input < std::ssize(graph.inputs); ++input) {
    const ValueId past = graph.inputs[input].value;
    const std::vector<int>& users = analysis.users(past.node);
    if (users.size() != 1 || users[0] == kGraphOutput) continue;
    const Node& node = analysis.node(users[0]);
    const auto output = std::ranges::find(graph.outputs, ValueId{users[0]}, &Port::value);
    const auto slot = static_cast<int>(std::ranges::find(node.inputs, past) - node.inputs.begin());
    if (output == graph.outputs.end() || node.results.size() != 1 || !stays_in_place(analysis, users[0], slot))
      continue;
    const auto index = static_cast<int>(output - graph.outputs.begin());
    const std::optional<int> axis = growing_axis(graph.type(past), node.results[0]);
    if (!axis || std::ranges::count(caches, index, &Cache::output) > 0) continue;
    caches.push_back({.input = input, .output = index, .axis = *axis, .only_appends = is<op::Concat>(node.op)});
    if (*axis >= 0) most_rows = std::max(most_rows, node.results[0].shape[*axis].range().max);
  }
  for (Cache& cache : caches) cache.most_rows = most_rows;
  return caches;
}

Shape strides_of(const Cache& cache, Shape shape) {
  if (cache.axis >= 0) shape[cache.axis] = max(shape[cache.axis], Expr::symbol(kCapacity, {0, cache.most_rows}));
  return dense_strides(shape);
}

}  // namespace ingot
