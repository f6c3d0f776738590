#include "onnx/translator.h"

#include <fmt/format.h>

#include <algorithm>

#include "onnx/flow/branches.h"
#include "onnx/plugin_rule.h"
#include "onnx/rule/limits.h"
#include "onnx/rule/operators.h"
#include "onnx/standard_functions.h"
#include "plugin/registry.h"

namespace ingot::importer {
namespace {

/// Thrown in place of an item whose node failed, and has been reported.
struct Skipped {};

class Deeper {
 public:
  explicit Deeper(int& depth) : depth_(depth) {
    if (depth_ == kMaxNesting) unsupported("subgraphs and functions nest deeper than the limit of {}", kMaxNesting);
    ++depth_;
  }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --depth_; }

 private:
  int& depth_;
};

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string qualified(const std::string& domain, const std::string& name) {
  return canonical_domain(domain).empty() ? name : domain + "." + name;
}

/// TensorRT finds its stock plugins in any domain. The user's own plugin of that name comes first.
const Operator* row_of(const onnx::NodeProto& node) {
  const Operator* stock = find_operator("trt." + node.op_type());
  if (stock == nullptr) return find_operator(qualified(node.domain(), node.op_type()));
  return find_plugin(node.op_type()) ? nullptr : stock;
}

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload) {
  return qualified(domain, name) + ":" + overload;
}

std::string name_of(const onnx::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  return node.output().empty() ? node.op_type() : node.op_type() + ":" + node.output(0);
}

void add_opsets(std::map<std::string, int>& opsets, const auto& imports) {
  for (const onnx::OperatorSetIdProto& opset : imports) {
    opsets[canonical_domain(opset.domain())] = static_cast<int>(std::clamp<std::int64_t>(opset.version(), 0, 1 << 20));
  }
}

int opset_of(const onnx::NodeProto& node, const std::map<std::string, int>& opsets) {
  const auto found = opsets.find(canonical_domain(node.domain()));
  if (found != opsets.end()) return found->second;
  if (row_of(node) != nullptr && !canonical_domain(node.domain()).empty())
    return 1;  // Tools that add such nodes seldom declare their domain.
  invalid("the model imports no opset for the domain '{}'", node.domain());
}

Error too_many_nodes() {
  return {ErrorCode::unsupported, fmt::format("the model has over {} nodes, the limit", kMaxNodes)};
}

bool is_quantisation(std::string_view op) {
  return op.ends_with("uantizeLinear") || op.starts_with("QLinear") || op.ends_with("Integer") || op == "QGemm";
}

}  // namespace

bool is_built_in(const onnx::NodeProto& node, const std::map<std::string, int>& opsets) {
  const std::string domain = canonical_domain(node.domain());
  return row_of(node) != nullptr ||
         has_standard_function(domain, node.op_type(), opsets.contains(domain) ? opsets.at(domain) : kNewestOpset);
}

Translator::Translator(onnx::ModelProto& model, const std::filesystem::path& file, std::function<void()> on_node)
    : model_(model), tensors_(file), on_node_(std::move(on_node)) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[function_key(function.domain(), function.name(), function.overload())] = &function;
  }
}

Items Translator::translate(Region& region, const std::vector<std::pair<std::string, Item>>& inputs) {
  Frame frame;
  add_opsets(frame.opsets, model_.opset_import());
  if (frame.opsets.contains("") && frame.opsets[""] > kNewestOpset) {
    unsupported("the model uses opset {}, and this release reads up to {}: export it with an older opset",
                frame.opsets[""], kNewestOpset);
  }
  if (count_inlined(model_.graph().node(), [&](const auto& node) { return function_of(node); }) > kMaxNodes)
    throw too_many_nodes();
  Scope scope{frame};
  scope.names.insert(inputs.begin(), inputs.end());
  for (onnx::TensorProto& weights : *model_.mutable_graph()->mutable_initializer()) {
    if (on_node_) on_node_();
    scope.names[weights.name()] = region.builder().constant(tensors_.take(weights));
  }
  model_.mutable_graph()->clear_initializer();
  model_.mutable_graph()->clear_input();
  try {
    Items outputs = translate_subgraph(model_.graph(), region, scope, {});
    if (problems_.empty()) return outputs;
  } catch (const Skipped&) {
    throw_problems();
  }
  throw_problems();
}

