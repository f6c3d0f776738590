#include "plugin/adapter.h"

#include <algorithm>
#include <deque>
#include <ranges>

namespace ingot::nv {
namespace {

struct Dimension final : IDimensionExpr {
  Dimension(std::int64_t ingots, std::optional<std::int64_t> known) : code(ingots), value(known) {}
  bool isConstant() const noexcept override { return value.has_value(); }
  Dims::Extent getConstantValue() const noexcept override { return static_cast<Dims::Extent>(value.value_or(-1)); }

  std::int64_t code;
  std::optional<std::int64_t> value;
};

class ExprBuilder final : public IExprBuilder {
 public:
  explicit ExprBuilder(ingot_node& node) : node_(node) {}

  const IDimensionExpr* wrap(std::int64_t code) {
    return &dimensions_.emplace_back(code, code >= 0 ? std::optional(code) : std::nullopt);
  }
  static std::int64_t code_of(const IDimensionExpr& dimension) { return static_cast<const Dimension&>(dimension).code; }

  const IDimensionExpr* constant(std::int64_t value) noexcept override {
    return &dimensions_.emplace_back(value >= 0 ? value : ingot_dimension(&node_, INGOT_SUBTRACT, 0, -value), value);
  }

  const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& first,
                                  const IDimensionExpr& second) noexcept override {
    // By DimensionOperation.
    constexpr ingot_arithmetic kArithmetic[] = {INGOT_ADD,   INGOT_MULTIPLY, INGOT_MAX,    INGOT_MIN,   INGOT_SUBTRACT,
                                                INGOT_EQUAL, INGOT_LESS,     INGOT_DIVIDE, INGOT_DIVIDE};
    std::int64_t a = code_of(first);
    const std::int64_t b = code_of(second);
    if (op == DimensionOperation::kCEIL_DIV) {
      a = ingot_dimension(&node_, INGOT_SUBTRACT, ingot_dimension(&node_, INGOT_ADD, a, b), 1);
    }
    return wrap(ingot_dimension(&node_, kArithmetic[static_cast<int>(op)], a, b));
  }

  const IDimensionExpr* declareSizeTensor(int /*output*/, const IDimensionExpr& /*opt*/,
                                          const IDimensionExpr& upper) noexcept override {
    depends_on_data = true;
    return &upper;
  }

  bool depends_on_data = false;

 private:
  ingot_node& node_;
  std::deque<Dimension> dimensions_;
};

}  // namespace

void check_status(int status, const char* function) {
  if (status != 0) fail("{} returned {}", function, status);
}

std::vector<PluginTensorDesc> descriptors(const ingot_operands& operands, bool without_batch) {
  std::vector<PluginTensorDesc> all;
  for (const auto tensors :
       {std::span(operands.inputs, operands.input_count), std::span(operands.outputs, operands.output_count)}) {
    for (const ingot_tensor& tensor : tensors) {
      Extents shape(tensor.shape + (without_batch && tensor.rank > 0 ? 1 : 0), tensor.shape + tensor.rank);
      for (std::int64_t& extent : shape) extent = std::max<std::int64_t>(extent, -1);
      all.push_back({dims_of(shape), data_type_of(static_cast<DType>(tensor.dtype)), TensorFormat::kLINEAR, 1});
    }
  }
  return all;
}

ingot_operands operands_of(const ingot_node& node) {
  return {node.input_count, node.output_count, node.inputs, node.outputs};
}

Bounds bounds_of(ingot_node& node) {
  Bounds bounds;
  for (const auto tensors : {std::span(node.inputs, node.input_count), std::span(node.outputs, node.output_count)}) {
    for (const ingot_tensor& tensor : tensors) {
      auto& dimensions = bounds.emplace_back();
      for (const std::int64_t extent : std::span(tensor.shape, tensor.rank)) {
        const auto [min, opt, max] = ingot_dimension_range(&node, extent);
        dimensions.push_back({min, opt, std::max(min, std::min(max, kUnbounded))});
      }
    }
  }
  return bounds;
}

bool is_bounded(const Bounds& bounds) {
  return std::ranges::none_of(bounds | std::views::join, [](const auto& sizes) { return sizes[2] == kUnbounded; });
}

std::vector<DynamicPluginTensorDesc> with_ranges(std::span<const PluginTensorDesc> descriptors, const Bounds& bounds) {
  std::vector<DynamicPluginTensorDesc> all;
  for (std::size_t i = 0; i < descriptors.size(); ++i) {
    const Dims& dims = descriptors[i].dims;
    DynamicPluginTensorDesc& ranged = all.emplace_back(descriptors[i], dims, dims, dims);
    for (int axis = 0; axis < dims.nbDims && !bounds.empty(); ++axis) {
      const auto [min, opt, max] = bounds.at(i).at(axis);
      if (max == kUnbounded && dims.d[axis] >= 0) continue;
      ranged.min.d[axis] = static_cast<Dims::Extent>(min);
      ranged.opt.d[axis] = static_cast<Dims::Extent>(opt);
      ranged.max.d[axis] = static_cast<Dims::Extent>(max);
    }
  }
  return all;
}

std::vector<DataType> input_types(const ingot_node& node) {
  std::vector<DataType> types;
  for (const ingot_tensor& input : std::span(node.inputs, node.input_count)) {
    types.push_back(data_type_of(static_cast<DType>(input.dtype)));
  }
  return types;
}

void agree_on_types(ingot_node& node, const std::function<bool()>& accepts) {
  if (NV_TENSORRT_MAJOR >= 10 && accepts()) return;
  for (const DType real : {DType::f32, DType::f16}) {
    for (ingot_tensor& input : std::span(node.inputs, node.input_count)) {
      const auto dtype = static_cast<DType>(input.dtype);
      if (dtype == DType::i64) input.dtype = static_cast<int>(DType::i32);
      if (is_real(dtype)) input.dtype = static_cast<int>(real);
    }
    if (accepts()) return;
  }
  fail("it takes neither FP32 nor FP16 in TensorFormat::kLINEAR, the only format that Ingot gives plugins");
}

void compute_shapes(ingot_node& node, const std::function<void(const DimsExprs*, DimsExprs*, IExprBuilder&)>& shapes) {
  ExprBuilder builder(node);
  std::vector<DimsExprs> inputs, outputs(node.output_count);
  for (const ingot_tensor& input : std::span(node.inputs, node.input_count)) {
    if (input.rank > Dims::MAX_DIMS) fail("a rank of {} is more than Dims can hold", input.rank);
    DimsExprs& dims = inputs.emplace_back(input.rank);
    for (int axis = 0; axis < input.rank; ++axis) dims.d[axis] = builder.wrap(input.shape[axis]);
  }
  shapes(inputs.data(), outputs.data(), builder);
  if (builder.depends_on_data)
    fail("the size of a plugin's output cannot depend on the data. Return a padded one and a count");
  for (int i = 0; i < node.output_count; ++i) {
    const auto& [rank, dims] = outputs[i];
    if (rank < 0 || rank > Dims::MAX_DIMS || std::count(dims, dims + rank, nullptr) > 0)
      fail("output {} has no shape", i);
    node.outputs[i].rank = rank;
    for (int axis = 0; axis < rank; ++axis) node.outputs[i].shape[axis] = ExprBuilder::code_of(*dims[axis]);
  }
}

}  // namespace ingot::nv
