#include "schedule/grouping.h"

#include <algorithm>
#include <map>
#include <set>

namespace ingot {
namespace {

/// Bounds on what one kernel takes in, which keep its registers, arguments and compile time reasonable.
constexpr std::size_t kMostInEpilogue = 32;
constexpr int kMostSubstituted = 64;
constexpr std::size_t kMostConcatenated = 32;

bool is_costly(const Op& op) {
  const auto* map = std::get_if<op::Map>(&op);
  return map != nullptr && traits(map->fn).is_costly;
}

bool makes_codes(const Op& op) { return is<op::Map>(op) && std::get<op::Map>(op).fn == Fn::saturate; }

class Grouper {
 public:
  Grouper(const Analysis& analysis, const std::vector<Layout>& layouts, const GroupingOptions& options)
      : analysis_(analysis),
        layouts_(layouts),
        options_(options),
        roles_(analysis.size()),
        tail_(analysis.size(), -1),
        frame_(analysis.size(), -1),
        reads_(analysis.size()),
        substituted_(analysis.size()),
        host_ops_before_(analysis.size() + 1) {
    for (int id = 0; id < analysis.size(); ++id) {
      host_ops_before_[id + 1] = host_ops_before_[id] + (runs_on_host(analysis.node(id).op) ? 1 : 0);
    }
  }

  std::vector<Role> assign() && {
    // Backwards, so that a sum of two branches joins the one that finishes last.
    for (int id = analysis_.size(); id-- > 0;) {
      if (is<op::Attention>(analysis_.node(id).op) ? options_.attention_makes_codes
                                                   : analysis_.takes_epilogue(id) && !analysis_.is_elementwise(id))
        take_epilogue(id);
    }
    for (const Port& output : analysis_.graph().outputs) roles_[output.value.node].stored = true;
    for (int id = analysis_.size(); id-- > 0;) decide(id);
    return std::move(roles_);
  }

 private:
  /// How a value is read by the kernels that would compute it in place.
  struct Read {
    int step = -1;   ///< The stored node whose step reads it.
    int frame = -1;  ///< The node that fixes the coordinates; Maps pass on those of their result.
    bool several = false;
    bool repeated = false;  ///< Each element is read many times.
  };

  /// Grows a region of Maps, Reshapes and Transposes from `root`, and keeps the most of it that has a single exit.
  void take_epilogue(int root) {
    std::vector<int> chain{root};
    std::map<int, int> frames{{root, root}};
    std::multiset<int> pending(analysis_.users(root).begin(), analysis_.users(root).end());
    const bool is_attention = is<op::Attention>(analysis_.node(root).op);
    std::size_t kept = 1;
    while (!pending.empty() && chain.size() <= kMostInEpilogue) {
      const int id = *pending.begin();
      if (id == kGraphOutput || tail_[id] >= 0) break;
      const std::optional<int> frame = frame_within(id, frames);
      if (!frame) break;
      frames[id] = *frame;
      chain.push_back(id);
      pending.erase(id);
      const bool stores_codes = makes_codes(analysis_.node(id).op) && is_quantised(options_.stored[id]);
      if (pending.empty() && (is_attention ? stores_codes : is_worth_storing(id))) kept = chain.size();
      pending.insert(analysis_.users(id).begin(), analysis_.users(id).end());
    }
    if (is_attention && kept == 1) return;
    chain.resize(kept);
    const int last = chain.back();
    for (const int id : is_heavy(analysis_.node(root).op) ? std::vector<int>() : quantisation_of(last)) {
      chain.push_back(id);
      frames[id] = frames[last];
    }
    if (chain.back() != last) store_beside(last, chain.back());
    for (const int id : chain) {
      tail_[id] = chain.back();
      frame_[id] = frames[id];
    }
    roles_[chain.back()].stored = true;
    roles_[chain.back()].chain = chain;
  }

  /// Has the step that writes `tail` write `passenger` too.
  void store_beside(int passenger, int tail) {
    roles_[tail].passenger = passenger;
    roles_[passenger].stored = true;
    roles_[passenger].rides = true;
  }

  /// The nodes that make codes of a value before anything else reads it, as they do of a norm that is also a residual.
  std::vector<int> quantisation_of(int id) const {
    const std::vector<int>& users = analysis_.users(id);
    if (users.size() < 2 || analysis_.is_output(id)) return {};
    std::vector<int> nodes{users[0]};
    for (int previous = id; is<op::Map>(analysis_.node(nodes.back()).op);) {
      const Node& node = analysis_.node(nodes.back());
      const auto is_at_hand = [&](ValueId input) { return input.node == previous || analysis_.is_source(input.node); };
      if (tail_[nodes.back()] >= 0 || nodes.back() >= users[1] || !std::ranges::all_of(node.inputs, is_at_hand) ||
          node.results[0].shape != analysis_.node(id).results[0].shape) {
        break;
      }
      if (makes_codes(node.op)) return nodes;
      previous = nodes.back();
      if (analysis_.users(previous).size() != 1 || analysis_.is_output(previous)) break;
      nodes.push_back(analysis_.users(previous)[0]);
    }
    return {};
  }

  /// The frame that a node would have in an epilogue, if it can join: it must need one element of it for each of its
  /// own.
  std::optional<int> frame_within(int id, const std::map<int, int>& frames) const {
    const Node& node = analysis_.node(id);
    if (is<op::Reshape, op::Transpose>(node.op)) return id;
    if (!is<op::Map>(node.op)) return std::nullopt;
    std::optional<int> frame;
    for (const ValueId input : node.inputs) {
      const auto found = frames.find(input.node);
      if (found == frames.end()) continue;
      if (analysis_.graph().type(input).shape != node.results[0].shape) return std::nullopt;
      if (frame.value_or(found->second) != found->second) return std::nullopt;
      frame = found->second;
    }
    return frame;
  }