Items Translator::translate_subgraph(const onnx::GraphProto& graph, Region& region, const Scope& outer,
                                     const Items& arguments) {
  const Deeper deeper(depth_);
  Scope scope{outer.frame, &outer};
  for (const auto& weights : graph.initializer()) {
    scope.names[weights.name()] = region.builder().constant(tensors_.read(weights));
  }
  for (const auto& weights : graph.sparse_initializer()) {
    scope.names[weights.values().name()] = region.builder().constant(tensors_.read(weights));
  }
  for (int i = 0; i < std::max<int>(graph.input_size(), static_cast<int>(arguments.size())); ++i) {
    if (i >= graph.input_size() || (i >= std::ssize(arguments) && !scope.names.contains(graph.input(i).name()))) {
      invalid("graph '{}' takes {} inputs, but is given {}", graph.name(), graph.input_size(), arguments.size());
    }
    if (i < std::ssize(arguments)) scope.names[graph.input(i).name()] = arguments[i];
  }
  translate_nodes(graph.node(), region, scope);
  if (&graph == &model_.graph()) {
    list(outer);
    list(scope);
  }
  Items outputs;
  for (const auto& output : graph.output()) {
    const Item item = look_up(output.name(), region, scope);
    outputs.push_back(&graph == &model_.graph() ? item : unforked(item));
  }
  return outputs;
}

void Translator::list(const Scope& scope) {
  for (const auto& [name, item] : scope.names) {
    const Value* value = item ? std::get_if<Value>(&*item) : nullptr;
    if (value != nullptr) tensors[name] = value->id;
  }
}

void Translator::translate_nodes(const NodeProtos& nodes, Region& region, Scope& scope) {
  for (const onnx::NodeProto* next : in_order(nodes)) {
    const onnx::NodeProto& node = *next;
    if (++node_count_ > kMaxNodes) {
      problems_ = {too_many_nodes()};
      throw Skipped{};
    }
    if (on_node_) on_node_();
    std::optional<Items> outputs;
    try {
      outputs = translate_node(node, region, scope);
    } catch (const Skipped&) {
      survey(node, scope.frame);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      report(node, scope.frame, error);
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (!node.output(i).empty())
        scope.names[node.output(i)] = outputs ? std::optional(std::move((*outputs)[i])) : std::nullopt;
    }
  }
}

Items Translator::translate_node(const onnx::NodeProto& node, Region& region, const Scope& scope) {
  require_operator(node, scope.frame);
  found_quantisation |= is_quantisation(node.op_type());
  Items inputs;
  for (const std::string& name : node.input()) inputs.push_back(name.empty() ? Item{} : look_up(name, region, scope));
  const onnx::FunctionProto* function = function_of(node);
  Items outputs = function ? inline_call(*function, {scope.frame.opsets, attributes_of(node, scope)}, region, inputs)
                           : apply_forked(node, region, scope, std::move(inputs));
  for (int i = static_cast<int>(outputs.size()); i < node.output_size(); ++i) {
    if (!node.output(i).empty()) unsupported("output {} ('{}') is not supported", i, node.output(i));
    outputs.emplace_back();
  }
  return outputs;
}

Items Translator::apply_forked(const onnx::NodeProto& node, Region& region, const Scope& scope, Items inputs) {
  const auto first =
      std::ranges::find_if(inputs, [](const Item& item) { return std::holds_alternative<Forked>(item); });
  if (first == inputs.end()) return apply(node, region, scope, std::move(inputs));
  const std::shared_ptr<Branches> branches = std::get<Forked>(*first).branches;
  std::array<Items, 2> outputs;
  for (const bool side : {false, true}) {
    Items own;
    for (const Item& input : inputs) {
      const auto* forked = std::get_if<Forked>(&input);
      own.push_back(forked && forked->branches == branches ? forked->sides[side ? 1 : 0]
                                                           : adopt(branches->side(side), unforked(input)));
    }
    try {
      outputs[side ? 1 : 0] = apply(node, branches->side(side), scope, std::move(own));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      branches->settle(!side);  // The node takes only the other rank.
    }
    if (branches->is_open_in(region)) continue;
    std::ranges::transform(inputs, inputs.begin(), unforked);
    return apply(node, region, scope, std::move(inputs));
  }
  for (Items& items : outputs) items.resize(std::min<std::size_t>(items.size(), node.output_size()));
  region.builder().set_origins(branches->side(false).builder().origins());
  return branches->join(outputs[0], outputs[1]);
}

