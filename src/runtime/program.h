#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "plan/lanes.h"
#include "plan/memory.h"
#include "runtime/read_backs.h"
#include "runtime/signature.h"
#include "sym/formulas.h"

namespace ingot {

bool is_aligned(const void* address);

/// A host step, unless this is the plan's first segment, and the kernel steps up to the next one. The host step may
/// bind symbols, so each segment does for itself whatever depends on shapes.
struct Segment {
  int host_step = -1;
  int begin = 0, end = 0;  ///< Its kernel steps.
  Signature results;       ///< Of its host step.

  // What can be decided here and no earlier.
  std::vector<int> checks;            ///< In Plan::checks.
  std::vector<int> scratch, outputs;  ///< In Plan::buffers.

  std::vector<int> symbols;   ///< All that its kernels, checks and sizes depend on.
  std::vector<int> operands;  ///< The buffers that its kernels use.

  /// All that a new shape needs worked out.
  Formulas formulas;
  std::vector<Formula> conditions;  ///< Of each check.
  std::vector<std::vector<Formula>> scratch_shapes, output_shapes;
  std::vector<Formula> bypass_conditions;          ///< In the order of their steps.
  std::vector<std::vector<Formula>> step_symbols;  ///< The deciding_sizes() of each kernel step.
  std::vector<Formula> step_sizes;                 ///< The problem_size() of each that has variants.
};

/// A plan loaded on a device: kernels, constants, and what can be worked out without shapes. Immutable, and shared by
/// contexts. The plan and the executor must outlive it.
struct Program {
  struct LoadedStep {
    std::vector<std::shared_ptr<const Kernel>> kernels;  ///< Its routine's own, then one for each variant.
    int fault = 0;                                       ///< Its Fault, in the outermost program's `fault_steps`.
    std::vector<std::unique_ptr<const Program>> bodies;
    std::string name;
    int first_sharer = 0;  ///< The first step that has the same kernels.
  };

  /// Told of each constant that will not be read again, as soon as the last kernel has packed it.
  using OnPacked = std::function<void(std::span<const std::byte>)>;
  static std::unique_ptr<const Program> load(const Plan& plan, Executor& executor, std::vector<std::string> input_names,
                                             std::vector<std::string> output_names, const OnPacked& on_packed = {},
                                             const Allocator& allocator = {});

  const Plan& plan;
  Executor& executor;
  Allocator allocator;                                 ///< Of its weights, and by default of its contexts' memory.
  std::vector<std::string> input_names, output_names;  ///< For errors. A body names only its inputs.
  Signature inputs;
  std::vector<const Cache*> cache_of_input, cache_of_output;  ///< Null for a port that is none.
  std::vector<Segment> segments;
  std::vector<StepOrder> order;
  std::vector<Lifetime> lifetimes;
  ReadBacks read_backs;

  std::vector<Tensor> host_constants;  ///< The plan's, aligned, and then those that its setup made.
  std::shared_ptr<void> constant_memory;
  std::vector<void*> device_constants;  ///< Null for one that is only packed, or only read on the host.
  std::vector<LoadedStep> steps;
  /// The steps that take indices from data, nested ones too. Each has its own Fault, so that errors name its node.
  /// The first entry is null, and stands for all other steps.
  std::vector<const Step*> fault_steps;
};

}  // namespace ingot
