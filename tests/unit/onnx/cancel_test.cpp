#include "base/fail.h"
#include "onnx/import.h"
#include "support/expectations.h"

namespace ingot::test {
namespace {

TEST(Import, StopsAtTheNodeWhereItIsCancelled) {
  int nodes = 0;
  const ImportOptions options{.on_node = [&] {
    if (++nodes == 5) fail(ErrorCode::cancelled, "stopped");
  }};
  EXPECT_THAT([&] { import_onnx(INGOT_FIXTURES "/version1/model.onnx", options); },
              fails(ErrorCode::cancelled, "stopped"));
  EXPECT_EQ(nodes, 5);
}

}  // namespace
}  // namespace ingot::test
