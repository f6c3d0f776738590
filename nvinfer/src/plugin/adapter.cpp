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
  bool isSizeTensor() const noexcept override { return is_found; }

  std::int64_t code;
  std::optional<std::int64_t> value;
  bool is_found = false;
};

class ExprBuilder final : public IExprBuilder {
 public:
  explicit ExprBuilder(ingot_node& node) : node_(node) {}

  Dimension* wrap(std::int64_t code) {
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

  const IDimensionExpr* declareSizeTensor(int output, const IDimensionExpr& /*opt*/,
                                          const IDimensionExpr& upper) noexcept override {
    Dimension* size = wrap(ingot_size_from_output(&node_, output, code_of(upper)));
    size->is_found = true;
    return size;
  }

 private:
  ingot_node& node_;
  std::deque<Dimension> dimensions_;
};

/// A search by position, which goes back where a later one can have no format.
class FormatSearch {
 public:
  FormatSearch(std::span<PluginTensorDesc> tensors, const std::function<bool(int)>& supports, bool is_linear)
      : chosen(tensors.size()), tensors_(tensors), supports_(supports), is_linear_(is_linear) {}

  bool from(int position) {
    if (position == std::ssize(tensors_)) return true;
    for (const Format& format : Format::all_for(extents_of(tensors_[position].dims))) {
      if ((is_linear_ && !format.is_linear()) || --questions_left_ < 0) break;
      chosen[position] = format;
      tensors_[position].format = format.kind;
      if (supports_(position) && from(position + 1)) return true;
    }
    tensors_[position].format = TensorFormat::kLINEAR;
    return false;
  }

  std::vector<Format> chosen;

 private:
  std::span<PluginTensorDesc> tensors_;
  const std::function<bool(int)>& supports_;
  bool is_linear_;
  int questions_left_ = 10'000;
};

void retype_inputs(ingot_node& node, const std::vector<DataType>& own, std::optional<DType> real) {
  for (int i = 0; i < node.input_count; ++i) {
    DType dtype = dtype_of(own[i]);
    if (real && dtype == DType::i64) dtype = DType::i32;
    node.inputs[i].dtype = static_cast<int>(real && is_real(dtype) ? *real : dtype);
  }
}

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

std::vector<PluginTensorDesc> Adapter::running_descriptors(const ingot_operands& operands) const {
  std::vector<PluginTensorDesc> all = descriptors(operands);
  for (std::size_t i = 0; i < std::min(formats.size(), all.size()); ++i) {
    all[i].dims = dims_of(formats[i].logical(extents_of(all[i].dims)));
    all[i].format = formats[i].kind;
  }
  return all;
}

void Adapter::negotiate(ingot_node& node, const std::function<std::span<PluginTensorDesc>()>& retype,
                        const std::function<bool(int)>& supports) {
  const std::vector<DataType> own = input_types(node);
  for (const bool is_linear : {true, false}) {
    for (const auto real : std::initializer_list<std::optional<DType>>{{}, DType::f32, DType::f16}) {
      if (!real && NV_TENSORRT_MAJOR < 10) continue;
      retype_inputs(node, own, real);
      FormatSearch search(retype(), supports, is_linear);
      if (search.chosen.empty() || !search.from(0)) continue;
      formats = is_linear ? std::vector<Format>() : search.chosen;
      for (int i = 0; i < std::ssize(formats); ++i) {
        if (!formats[i].is_linear()) ingot_set_layout(&node, i, formats[i].layout());
      }
      return;
    }
  }
  fail("it takes neither FP32 nor FP16, in any format that these shapes allow. Only linear has dynamic channels");
}

void compute_shapes(ingot_node& node, const ShapeInputs& shape_inputs,
                    const std::function<void(const DimsExprs*, DimsExprs*, IExprBuilder&)>& shapes) {
  ExprBuilder builder(node);
  std::vector<DimsExprs> inputs, outputs(node.output_count);
  const auto add = [&](std::span<const std::int64_t> codes) {
    if (codes.size() > Dims::MAX_DIMS) fail("a rank of {} is more than Dims can hold", codes.size());
    std::ranges::transform(codes, inputs.emplace_back(static_cast<int>(codes.size())).d,
                           [&](std::int64_t code) { return builder.wrap(code); });
  };
  for (const ingot_tensor& input : std::span(node.inputs, node.input_count)) add(std::span(input.shape, input.rank));
  std::ranges::for_each(shape_inputs, add);
  shapes(inputs.data(), outputs.data(), builder);
  for (int i = 0; i < node.output_count; ++i) {
    const auto& [rank, dims] = outputs[i];
    if (rank < 0 || rank > Dims::MAX_DIMS || std::count(dims, dims + rank, nullptr) > 0)
      fail("output {} has no shape", i);
    node.outputs[i].rank = rank;
    for (int axis = 0; axis < rank; ++axis) node.outputs[i].shape[axis] = ExprBuilder::code_of(*dims[axis]);
  }
}

}  // namespace ingot::nv
