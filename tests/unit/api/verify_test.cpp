#include "verify/verify.h"

#include "compile/compile.h"
#include "ir/builder.h"
#include "support/expectations.h"
#include "support/fake_device.h"
#include "support/sample_graphs.h"
#include "tune/tuner.h"

namespace ingot::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// Three products, of which the second reaches `gain` squared.
class VerifyTest : public testing::Test {
 protected:
  Verification verify_with(double gain, const std::vector<std::string>& fp32_nodes,
                           const std::string& middle_kernel = "plain") {
    Graph graph;
    Builder b(graph);
    Value x = b.input("x", {DType::f32, {1, 4}});
    for (const auto& [name, weight] : {std::pair{"first", gain}, {"second", gain}, {"third", 1e-3}}) {
      b.set_origins({name});
      const Tensor weights(DType::f32, {x.dim(1).offset(), x.dim(1).offset() + 1});
      std::ranges::fill(weights.values<float>(), weight);
      x = b.map(Fn::abs, {b.matmul(x, b.constant(weights))});
    }
    b.output("y", x);

    const BuildOptions options{.device = Device::cpu(), .precision = Precision::fp16, .fp32_nodes = fp32_nodes};
    const Model model{.graph = make_portable(graph, options.precision, fp32_nodes),
                      .options = {.device = Device::cpu(), .precision = options.precision, .fp32_nodes = fp32_nodes}};
    Plan plan = make_plan(model.graph, {}, options, device_, device_.target());
    for (const Step& step : plan.steps) {
      plan.routines[step.routine].tactic.kernel =
          step.origins == std::vector<std::string>{"second"} ? middle_kernel : "plain";
    }
    const Tensor ones(DType::f32, {1, 4});
    std::ranges::fill(ones.values<float>(), 1);
    return verify_program(*Program::load(plan, device_, {"x"}, {"y"}), Device::cuda(), model, graph, {&ones, 1});
  }

  FakeDevice device_;
};

TEST_F(VerifyTest, PassesARightEngine) { EXPECT_TRUE(verify_with(2, {}).passed); }

TEST_F(VerifyTest, NamesTheNodeThatOverflowsAndWhatMendsIt) {
  const Verification found = verify_with(300, {});
  EXPECT_FALSE(found.passed);
  EXPECT_THAT(found.report, AllOf(HasSubstr("go wrong is 'second'"), HasSubstr("beyond FP16's largest")));
  EXPECT_TRUE(verify_with(300, found.fp32_nodes).passed);
}

TEST_F(VerifyTest, NamesAWrongKernel) {
  EXPECT_THAT(verify_with(2, {}, "wrong").report,
              AllOf(HasSubstr("go wrong is 'second'"), HasSubstr("kernel [wrong] is wrong")));
}

}  // namespace
}  // namespace ingot::test
