#include "build/scopes.h"

#include <algorithm>

namespace ingot::nv {
namespace {

template <class Interface>
class ScopeView : public Interface, public Scope {
 public:
  explicit ScopeView(Graph& graph) : graph_(graph) {
    if (graph.has_implicit_batch) fail("it needs a network with kEXPLICIT_BATCH");
    is_loop = std::is_same_v<Interface, ILoop>;
    name = key = fmt::format("(Unnamed {} {})", is_loop ? "Loop" : "Conditional", graph.scopes.size());
  }

  void setName(const char* text) noexcept override { name = text != nullptr ? text : ""; }
  const char* getName() const noexcept override { return name.c_str(); }

 protected:
  template <class Boundary>
  Boundary* add(LayerType type, const std::vector<ITensor*>& operands,
                const nvinfer1::detail::LayerSettings& settings = {}, int results = 1) {
    return guarded("adding a layer", [&] {
      Layer& layer = *boundaries.emplace_back(&graph_.add(type, operands, settings, results));
      layer.scope = this;
      return static_cast<Boundary*>(&layer.view());
    });
  }

 private:
  Graph& graph_;
};

struct Loop final : ScopeView<ILoop> {
  using ScopeView::ScopeView;

  IRecurrenceLayer* addRecurrence(ITensor& initial) noexcept override {
    return add<IRecurrenceLayer>(LayerType::kRECURRENCE, {&initial});
  }
  ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit limit) noexcept override {
    return add<ITripLimitLayer>(LayerType::kTRIP_LIMIT, {&tensor}, {static_cast<int>(limit)}, 0);
  }
  IIteratorLayer* addIterator(ITensor& tensor, int axis, bool reverse) noexcept override {
    return add<IIteratorLayer>(LayerType::kITERATOR, {&tensor}, {.axis = axis, .flag = reverse});
  }
  ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int axis) noexcept override {
    return add<ILoopOutputLayer>(LayerType::kLOOP_OUTPUT, {&tensor},
                                 {.operation = static_cast<int>(kind), .axis = axis});
  }
};

struct Conditional final : ScopeView<IIfConditional> {
  using ScopeView::ScopeView;

  IConditionLayer* setCondition(ITensor& condition) noexcept override {
    return add<IConditionLayer>(LayerType::kCONDITION, {&condition}, {}, 0);
  }
  IIfConditionalInputLayer* addInput(ITensor& input) noexcept override {
    return add<IIfConditionalInputLayer>(LayerType::kCONDITIONAL_INPUT, {&input});
  }
  IIfConditionalOutputLayer* addOutput(ITensor& if_true, ITensor& if_false) noexcept override {
    return add<IIfConditionalOutputLayer>(LayerType::kCONDITIONAL_OUTPUT, {&if_true, &if_false});
  }
};

/// -1 unless a constant layer gives it.
std::int64_t stacked_length(const Layer& exit) {
  const Layer* source = exit.inputs.size() > 1 ? exit.inputs[1]->producer : nullptr;
  if (source == nullptr || source->type != LayerType::kCONSTANT || source->values.kernel.count != 1) return -1;
  const Weights& length = source->values.kernel;
  const Tensor number = Tensor::borrow(const_cast<void*>(length.values), dtype_of(length.type), {});
  return number.to(DType::i64).values<std::int64_t>()[0];
}

}  // namespace

ILoop* add_loop(Graph& graph) {
  return static_cast<Loop*>(graph.scopes.emplace_back(std::make_unique<Loop>(graph)).get());
}

IIfConditional* add_conditional(Graph& graph) {
  return static_cast<Conditional*>(graph.scopes.emplace_back(std::make_unique<Conditional>(graph)).get());
}

bool is_exit(const Layer& layer) {
  return layer.type == LayerType::kLOOP_OUTPUT || layer.type == LayerType::kCONDITIONAL_OUTPUT;
}

std::set<const Layer*> members_of(const Graph& graph, const Scope& scope) {
  std::map<const Layer*, std::vector<const Layer*>> readers;
  for (const auto& layer : graph.layers) {
    for (const NetworkTensor* input : layer->inputs) {
      if (input != nullptr) readers[input->producer].push_back(layer.get());
    }
  }
  std::set<const Layer*> members;
  std::vector<const Layer*> pending;
  std::ranges::copy_if(scope.boundaries, std::back_inserter(pending),
                       [](auto* each) { return !each->outputs.empty(); });
  while (!pending.empty()) {
    const Layer* layer = pending.back();
    pending.pop_back();
    if ((layer->scope == &scope && is_exit(*layer)) || !members.insert(layer).second) continue;
    pending.insert(pending.end(), readers[layer].begin(), readers[layer].end());
    if (layer->scope == nullptr) continue;
    // Another scope's results depend on all that enters it, such as its condition.
    std::ranges::copy_if(layer->scope->boundaries, std::back_inserter(pending),
                         [](auto* each) { return is_exit(*each); });
  }
  return members;
}

TensorInfo boundary_output(const Layer& boundary) {
  TensorInfo info = boundary.inputs.at(0)->info();
  Extents& shape = info.shape;
  const auto axis = [&](std::size_t choices) {
    if (boundary.values.axis < 0 || boundary.values.axis >= static_cast<int>(choices))
      fail("layer '{}': the axis {} is out of range", boundary.name, boundary.values.axis);
    return shape.begin() + boundary.values.axis;
  };
  if (boundary.type == LayerType::kITERATOR) shape.erase(axis(shape.size()));
  if (boundary.type == LayerType::kLOOP_OUTPUT &&
      boundary.values.operation != static_cast<int>(LoopOutput::kLAST_VALUE))
    shape.insert(axis(shape.size() + 1), stacked_length(boundary));
  if (boundary.type != LayerType::kCONDITIONAL_OUTPUT) return info;
  const TensorInfo& other = boundary.inputs.at(1)->info();
  if (other.dtype != info.dtype || other.shape.size() != shape.size())
    fail("layer '{}': both branches must give one type and rank", boundary.name);
  std::ranges::transform(shape, other.shape, shape.begin(), [](auto a, auto b) { return a == b ? a : -1; });
  return info;
}

}  // namespace ingot::nv
