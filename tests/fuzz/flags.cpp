// ingotexec's command line, one argument to a line, with its lists of shapes and files.
#include "exec/options.h"
#include "fuzz/target.h"

void ingot::test::read(std::span<const std::byte> bytes) {
  const std::vector<TensorInfo> inputs{{"x", DType::f32, {-1, 3}}, {"in:0", DType::i64, {-1}}, {"a,b", DType::f32, {}}};
  const std::vector<std::string> lines = ingot_tools::split(as_text(bytes), '\n');
  ingot_tools::exec::Options options;
  command_line(options).parse(std::vector<std::string_view>(lines.begin(), lines.end()));
  settle(options);
  resolve_shapes(options.shapes, inputs);
  for (const auto& [index, range] : options.profiles) resolve_shapes(range.opt, inputs);
  resolve(options.first_pair().inputs, inputs);
  unambiguous_values(options.first_pair().outputs);
}
