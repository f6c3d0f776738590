#include "runtime/overwrite.h"

#include <algorithm>
#include <map>

namespace ingot {
namespace {

bool same_work(const Routine& a, const Routine& b) {
  const auto same_variant = [](const Variant& x, const Variant& y) { return x.tactic == y.tactic; };
  return a.tactic == b.tactic && std::ranges::equal(a.variants, b.variants, same_variant) &&
         text(a.task) == text(b.task);
}

class Matcher {
 public:
  /// Pairs the memory of two programs, and returns whether they have the same steps.
  bool match(const Program& from, const Program& to) {
    if (from.steps.size() != to.steps.size()) return false;
    for (std::size_t i = 0; i < from.steps.size(); ++i) {
      if (!match_step(from, to, i)) return false;
    }
    return true;
  }

  std::vector<DeviceCopy> copies() const {
    std::vector<DeviceCopy> all;
    for (const auto& [to, copy] : copies_) {
      if (copy.from != to) all.push_back(copy);
    }
    return all;
  }

 private:
  bool match_step(const Program& from, const Program& to, std::size_t index) {
    const Step &fresh = from.plan.steps[index], &old = to.plan.steps[index];
    if (fresh.inputs.size() != old.inputs.size() || fresh.host_op.has_value() != old.host_op.has_value()) return false;
    if (!old.host_op && !same_work(from.plan.routines[fresh.routine], to.plan.routines[old.routine])) return false;
    for (std::size_t slot = 0; slot < old.inputs.size(); ++slot) {
      const Buffer &source = from.plan.buffers[fresh.inputs[slot]], &target = to.plan.buffers[old.inputs[slot]];
      if (source.kind != target.kind || source.type != target.type) return false;
      if (target.kind != Buffer::Kind::constant) continue;
      const auto packs = [slot](const auto& kernel) { return kernel->packs(static_cast<int>(slot)); };
      if (!old.host_op && std::ranges::all_of(to.steps[index].kernels, packs)) continue;
      const std::size_t bytes = to.host_constants[target.index].bytes();
      if (!pair({to.device_constants[target.index], from.device_constants[source.index], bytes})) return false;
    }
    return std::ranges::equal(from.steps[index].kernels, to.steps[index].kernels, [&](const auto& a, const auto& b) {
      return std::ranges::equal(a->packed_memory, b->packed_memory, [&](auto source, auto target) {
        return source.size() == target.size() && pair({target.data(), source.data(), target.size()});
      });
    });
  }

  /// False if the memory already has another source: equal weights are stored once, and may be equal no longer.
  bool pair(const DeviceCopy& copy) {
    return copy.to != nullptr && copy.from != nullptr && copies_.emplace(copy.to, copy).first->second.from == copy.from;
  }

  std::map<const void*, DeviceCopy> copies_;
};

}  // namespace

std::optional<std::vector<DeviceCopy>> copies_of_weights(const Program& from, const Program& to) {
  Matcher matcher;
  return matcher.match(from, to) ? std::optional(matcher.copies()) : std::nullopt;
}

}  // namespace ingot
