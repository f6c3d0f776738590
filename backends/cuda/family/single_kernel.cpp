#include "cuda/family/single_kernel.h"

#include "base/fail.h"
#include "cuda/emit/body.h"

namespace ingot::cuda {
namespace {

class Loaded final : public Kernel {
 public:
  Loaded(const Loading& loading, Task task, SingleKernel kernel)
      : module_(loading.module),
        function_(module_->function("run")),
        task_(std::move(task)),
        kernel_(std::move(kernel)),
        packed_(loading, kernel_.packings) {}

  bool packs(int input) const override { return packed_.contains(input); }

  BoundKernel bind(const Bindings& symbols, int /*threads*/) const override {
    const std::int64_t blocks = kernel_.blocks.evaluate(symbols);
    if (blocks > INT32_MAX) fail(ErrorCode::unsupported, "A tensor is too large for one kernel. Use smaller shapes.");
    const Grid grid{{static_cast<unsigned>(blocks), 1, 1}, kernel_.threads, kernel_.shared_bytes};
    return {0, [this, grid, arguments = Arguments(task_, symbols),
                buffers = std::vector<void*>()](const Launch& launch) mutable {
              void* const parameter = arguments.with(packed_.fill_in(launch, buffers));
              function_.launch(grid, {&parameter, 1}, launch.stream);
            }};
  }

 private:
  std::shared_ptr<const Module> module_;
  Function function_;
  Task task_;
  SingleKernel kernel_;
  PackedInputs packed_;
};

}  // namespace

std::unique_ptr<Kernel> load_single_kernel(const Loading& loading, const Task& task, const SingleKernel& kernel) {
  return std::make_unique<Loaded>(loading, task, kernel);
}

}  // namespace ingot::cuda
