// All of 2:4 sparsity that can be checked without a GPU.
#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "cuda/families/sparse/sparse_weights.h"
#include "ingot/error.h"
#include "ir/sparsity.h"
#include "plan/sparse_layers.h"
#include "support/cuda_targets.h"
#include "support/fake_device.h"
#include "support/kernel_cases.h"
#include "tune/workbench.h"

namespace ingot::test {
namespace {

Task first_product(std::string_view name) {
  const Plan plan = kernel_case(name).plan(cuda::backend(), h100());
  return std::ranges::find_if(plan.routines, has_sparse_weights, &Routine::task)->task;
}

bool offers_sparse_kernel(const Task& task, const Target& target) {
  const std::vector<Tactic> tactics = cuda::backend().tactics(task, typical_sizes(), 5, target);
  return std::ranges::any_of(tactics, is_sparse);
}

TEST(Sparsity, KeepsTheLargerHalfOfEachFour) {
  for (const DType dtype : {DType::f32, DType::f16, DType::i8, DType::f8e4m3}) {
    std::vector<float> values{1, -4, 2, -3, 5, 5, -5, 5};
    const Tensor weights = Tensor::borrow(values.data(), DType::f32, {1, 8}).to(dtype);
    EXPECT_FALSE(is_two_of_four(sparse_along(weights, 1), weights.data()));
    make_two_of_four(sparse_along(weights, 1), weights.data());
    EXPECT_TRUE(is_two_of_four(sparse_along(weights, 1), weights.data()));
    const Tensor floats = weights.to(DType::f32);
    EXPECT_THAT(floats.values<float>(), testing::ElementsAre(0, -4, 0, -3, 5, 5, 0, 0));
  }
}

TEST(Sparsity, IsOfferedFromAmpereOnForMarkedWeightsAlone) {
  for (const KernelCase& one : kernel_cases()) {
    if (!one.is_sparse) continue;
    Task task = first_product(one.name);
    EXPECT_TRUE(offers_sparse_kernel(task, h100())) << one.name;
    EXPECT_EQ(offers_sparse_kernel(task, cuda::known_gpus().at("rtx3060")), one.codes != DType::f8e4m3) << one.name;
    if (task.is_pair()) continue;
    EXPECT_FALSE(offers_sparse_kernel(task, cuda::known_gpus().at("t4"))) << one.name;
    task.inputs[1].sparse_axis.reset();
    EXPECT_FALSE(offers_sparse_kernel(task, h100())) << one.name;
  }
}

TEST(Sparsity, TrialsGetSparseWeightsAndPackingRefusesOthers) {
  const Task task = first_product("sparse_dense_ragged");
  const Problem problem{task, typical_sizes()};
  FakeDevice device;
  const Workbench workbench(device, {&problem, 1});
  const std::vector<const void*> inputs = workbench.inputs(problem).host;
  const cuda::Product product = cuda::product_of(task);
  EXPECT_NO_THROW(cuda::pack_sparse(product, inputs));

  auto* weights = static_cast<std::uint16_t*>(const_cast<void*>(inputs[1]));
  for (int channel = 117; channel < 120; ++channel) weights[task.inputs[1].address({channel, 330}).offset()] = 1;
  EXPECT_THROW(cuda::pack_sparse(product, inputs), Error);
}

}  // namespace
}  // namespace ingot::test
