#include "cuda/family/host_sizes.h"

#include <gtest/gtest.h>

namespace ingot::test {
namespace {

TEST(HostSizes, DeepFormulasBecomeSymbolsWithTheSameValues) {
  const Expr height = Expr::symbol(4, {1, 4096}), shallow = (height + 1) / 2;
  Expr deep = height;
  for (int layer = 0; layer < 5; ++layer) deep = (deep + max(deep % 3, 1)) / 2;
  const Task original{.inputs = {{.shape = {shallow, 8 * deep}, .strides = {8 * deep, 1}}}};

  const cuda::HostSizes sizes(original);
  const Operand& operand = sizes.task().inputs[0];
  EXPECT_EQ(operand.shape[0], shallow);
  EXPECT_EQ(operand.shape[1].text(), "8*s5");
  EXPECT_EQ(operand.strides[0], operand.shape[1]);
  for (const int value : {1, 77, 4096}) {
    EXPECT_EQ(operand.shape[1].evaluate(sizes.extend({{4, value}})), 8 * deep.evaluate({{4, value}}));
  }
}

}  // namespace
}  // namespace ingot::test
