#include "cpu/kernels.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "cpu/algorithms/algorithms.h"
#include "cpu/heavy/methods.h"
#include "cpu/heavy/view.h"
#include "cpu/nest/interpreter.h"
#include "lower/lower.h"

namespace ingot::cpu {
namespace {

struct Method {
  std::string_view name;
  bool (*suits)(const Task&);
  Binder (*load)(const Task&, Constants);
  bool packs_weights = false;
  bool multiplies_floats = true;
  bool runs_algorithms = false;

  bool runs(const Task& task) const {
    if (task.algorithm || runs_algorithms) return task.algorithm && runs_algorithms;
    if (!suits) return !task.anchor || !is<op::Attention>(*task.anchor);
    return (!multiplies_floats || (task.anchor && compute_type(task.operand_type) == DType::f32)) && suits(task);
  }
};

Binder load_nest(const Task& task, Constants /*constants*/) {
  return [nest = task.anchor ? without_anchor(task) : task](const Bindings& symbols, int threads) {
    return bind_nest(nest, symbols, threads);
  };
}

/// In order of preference.
constexpr Method kMethods[] = {
    {"attention", suits_attention, load_attention},
    {"packed", suits_packed_product, load_packed_product, true},
    {"winograd", suits_winograd, load_winograd, true},
    {"image", suits_image, load_in_place, true},
    {"direct", suits_direct, load_direct, true},
#if INGOT_ONEDNN
    {"onednn", suits_onednn, load_onednn},
#endif
    {"integer", suits_integer, load_in_place, true, false},
    {"pool", suits_code_pool, load_code_pool, false, false},
    {"softmax", suits_softmax, load_softmax, false, false},
    {"algorithm", nullptr, load_algorithm, false, false, true},
    {"nest", nullptr, load_nest},
};

/// A plan keeps single numbers as inputs, so that tasks which differ only in them are equal. Kernels need their values
/// to recognise a ReLU and its like.
Task with_numbers_in_place(Task task, Constants constants) {
  for (Instruction& load : task.nest.code) {
    if (load.opcode != Opcode::load || load.guard != 1 || load.dtype != DType::f32) continue;
    const Operand& input = task.inputs[load.slot];
    if (!is_fixed(input) || product(input.shape) != 1) continue;
    const Number number = load_number(constants[load.slot], input.dtype, input.offset.offset());
    load = {.bits = std::bit_cast<std::int64_t>(convert(number, input.dtype, DType::f32))};
  }
  return task;
}

class LoadedKernel final : public Kernel {
 public:
  LoadedKernel(const Method& method, Task task, Constants constants)
      : task_(std::move(task)), packs_weights_(method.packs_weights), bind_(method.load(task_, constants)) {}

  bool packs(int input) const override { return packs_weights_ && input == 1; }

  BoundKernel bind(const Bindings& symbols, int threads) const override {
    return is_empty(task_, symbols) ? BoundKernel{0, [](const Launch&) {}} : bind_(symbols, threads);
  }

 private:
  Task task_;
  bool packs_weights_;
  Binder bind_;
};

/// Winograd's transforms are repaid only by enough pixels and filters.
bool winograd_pays(const Task& task, const Bindings& typical) {
  const Extents result = evaluate(extents_of(task.nest.axes), typical);
  return result[1] >= 8 && result[2] >= 3 && result[3] >= 3 && result[0] * result[2] * result[3] >= 36;
}

}  // namespace

std::vector<Tactic> all_tactics(const Task& task, const Bindings& typical) {
  std::vector<Tactic> tactics;
  for (const Method& method : kMethods) {
    if (method.runs(task)) tactics.push_back({std::string(method.name)});
  }
  if (tactics[0].kernel == "winograd" && !winograd_pays(task, typical)) std::swap(tactics[0], tactics[1]);
  return tactics;
}

std::unique_ptr<Kernel> load_kernel(const Routine& routine, std::span<const void* const> constants) {
  const Method* method = std::ranges::find(kMethods, routine.tactic.kernel, &Method::name);
  if (method == std::end(kMethods) || !method->runs(routine.task)) {
    fail(ErrorCode::invalid_engine, "the CPU kernel '{}' cannot run this step; build the engine again",
         routine.tactic.kernel);
  }
  return std::make_unique<LoadedKernel>(*method, with_numbers_in_place(routine.task, constants), constants);
}

}  // namespace ingot::cpu
