#include "onnx/ports.h"

#include <set>

#include "ir/companions.h"
#include "onnx/dimension_names.h"
#include "onnx/flow/branches.h"
#include "onnx/flow/forms.h"
#include "onnx/rule/common.h"
#include "onnx/rule/element_types.h"

namespace ingot::importer {
namespace {

std::string shapes_port(const std::string& sequence) { return sequence + std::string(kShapesSuffix); }

/// An optional input must be given.
DeclaredInput declare(const std::string& name, const onnx::TypeProto& declared) {
  if (declared.has_optional_type()) return declare(name, declared.optional_type().elem_type());
  const bool is_sequence = declared.has_sequence_type();
  const onnx::TypeProto& element = is_sequence ? declared.sequence_type().elem_type() : declared;
  if (!element.has_tensor_type()) unsupported("only tensors and sequences of them can be inputs, not maps");
  const onnx::TypeProto::Tensor& type = element.tensor_type();
  DeclaredInput input{.info = {name, element_type(type.elem_type())}, .is_sequence = is_sequence};
  if (!type.has_shape()) input.info.shape = {TensorInfo::kAnyRank};
  if (type.shape().dim_size() > kMaxRank) unsupported("its rank is over the limit of {}", kMaxRank);
  for (const auto& dimension : type.shape().dim()) {
    input.info.shape.push_back(dimension.has_dim_value() ? std::max<std::int64_t>(dimension.dim_value(), -1) : -1);
    input.dimension_names.push_back(dimension.dim_param());
  }
  return input;
}

std::vector<DeclaredInput> declared_inputs(const onnx::GraphProto& graph) {
  std::set<std::string_view> initialisers, names;
  for (const auto& weights : graph.initializer()) initialisers.insert(weights.name());
  for (const auto& weights : graph.sparse_initializer()) initialisers.insert(weights.values().name());
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialisers.contains(input.name())) continue;
    try {
      if (!names.insert(input.name()).second) invalid("it is declared twice");
      inputs.push_back(declare(input.name(), input.type()));
    } catch (const Error& error) {
      fail(error.code(), "input '{}': {}", input.name(), error.what());
    }
  }
  return inputs;
}

/// The extents that all the profiles agree on, and -1 for the others.
Extents shape_in(std::span<const Profile> profiles, const std::string& name) {
  std::optional<Extents> shape;
  for (const Profile& profile : profiles) {
    if (!profile.contains(name)) continue;
    for (const Extents& given : {profile.at(name).min, profile.at(name).max}) {
      if (!shape) shape = given;
      for (std::size_t axis = 0; axis < std::min(given.size(), shape->size()); ++axis) {
        if ((*shape)[axis] != given[axis]) (*shape)[axis] = -1;
      }
    }
  }
  if (!shape)
    unsupported("the model declares no rank for input '{}': give it a shape, with --shapes or a profile", name);
  if (std::ssize(*shape) > kMaxRank) unsupported("the rank of input '{}' is over the limit of {}", name, kMaxRank);
  return *shape;
}

void take_rank_from_profiles(DeclaredInput& input, std::span<const Profile> profiles) {
  TensorInfo& info = input.info;
  info.shape = shape_in(profiles, input.is_sequence ? shapes_port(info.name) : info.name);
  if (input.is_sequence) {
    if (info.shape.size() != 2 || info.shape[1] < 0 || info.shape[1] > kMaxRank)
      invalid("the shape of '{}' must be [items, rank]", shapes_port(info.name));
    info.shape = Extents(info.shape[1], -1);
  }
  input.dimension_names.resize(info.shape.size());
}

DType io_type(const ImportOptions& options, const std::string& name, DType declared) {
  const DType wanted = options.io_types.contains(name) ? options.io_types.at(name) : declared;
  return wanted == DType::i8 && is_float(declared) ? declared : wanted;
}

