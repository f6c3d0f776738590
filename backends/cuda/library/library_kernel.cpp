#include "cuda/library/library_kernel.h"

#include <algorithm>

#include "base/logging.h"
#include "cuda/device/recording.h"
#include "cuda/families/nest/nest.h"
#include "cuda/family/speeds.h"
#include "ingot/error.h"

namespace ingot::cuda {
namespace {

constexpr const char* kChoice = "choice";
constexpr int kChoices = 2;
constexpr std::size_t kWorkspaceAlignment = 256;

/// The epilogue alone, reading the anchor's result as one more input.
Task epilogue_of(Task task, const Operand& result) {
  for (Instruction& instruction : task.nest.code) {
    if (instruction.opcode != Opcode::anchor) continue;
    instruction.opcode = Opcode::load;
    instruction.slot = static_cast<int>(task.inputs.size());
    instruction.at = task.nest.axes;
  }
  task.inputs.push_back(result);
  task.anchor.reset();
  task.anchor_inputs = 0;
  return task;
}

double estimate(const Task& task, const Cost& cost, const Target& target) {
  const Speeds speeds = speeds_of(target);
  const double gain_over_mma = target.architecture >= 90 && target.architecture < 110 ? 1.5 : 1.05;
  const double flops = gain_over_mma * speeds.flops(task) * target.processors;
  return Speeds::kLaunchMicroseconds + 1 + std::max(cost.flops / flops, cost.bytes / speeds.memory_bytes);
}

class LibraryKernel final : public Kernel {
 public:
  LibraryKernel(const Loading& loading, const LibraryCall& call, LibraryBinder bind)
      : packed_(loading, call.packings),
        result_(call.result),
        bind_(std::move(bind)),
        definitions_(loading.definitions),
        choice_(loading.tactic.settings.at(kChoice)),
        count_(product(extents_of(loading.task.nest.axes))) {
    if (!result_) return;
    std::vector<const void*> constants(loading.constants.begin(), loading.constants.end());
    constants.push_back(nullptr);
    epilogue_ = kNest.load({loading.gpu, loading.module, epilogue_of(loading.task, *result_), loading.definitions,
                            loading.tactic, constants, loading.allocator, loading.packed_memory});
  }

  bool packs(int input) const override { return packed_.contains(input); }

  BoundKernel bind(const Bindings& symbols, int threads) const override {
    const Bindings all = extended(symbols, definitions_);
    const auto count = static_cast<std::size_t>(count_.evaluate(all));
    if (count == 0) return {0, [](const Launch&) {}};
    const BoundKernel anchor = bind_(all, choice_);
    const BoundKernel epilogue = epilogue_ ? epilogue_->bind(symbols, threads) : BoundKernel();
    const std::size_t result_bytes = result_ ? count * size_of(result_->dtype) : 0;
    return {result_bytes + kWorkspaceAlignment + anchor.workspace_bytes, [=, this](const Launch& launch) {
              std::vector<void*> buffers(launch.buffers.begin(), launch.buffers.end());
              packed_.fill_in(buffers);
              if (result_) buffers.back() = launch.workspace;
              void* workspace = static_cast<std::byte*>(launch.workspace) + result_bytes;
              std::size_t room = kWorkspaceAlignment;
              std::align(kWorkspaceAlignment, 0, workspace, room);
              queue_outside_graphs([=](Handle stream) { anchor.launch({buffers, workspace, nullptr, stream}); },
                                   launch.stream);
              if (!result_) return;
              buffers.push_back(launch.buffers.back());
              epilogue.launch({buffers, nullptr, launch.fault, launch.stream});
            }};
  }

 private:
  PackedInputs packed_;
  std::optional<Operand> result_;
  LibraryBinder bind_;
  Definitions definitions_;
  std::size_t choice_;
  Expr count_;
  std::unique_ptr<Kernel> epilogue_;
};

}  // namespace

std::vector<Candidate> library_candidates(std::string_view family, const Task& task, const LibraryCall& call,
                                          const Bindings& typical, const Target& target) {
  Candidate candidate;
  if (call.result) {
    candidate = std::ranges::min(kNest.candidates(epilogue_of(task, *call.result), typical, target), {},
                                 &Candidate::microseconds);
  }
  candidate.tactic.kernel = family;
  candidate.microseconds += estimate(task, cost_of(task, typical), target);
  std::vector<Candidate> all;
  for (int choice = 0; choice < kChoices; ++choice) {
    candidate.tactic.settings[kChoice] = choice;
    all.push_back(candidate);
    candidate.microseconds *= 1.1;
  }
  return all;
}

std::string epilogue_source(const Task& task, const LibraryCall& call, const Tactic& tactic, const Target& target) {
  return call.result ? kNest.source(epilogue_of(task, *call.result), tactic, target) : "";
}

std::unique_ptr<Kernel> load_library_kernel(const Loading& loading, const LibraryCall& call, LibraryBinder bind) {
  return std::make_unique<LibraryKernel>(loading, call, std::move(bind));
}

bool is_present(const std::function<void()>& open) {
  try {
    open();
    return true;
  } catch (const Error& error) {
    log(Severity::verbose, "{}", error.what());
    return false;
  }
}

}  // namespace ingot::cuda