Items Translator::apply(const onnx::NodeProto& node, Region& region, const Scope& scope, Items inputs) {
  const std::string name = scope.frame.caller.empty() ? name_of(node) : scope.frame.caller;
  region.builder().set_origins({name});
  const auto define = [&] {
    NodeContext::Definition definition{.name = name, .inputs = inputs};
    for (const std::string& output : node.output()) definition.wanted.push_back(!output.empty());
    for (const auto& [key, attribute] : attributes_of(node, scope)) {
      definition.attributes[key] = read_attribute(*attribute, scope);
    }
    return definition;
  };

  Items outputs;
  if (!is_built_in(node, scope.frame.opsets)) {
    outputs = apply_plugin(region, node.op_type(), define(), profile_sizes);
  } else if (const Operator* row = row_of(node)) {
    NodeContext::Definition definition = define();
    definition.opset = opset_of(node, scope.frame.opsets);
    definition.inline_function = [&] { return inline_standard(node, region, scope, inputs); };
    NodeContext context(region, std::move(definition));
    outputs = row->rule(context);
    context.check_consumed();
  } else {
    outputs = inline_standard(node, region, scope, inputs);
  }
  for (Item& output : outputs) {
    if (auto* value = std::get_if<Value>(&output)) {
      if (value->rank() > kMaxRank) unsupported("rank {} is over the limit of {}", value->rank(), kMaxRank);
      if (!value->as<op::Constant>()) *value = region.with_short_extents(region.fold(*value));
    }
  }
  return outputs;
}

const onnx::FunctionProto* Translator::function_of(const onnx::NodeProto& node) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find(function_key(node.domain(), node.op_type(), node.overload()));
  return found == functions_.end() ? nullptr : found->second;
}

Items Translator::inline_standard(const onnx::NodeProto& node, Region& region, const Scope& scope,
                                  const Items& inputs) {
  Frame frame{scope.frame.opsets, attributes_of(node, scope),
              scope.frame.caller.empty() ? name_of(node) : scope.frame.caller};
  onnx::NodeProto resolved = node;
  resolved.set_domain(canonical_domain(node.domain()));
  resolved.clear_attribute();
  for (const auto& [name, attribute] : frame.arguments) (*resolved.add_attribute() = *attribute).set_name(name);
  const onnx::FunctionProto function = standard_function(resolved, opset_of(node, frame.opsets), inputs);
  return inline_call(function, std::move(frame), region, inputs);
}

Items Translator::inline_call(const onnx::FunctionProto& function, Frame frame, Region& region, const Items& inputs) {
  const Deeper deeper(depth_);
  for (const auto& [name, attribute] : frame.arguments) {
    if (std::ranges::count(function.attribute(), name) == 0 &&
        std::ranges::count(function.attribute_proto(), name, &onnx::AttributeProto::name) == 0) {
      unsupported("attribute '{}' is unknown", name);
    }
  }
  for (const auto& fallback : function.attribute_proto()) frame.arguments.try_emplace(fallback.name(), &fallback);
  add_opsets(frame.opsets, function.opset_import());
  if (std::ssize(inputs) > function.input_size()) invalid("the function takes only {} inputs", function.input_size());

  Scope scope{frame};
  for (int i = 0; i < function.input_size(); ++i) {
    scope.names[function.input(i)] = i < std::ssize(inputs) ? inputs[i] : Item{};
  }
  translate_nodes(function.node(), region, scope);
  Items outputs;
  for (const std::string& name : function.output()) {
    // A body that is made for one node leaves out the outputs which that node does not want.
    const bool left_out = !frame.caller.empty() && !scope.names.contains(name);
    outputs.push_back(left_out ? Item{} : look_up(name, region, scope));
  }
  return outputs;
}