Sequence add_sequence(Region& region, const TensorInfo& info, Value elements) {
  Builder& b = region.builder();
  const Value shapes = b.input(shapes_port(info.name), {DType::i64, {region.new_symbol(), std::ssize(info.shape)}});
  const Form form{info.dtype, to_shape(info.shape)};
  if (!form.is_ragged()) return {.stack = b.reshape(elements, inserted(form.item, 0, shapes.dim(0)))};
  Ragged ragged{form, elements, shapes};
  ragged.starts = starts_of(ragged);
  return {.ragged = ragged};
}

/// Its elements and its shapes.
std::vector<Value> sequence_ports(Region& region, const Sequence& sequence) {
  Builder& b = region.builder();
  const MaybeForm form = form_of(sequence);
  if (!form) return {filled(b, {0}, DType::f32, 0), filled(b, {0, 0}, DType::i64, 0)};
  if (!form->item.empty()) return pack(region, sequence, Form{form->dtype, Shape(form->item.size(), Form::kVaries)});
  const Value scalars = pack(region, sequence, form)[0];
  return {scalars, filled(b, {scalars.dim(0), 0}, DType::i64, 0)};
}

}  // namespace

std::vector<TensorInfo> input_ports(const onnx::GraphProto& graph) {
  std::vector<TensorInfo> ports;
  for (const DeclaredInput& input : declared_inputs(graph)) {
    const TensorInfo& info = input.info;
    ports.push_back(input.is_sequence ? TensorInfo{info.name, info.dtype, {-1}} : info);
    if (input.is_sequence)
      ports.push_back({shapes_port(info.name), DType::i64, {-1, info.has_rank() ? std::ssize(info.shape) : -1}});
  }
  return ports;
}

NamedItems add_inputs(Region& region, const onnx::GraphProto& graph, const ImportOptions& options) {
  std::vector<DeclaredInput> inputs = declared_inputs(graph);
  for (DeclaredInput& input : inputs) {
    if (!input.info.has_rank()) take_rank_from_profiles(input, options.profiles);
  }
  std::map<std::string, Expr> symbols;
  for (const std::string& name : tie_dimensions(inputs, graph, options.profiles)) symbols[name] = region.new_symbol();
  NamedItems items;
  for (const auto& [info, names, is_sequence] : inputs) {
    Shape shape = is_sequence ? Shape{region.new_symbol()} : to_shape(info.shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == -1) shape[axis] = symbols.contains(names[axis]) ? symbols[names[axis]] : region.new_symbol();
    }
    const Value input =
        cast(region.builder().input(info.name, {io_type(options, info.name, info.dtype), shape}), info.dtype);
    items.emplace_back(info.name, is_sequence ? Item(add_sequence(region, info, input)) : Item(input));
  }
  return items;
}

void add_outputs(Region& region, const onnx::GraphProto& graph, const Items& outputs, const ImportOptions& options) {
  if (outputs.empty()) invalid("the model has no outputs");
  Builder& b = region.builder();
  b.set_origins({});
  const auto give = [&](const std::string& name, Value value) {
    b.output(name, cast(value, io_type(options, name, value.dtype())));
  };
  std::map<std::string, Value> hidden;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const std::string& name = graph.output(i).name();
    const auto* forked = std::get_if<Forked>(&outputs[i]);
    if (const auto* sequence = std::get_if<Sequence>(&outputs[i])) {
      const std::vector<Value> ports = sequence_ports(region, *sequence);
      give(name, ports[0]);
      give(shapes_port(name), ports[1]);
    } else if (forked && forked->branches->is_open_in(region) && forked->sides[0].rank() != forked->sides[1].rank()) {
      const auto [value, axes] = forked->branches->with_optional_axes(*forked);
      give(name, value);
      hidden[name + std::string(kAxesSuffix)] = axes;
    } else if (std::holds_alternative<std::monostate>(outputs[i])) {
      unsupported("output '{}' is an empty optional", name);
    } else {
      give(name, as_tensor(unforked(outputs[i])));
    }
  }
  for (const auto& [name, value] : hidden) b.output(name, value);
}

}  // namespace ingot::importer
