#include "cuda/family/own_kernel.h"

#include <bit>

namespace ingot::cuda {

OwnKernel::OwnKernel(const Loading& loading, const Task& printed, std::span<const Packing> packings)
    : module_(loading.module), packed_(loading, packings) {
  for (const auto& [symbol, value] : loading.definitions) formulas_.define(symbol, value);
  for (const Expr& symbol : symbols_of(printed)) symbols_.push_back(formula(symbol));
}

const Sizes& OwnKernel::sizes_at(const Bindings& symbols) const {
  static thread_local Sizes sizes;
  formulas_.evaluate(symbols, sizes);
  return sizes;
}

BoundKernel OwnKernel::bind(const Bindings& symbols, int /*threads*/) const {
  return {workspace_bytes(sizes_at(symbols)), [this, &symbols](const Launch& launch) {
            static thread_local std::vector<void*> words;
            const Sizes& sizes = sizes_at(symbols);
            words.assign(launch.buffers.begin(), launch.buffers.end());
            packed_.fill_in(words);
            words.insert(words.end(), {launch.workspace, launch.fault});
            for (const Formula symbol : symbols_) words.push_back(std::bit_cast<void*>(sizes[symbol]));
            run({launch, sizes, std::as_bytes(std::span(words))});
          }};
}

}  // namespace ingot::cuda
