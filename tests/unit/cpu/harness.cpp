#include "harness.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cpu/backend.h"
#include "ir/scalar.h"
#include "reference/evaluate.h"

namespace ingot::cpu {

std::int64_t Dice::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
}

double Dice::real(double low, double high) { return low + (high - low) * std::ldexp(engine_() >> 11, -53); }

Ints Dice::permutation(std::size_t size) {
  Ints order(size);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), engine_);
  return order;
}

Operand dense(DType dtype, const Shape& shape) { return {dtype, shape, dense_strides(shape)}; }

Operand laid_out(DType dtype, const Shape& shape, const Ints& order) {
  Operand operand{dtype, shape, Shape(shape.size())};
  Expr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride = stride * shape[*axis++])
    operand.strides[*axis] = stride;
  return operand;
}

Operand any_layout(DType dtype, const Shape& shape, Dice& dice) {
  if (dice.one_in(3)) return dense(dtype, shape);
  Shape padded = shape;
  for (Expr& extent : padded) extent = extent + (dice.one_in(4) ? 3 : 0);
  Operand operand = laid_out(dtype, padded, dice.permutation(shape.size()));
  operand.shape = shape;
  operand.offset = dice.between(0, 5);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!dice.one_in(8) || shape[axis] == 0) continue;
    operand.offset = operand.offset + (shape[axis] - 1) * operand.strides[axis];
    operand.strides[axis] = -operand.strides[axis];
  }
  return operand;
}

Buffers::Buffers(const Task& task, Dice& dice, const Bindings& symbols) {
  for (const auto* operands : {&task.inputs, &task.outputs}) {
    for (const Operand& operand : *operands) {
      Expr last = operand.offset;
      for (std::size_t i = 0; i < operand.shape.size(); ++i)
        last = last + max((operand.shape[i] - 1) * operand.strides[i], 0);
      const Tensor& tensor = tensors_.emplace_back(operand.dtype, Extents{last.evaluate(symbols) + 1});
      for (std::int64_t i = 0, count = tensor.count(); i < count; ++i) {
        const double value = is_float(operand.dtype) ? dice.real(-1, 1) : static_cast<double>(dice.between(-2, 2));
        store_number(tensor.data(), operand.dtype, i, to_number(value, operand.dtype));
      }
    }
  }
}

Buffers Buffers::copy() const {
  Buffers result = *this;
  for (Tensor& tensor : result.tensors_) {
    const Tensor original = std::exchange(tensor, Tensor(tensor.dtype(), tensor.shape()));
    std::memcpy(tensor.data(), original.data(), tensor.bytes());
  }
  return result;
}

void Buffers::set(int buffer, std::int64_t element, Number value) {
  store_number(tensors_[buffer].data(), tensors_[buffer].dtype(), element, value);
}

std::vector<void*> Buffers::pointers() const {
  std::vector<void*> result;
  for (const Tensor& tensor : tensors_) result.push_back(tensor.data());
  return result;
}

bool run_on_cpu(const Task& task, const Buffers& buffers, const Trial& trial) {
  const auto executor = ingot_backend(INGOT_VERSION)->open(0);
  std::vector<void*> pointers = buffers.pointers();
  std::vector<const void*> constants;
  for (const Operand& input : task.inputs) constants.push_back(input.constant ? pointers[constants.size()] : nullptr);
  const auto kernel = executor->load({task, {trial.kernel}}, constants, {});
  for (int input = 0; input < std::ssize(task.inputs); ++input) {
    if (kernel->packs(input)) pointers[input] = nullptr;
  }
  const BoundKernel bound = kernel->bind(trial.symbols, trial.threads);
  const auto workspace = executor->allocate(bound.workspace_bytes);
  std::memset(workspace.get(), 0xff, bound.workspace_bytes);
  Fault fault;
  bound.launch({pointers, workspace.get(), &fault, nullptr, trial.threads});
  return !fault.happened();
}

testing::AssertionResult matches_reference(const Task& task, const Buffers& buffers, const Trial& trial) {
  const Buffers expected = buffers.copy(), actual = buffers.copy();
  const auto failure = [&] { return testing::AssertionFailure() << trial.kernel << " on\n" << text(task) << "\n"; };
  if (reference::run(task, expected.pointers(), trial.symbols) != run_on_cpu(task, actual, trial)) {
    return failure() << "the fault flags differ";
  }
  for (std::size_t buffer = task.inputs.size(); buffer < task.inputs.size() + task.outputs.size(); ++buffer) {
    const DType dtype = expected.tensor(buffer).dtype();
    for (std::int64_t i = 0, count = expected.tensor(buffer).count(); i < count; ++i) {
      const Number want = load_number(expected.tensor(buffer).data(), dtype, i);
      const Number got = load_number(actual.tensor(buffer).data(), dtype, i);
      if (want.integer == got.integer) continue;
      if (is_float(dtype) && std::isnan(want.real) && std::isnan(got.real)) continue;
      const bool close = is_float(dtype) && std::isfinite(want.real) &&
                         std::abs(want.real - got.real) <= trial.absolute + trial.relative * std::abs(want.real);
      if (!close)
        return failure() << "element " << i << " is " << to_double(got, dtype) << ", not " << to_double(want, dtype);
    }
  }
  return testing::AssertionSuccess();
}

std::vector<std::int64_t> EachInstructionSet::available() {
  std::vector<std::int64_t> targets{HWY_SSE2, HWY_AVX2, HWY_AVX3, HWY_NEON_WITHOUT_AES};
  std::erase_if(targets, [](std::int64_t target) { return (hwy::SupportedTargets() & target) == 0; });
  return targets;
}

std::string EachInstructionSet::name(const testing::TestParamInfo<std::int64_t>& info) {
  return hwy::TargetName(info.param);
}
void EachInstructionSet::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }
void EachInstructionSet::TearDown() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace ingot::cpu
