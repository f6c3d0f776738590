#pragma once

#include <map>
#include <set>

#include "build/writer.h"

namespace ingot::nv {

onnx::NodeProto& add_node(onnx::GraphProto& graph, const char* type, const Names& inputs, const Names& outputs,
                          const std::vector<Attribute>& attributes = {});

/// Adds layers to one graph of a model, each after those that it reads, since setInput() may have pointed it at a later
/// one. The body of a loop or a branch has an assembler of its own, which hands outward whatever is not its member.
class Assembler {
 public:
  Assembler(const Graph& network, onnx::ModelProto& model, bool is_sketch);

  void add(const Layer& layer);
  /// Those that are inside no loop or conditional, and whatever they need.
  void add_all();

 private:
  struct Whole {
    const Graph& network;
    ModelDraft draft;
    std::map<const Scope*, std::set<const Layer*>> members;
    std::set<const NetworkTensor*> declared;
  };
  struct LoopParts;

  Assembler(Assembler& outer, const Scope& scope, onnx::GraphProto& graph);

  const std::set<const Layer*>& members(const Scope& scope) const;
  /// Returns its key.
  const Name& provide(const NetworkTensor& tensor);
  void write(const Layer& layer);
  void write_conditional(const Scope& scope);
  void write_loop(const Scope& scope);
  Name write_condition(const LoopParts& loop, onnx::GraphProto& graph, const Names& state, const char* when);

  std::shared_ptr<Whole> whole_;
  onnx::GraphProto& graph_;
  Assembler* outer_ = nullptr;
  const Scope* scope_ = nullptr;
  std::set<const Layer*> open_, done_;
  std::set<const Scope*> done_scopes_;
};

}  // namespace ingot::nv