Item Translator::look_up(const std::string& name, Region& region, const Scope& scope) {
  const auto found = scope.names.find(name);
  if (found == scope.names.end()) {
    if (!scope.outer)
      invalid("'{}' is not an input, an initialiser or the output of a node that can come before", name);
    return look_up(name, region, *scope.outer);
  }
  if (!found->second) throw Skipped{};
  const auto* forked = std::get_if<Forked>(&*found->second);
  if (forked == nullptr) return adopt(region, *found->second);
  return forked->branches->is_open_in(region) ? *found->second : Item(region.adopt(forked->branches->resolve(*forked)));
}

Translator::AttributeProtos Translator::attributes_of(const onnx::NodeProto& node, const Scope& scope) {
  AttributeProtos attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name().starts_with("__")) continue;  // ONNX reserves these for tools' own notes.
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (scope.frame.arguments.contains(attribute.ref_attr_name())) {
      attributes[attribute.name()] = scope.frame.arguments.at(attribute.ref_attr_name());
    }
  }
  return attributes;
}

Attribute Translator::read_attribute(const onnx::AttributeProto& attribute, const Scope& scope) {
  using Proto = onnx::AttributeProto;
  switch (attribute.type()) {
    case Proto::INT:
      return attribute.i();
    case Proto::FLOAT:
      return double{attribute.f()};
    case Proto::STRING:
      return attribute.s();
    case Proto::INTS:
      return Ints(attribute.ints().begin(), attribute.ints().end());
    case Proto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case Proto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case Proto::TENSOR:
      return tensors_.read(attribute.t());
    case Proto::SPARSE_TENSOR:
      return tensors_.read(attribute.sparse_tensor());
    case Proto::GRAPH:
      return Subgraph([this, &attribute, &scope](Region& region, const Items& arguments) {
        return translate_subgraph(attribute.g(), region, scope, arguments);
      });
    default:
      return {};
  }
}

void Translator::require_operator(const onnx::NodeProto& node, const Frame& frame) const {
  if (function_of(node) != nullptr) return;
  if (!is_built_in(node, frame.opsets)) {
    if (find_plugin(node.op_type())) return;
    if (node.domain() == "com.microsoft.nchwc") {
      unsupported(
          "its weights are laid out for one kind of CPU: have ONNX Runtime save the model at ORT_ENABLE_EXTENDED");
    }
    unsupported("this operator is not supported, and no plugin for it is loaded");
  }
  const int opset = opset_of(node, frame.opsets);
  if (canonical_domain(node.domain()).empty() && opset < kOldestOpset && !is_unchanged_since(node.op_type(), opset)) {
    unsupported("its form in opset {} is too old: use onnx.version_converter to reach opset {}", opset, kOldestOpset);
  }
}

void Translator::survey(const onnx::NodeProto& node, const Frame& frame) {
  try {
    require_operator(node, frame);
    if (is_built_in(node, frame.opsets)) check_attribute_names(node, opset_of(node, frame.opsets));
  } catch (const Error& error) {
    report(node, frame, error);
  }
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::NodeProto& inner : attribute.g().node()) survey(inner, frame);
  }
}

void Translator::report(const onnx::NodeProto& node, const Frame& frame, const Error& error) {
  if (node_count_ > kMaxNodes) return;
  const std::string message = fmt::format("node '{}' ({}): {}", frame.caller.empty() ? name_of(node) : frame.caller,
                                          qualified(node.domain(), node.op_type()), error.what());
  if (reported_.insert(message).second) problems_.emplace_back(error.code(), message);
}

void Translator::throw_problems() const {
  if (problems_.size() == 1) throw Error(problems_.front());
  std::string message = fmt::format("{} nodes cannot be imported:", problems_.size());
  for (const Error& problem : problems_) message += fmt::format("\n  {}", problem.what());
  throw Error(problems_.front().code(), message);
}

}  // namespace ingot::importer
