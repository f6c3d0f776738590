#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "onnx/files.h"
#include "onnx/node_order.h"
#include "onnx/rule/node_context.h"
#include "plugin/profile_sizes.h"

namespace ingot::importer {

/// Whether it has a rule or a function body. A domain that `opsets` lacks counts at its newest.
bool is_built_in(const onnx::NodeProto& node, const std::map<std::string, int>& opsets);

/// Walks a model's graphs and function bodies, and applies each node's rule. A node that fails does not stop the walk.
class Translator {
 public:
  /// Takes the model's weights. The model must outlive the translator.
  Translator(onnx::ModelProto& model, const std::filesystem::path& file, std::function<void()> on_node);

  /// Imports the main graph, whose inputs are already in `region`. One error lists every node that failed.
  Items translate(Region& region, const std::vector<std::pair<std::string, Item>>& inputs);
  /// Those of the main graph, once it is imported.
  std::map<std::string, ValueId> tensors;
  /// Whether any node quantises, dequantises or works on what is quantised.
  bool found_quantisation = false;
  /// For plugins.
  ProfileSizes profile_sizes;

 private:
  using AttributeProtos = std::map<std::string, const onnx::AttributeProto*>;

  /// The main graph or one call of a function, with the subgraphs in it.
  struct Frame {
    std::map<std::string, int> opsets;
    AttributeProtos arguments;
    std::string caller;  ///< The node that errors and profiles name in place of a standard function's own nodes.
  };

  /// The names of one graph. A name with no item is the output of a node that failed.
  struct Scope {
    const Frame& frame;
    const Scope* outer = nullptr;
    std::unordered_map<std::string, std::optional<Item>> names;
  };

  Items translate_subgraph(const onnx::GraphProto& graph, Region& region, const Scope& outer, const Items& arguments);
  void translate_nodes(const NodeProtos& nodes, Region& region, Scope& scope);
  Items translate_node(const onnx::NodeProto& node, Region& region, const Scope& scope);
  /// Imports the node on both sides of the fork among its inputs, if there is one.
  Items apply_forked(const onnx::NodeProto& node, Region& region, const Scope& scope, Items inputs);
  Items apply(const onnx::NodeProto& node, Region& region, const Scope& scope, Items inputs);
  Items inline_standard(const onnx::NodeProto& node, Region& region, const Scope& scope, const Items& inputs);
  Items inline_call(const onnx::FunctionProto& function, Frame frame, Region& region, const Items& inputs);

  const onnx::FunctionProto* function_of(const onnx::NodeProto& node) const;
  void list(const Scope& scope);
  static Item look_up(const std::string& name, Region& region, const Scope& scope);
  static AttributeProtos attributes_of(const onnx::NodeProto& node, const Scope& scope);
  Attribute read_attribute(const onnx::AttributeProto& attribute, const Scope& scope);

  /// Throws unless the operator has a rule, a function body or a plugin.
  void require_operator(const onnx::NodeProto& node, const Frame& frame) const;
  /// Finds the unknown operators in a node that cannot be imported because its inputs failed.
  void survey(const onnx::NodeProto& node, const Frame& frame);
  void report(const onnx::NodeProto& node, const Frame& frame, const Error& error);
  [[noreturn]] void throw_problems() const;

  onnx::ModelProto& model_;
  TensorReader tensors_;
  std::function<void()> on_node_;
  std::unordered_map<std::string, const onnx::FunctionProto*> functions_;
  int depth_ = 0;
  std::int64_t node_count_ = 0;
  std::vector<Error> problems_;
  std::unordered_set<std::string> reported_;
};

}  // namespace ingot::importer