  /// A view is left to its readers, as it costs them nothing, unless it would otherwise be copied.
  bool is_worth_storing(int id) const {
    if (analysis_.is_dequantisation(id)) {
      return std::ranges::any_of(analysis_.users(id),
                                 [&](int user) { return user == kGraphOutput || is_heavy(analysis_.node(user).op); });
    }
    if (!analysis_.is_alias(id) || layouts_[id].needs_copy) return true;
    return std::ranges::any_of(
        analysis_.users(id), [&](int user) { return user == kGraphOutput || is<op::Concat>(analysis_.node(user).op); });
  }

  void decide(int id) {
    const Node& node = analysis_.node(id);
    Role& role = roles_[id];
    Read read = reads_[id];
    if (tail_[id] >= 0) {
      read = {tail_[id], frame_[id]};
    } else {
      if (read.step < 0 && !role.stored && !is<op::BindDims, op::Input>(node.op)) return;  // Nothing reads it.
      role.stored = role.stored || !can_substitute(id);
      if (role.stored) read = {id, id};
      if (!role.stored && !analysis_.is_alias(id)) ++substituted_[read.step];
    }
    if (role.stored && is<op::Concat>(node.op)) assemble(id);

    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const int producer = node.inputs[input].node;
      if (is_heavy(node.op) || is_opaque(node.op)) need_in_memory(producer, !runs_on_host(node.op));
      Read passed = read;
      if (!is<op::Map>(node.op)) passed.frame = id;
      passed.several = read.several || reads_as_stencil(id, input);
      passed.repeated =
          read.repeated || is<op::Broadcast>(node.op) ||
          (is<op::Map>(node.op) && analysis_.graph().type(node.inputs[input]).shape != node.results[0].shape);
      note(reads_[producer], passed);
    }
  }

  static void note(Read& known, const Read& read) {
    const bool differs = known.step >= 0 && (known.step != read.step || known.frame != read.frame);
    known = {read.step, read.frame, known.several || read.several || differs, known.repeated || read.repeated};
  }

  bool can_substitute(int id) const {
    const Node& node = analysis_.node(id);
    if (!analysis_.is_elementwise(id) || layouts_[id].needs_copy) return false;
    if (analysis_.is_alias(id) || analysis_.is_dequantisation(id) || is<op::Dims>(node.op)) return true;
    // What follows from Moments is worked out once for each row, which costs less than a kernel would.
    if (!node.inputs.empty() && is<op::Moments>(analysis_.graph().producer(node.inputs[0]).op)) return true;
    const Read& read = reads_[id];
    return !read.several && !(read.repeated && is_costly(node.op)) && substituted_[read.step] < kMostSubstituted &&
           node.inputs.size() <= kMostConcatenated;
  }

  bool reads_as_stencil(int id, int input) const {
    const Op& op = analysis_.node(id).op;
    if (!is<op::Custom>(op)) return is<op::Pool>(op);
    const Nest& nest = analysis_.nest(id);
    const auto loads = std::ranges::count_if(nest.code, [&](const Instruction& instruction) {
      return instruction.opcode == Opcode::load && instruction.slot == input;
    });
    return loads > 1 || (loads == 1 && !analysis_.is_elementwise(id));
  }

  void need_in_memory(int id, bool through_strides) {
    while (through_strides && analysis_.is_alias(id) && !layouts_[id].needs_copy && !roles_[id].stored) {
      id = analysis_.node(id).inputs[0].node;
    }
    roles_[id].stored = true;
  }

  /// Concatenation is free if the kernels that write its inputs write them in place.
  void assemble(int concat) {
    const std::vector<ValueId>& inputs = analysis_.node(concat).inputs;
    const auto can_move_in = [&](ValueId input) {
      const int id = input.node;
      const bool is_written = tail_[id] == id || (analysis_.is_elementwise(id) && analysis_.users(id).size() > 1 &&
                                                  !analysis_.is_alias(id) && tail_[id] < 0);
      // A host op in between may bind a symbol on which the size of the buffer depends.
      return is_written && roles_[id].container < 0 && !analysis_.is_output(id) &&
             host_ops_before_[id] == host_ops_before_[concat];
    };
    const auto movable = std::ranges::count_if(inputs, can_move_in);
    if (2 * movable < std::ssize(inputs) && inputs.size() <= kMostConcatenated && !options_.assembled.contains(concat))
      return;
    roles_[concat].assembled = true;
    for (const ValueId input : inputs) {
      if (!can_move_in(input)) continue;
      roles_[input.node].stored = true;
      roles_[input.node].container = concat;
    }
  }

  const Analysis& analysis_;
  const std::vector<Layout>& layouts_;
  const GroupingOptions& options_;
  std::vector<Role> roles_;
  std::vector<int> tail_, frame_;  ///< For the nodes of epilogues, and the nodes that they follow.
  std::vector<Read> reads_;
  std::vector<int> substituted_;  ///< How many nodes each step has taken in.
  std::vector<int> host_ops_before_;
};

}  // namespace

std::vector<Role> assign_roles(const Analysis& analysis, const std::vector<Layout>& layouts,
                               const GroupingOptions& options) {
  return Grouper(analysis, layouts, options).assign();
}

}  // namespace ingot
