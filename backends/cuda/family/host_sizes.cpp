#include "cuda/family/host_sizes.h"

#include <algorithm>
#include <unordered_map>

namespace ingot::cuda {
namespace {

/// Shallower formulas stay, because a kernel's choices may rest on what they show, such as that a size is even.
constexpr int kDeepestKept = 2;

bool nests_deeper(const Expr& expr, int levels) {
  return std::ranges::any_of(expr.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const auto& atom) {
      if (atom->kind == Atom::Kind::symbol) return false;
      return levels == 0 || nests_deeper(atom->a, levels - 1) || nests_deeper(atom->b, levels - 1);
    });
  });
}

bool is_size(const Expr& expr) {
  bool has_variable = false;
  expr.for_each_leaf([&](const Atom& leaf) { has_variable |= leaf.kind == Atom::Kind::variable; });
  return !has_variable;
}

class AdaptedKernel final : public Kernel {
 public:
  AdaptedKernel(std::unique_ptr<HostSizes> sizes, std::unique_ptr<Kernel> kernel)
      : sizes_(std::move(sizes)), kernel_(std::move(kernel)) {}

  bool packs(int input) const override { return kernel_->packs(input); }
  std::span<const std::byte> weights() const override { return kernel_->weights(); }
  BoundKernel bind(const Bindings& symbols, int threads) const override {
    return kernel_->bind(sizes_->extend(symbols), threads);
  }

 private:
  std::unique_ptr<HostSizes> sizes_;  // The kernel may refer to its task.
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

HostSizes::HostSizes(const Task& original) : original_(original) {
  const std::vector<Expr> symbols = symbols_of(original);
  if (symbols.empty()) return;
  std::unordered_map<Expr, Expr, ExprHash> replaced;
  const auto replacement = [&](const Expr& atom) -> std::optional<Expr> {
    if (!nests_deeper(atom, kDeepestKept) || !is_size(atom)) return std::nullopt;
    const int id = symbols.back().atom()->id + 1 + static_cast<int>(formulas_.size());
    const auto [entry, is_new] = replaced.try_emplace(atom, Expr::symbol(id, atom.range()));
    if (is_new) formulas_[id] = atom;
    return entry->second;
  };
  Task changed = map_exprs(original, [&](const Expr& expr) { return expr.replace_atoms(replacement); });
  if (!formulas_.empty()) changed_ = std::move(changed);
}

Bindings HostSizes::extend(const Bindings& symbols) const {
  Bindings all = symbols;
  for (const auto& [id, formula] : formulas_) all[id] = formula.evaluate(symbols);
  return all;
}

std::unique_ptr<Kernel> HostSizes::adapt(const Task& original,
                                         const std::function<std::unique_ptr<Kernel>(const Task&)>& load) {
  auto sizes = std::make_unique<HostSizes>(original);
  std::unique_ptr<Kernel> kernel = load(sizes->task());
  return sizes->changed_ ? std::make_unique<AdaptedKernel>(std::move(sizes), std::move(kernel)) : std::move(kernel);
}

}  // namespace ingot::cuda
