// What the kernels that Ingot generates share on the host.
#pragma once

#include "cuda/device/gpu.h"
#include "cuda/family/packing.h"
#include "sym/formulas.h"

namespace ingot::cuda {

using Sizes = Formulas::Values;

/// One run of a step, for which a kernel queues its launches.
struct Queue {
  const Launch& launch;
  const Sizes& sizes;
  Parameter arguments;  ///< The `struct Arguments` of emit/body.h.

  /// For a function that takes the Arguments, and then `more`.
  template <class... More>
  void add(const Function& function, const Grid& grid, More... more) const {
    function.launch(grid, std::array<Parameter, 1 + sizeof...(More)>{arguments, std::as_bytes(std::span(&more, 1))...},
                    launch.stream);
  }
};

/// Everything in its launches that depends on shapes is a Formula, made while loading. A new shape then costs one
/// evaluation of those, with nothing simplified, copied or allocated.
class OwnKernel : public Kernel {
 public:
  bool packs(int input) const override { return packed_.contains(input); }
  BoundKernel bind(const Bindings& symbols, int threads) const final;

 protected:
  /// `printed` is the task whose Arguments the source has.
  OwnKernel(const Loading& loading, const Task& printed, std::span<const Packing> packings = {});
  explicit OwnKernel(const Loading& loading) : OwnKernel(loading, loading.task) {}

  Function function(const std::string& name) const { return module_->function(name.c_str()); }
  Formulas& formulas() { return formulas_; }
  Formula formula(const Expr& size) { return formulas_.add(size); }

  virtual std::size_t workspace_bytes(const Sizes& /*sizes*/) const { return 0; }
  virtual void run(const Queue& queue) const = 0;

 private:
  const Sizes& sizes_at(const Bindings& symbols) const;

  std::shared_ptr<const Module> module_;
  PackedInputs packed_;
  Formulas formulas_;
  std::vector<Formula> symbols_;
};

}  // namespace ingot::cuda
