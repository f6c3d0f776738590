#include "schedule/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/nest_builder.h"
#include "schedule/caches.h"
#include "schedule/fusion.h"
#include "schedule/grouping.h"
#include "schedule/setup.h"

namespace ingot {
namespace {

/// `shape` with extent 1 on each axis along which the Nest stores the same values again.
Shape without_repeats(const Nest& nest, Shape shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto uses_axis = [&](const Expr& expr) { return expr.uses(nest.axes[axis]); };
    const bool matters = std::ranges::any_of(nest.code, [&](const Instruction& instruction) {
      return instruction.opcode != Opcode::store &&
             (uses_axis(instruction.guard) || std::ranges::any_of(instruction.at, uses_axis));
    });
    if (!matters) shape[axis] = min(shape[axis], 1);
  }
  return shape;
}

bool is_dense(const Operand& operand, const Type& type) {
  return operand.dtype == type.dtype &&
         same_addresses(operand, packed(type.dtype, type.shape, row_major(type.shape.size())));
}

Coords stored_at(const Nest& nest) {
  const auto store = std::ranges::find(nest.code, Opcode::store, &Instruction::opcode);
  return store == nest.code.end() ? Coords() : store->at;
}

/// Whether a loop's body gives a true condition, or the one that it was given.
bool always_goes_on(const Graph& body) {
  ValueId condition = body.outputs[0].value;
  while (is<op::Reshape>(body.producer(condition).op)) condition = body.producer(condition).inputs[0];
  const auto* constant = std::get_if<op::Constant>(&body.producer(condition).op);
  return constant != nullptr ? *static_cast<const bool*>(constant->value.data()) : condition == body.inputs[1].value;
}

/// Assembled, a cache that grows in place has only its new rows written. A GPU's attention sees to that itself.
GroupingOptions grouping_for(const Analysis& analysis, const Precisions& precisions, const ScheduleOptions& options) {
  GroupingOptions grouping{options.backend.attention_makes_codes(), precisions.stored};
  if (options.target.backend != "cpu") return grouping;
  for (const Cache& cache : find_caches(analysis)) {
    if (cache.only_appends && cache.axis >= 0)
      grouping.assembled.insert(analysis.graph().outputs[cache.output].value.node);
  }
  return grouping;
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, const ScheduleOptions& options)
      : graph_(graph),
        options_(options),
        analysis_(graph),
        precisions_(choose_precisions(analysis_, options)),
        layouts_(choose_layouts(analysis_, precisions_)),
        roles_(assign_roles(analysis_, layouts_, grouping_for(analysis_, precisions_, options))) {}

  /// The caller of a body gives it nothing but dense memory.
  Plan run(bool is_body) && {
    if (!is_body) plan_.caches = find_caches(analysis_);
    plan_.checks = graph_.checks;
    for (const Port& input : graph_.inputs) plan_.inputs.push_back(graph_.type(input.value));
    // An output that is an input, a constant or another output is copied at the end.
    std::vector<std::pair<ValueId, Place>> copied;
    for (const Port& output : graph_.outputs) {
      const Type& type = graph_.type(output.value);
      const Place place = add_dense(Buffer::Kind::output, static_cast<int>(plan_.outputs.size()), type);
      plan_.outputs.push_back(type);
      if (analysis_.is_source(output.value.node) || !places_.emplace(output.value, place).second) {
        copied.emplace_back(output.value, place);
      }
    }
    for (int id = 0; id < analysis_.size(); ++id) {
      if (roles_[id].stored && !roles_[id].rides && !done_early_.contains(id)) add_steps(id);
      written_ = id + 1;
      if (roles_[id].stored && options_.backend.looks_up_rows()) put_channels_last_if_sampled(id);
    }
    for (const auto& [value, place] : copied) write(value, place);
    if (draws_) count_run(*draws_);
    return std::move(plan_);
  }

 private:
  void add_steps(int id) {
    const Node& node = analysis_.node(id);
    const Role& role = roles_[id];
    if (const auto* input = std::get_if<op::Input>(&node.op)) {
      places_[{id}] = add_dense(Buffer::Kind::input, input->index, node.results[0]);
    } else if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
      places_[{id}] = add_dense(Buffer::Kind::constant, static_cast<int>(plan_.constants.size()), node.results[0]);
      plan_.constants.push_back(constant->value);
    } else if (is<op::Draws>(node.op)) {
      draws_ = places_[{id}] = add_dense(Buffer::Kind::draws, 0, node.results[0]);
    } else if (runs_on_host(node.op)) {
      add_host_step(id);
    } else if (is_algorithm(node.op)) {
      add_algorithm_step(id);
    } else if (role.assembled) {
      assemble(id);
    } else if (role.chain.empty() && analysis_.is_elementwise(id)) {
      add_elementwise_step(id);
    } else {
      add_chain_step(role.chain.empty() ? std::vector{id} : role.chain);
    }
  }

  void put_channels_last_if_sampled(int id) {
    if (analysis_.node(id).results.size() != 1 || roles_[id].rides || !is_sampled(analysis_, id)) return;
    const Operand operand = places_.at({id}).operand;
    if (operand.strides[1] == 1 || operand.constant) return;
    const Place copy = add_scratch(operand.dtype, operand.shape, {channels_last(operand.shape.size())});
    write({id}, copy);
    places_[{id}] = copy;
  }

  /// On the device, so that a graph that is only replayed draws afresh too.
  void count_run(const Place& draws) {
    NestBuilder nest({1});
    nest.store(0, {0}, nest.reload(0, DType::u64, {0}) + 1);
    add_step({.task = {.nest = nest.finish(), .outputs = {draws.operand}}, .outputs = {draws.buffer}});
  }

  void add_chain_step(const std::vector<int>& chain) {
    const Node& root = analysis_.node(chain[0]);
    std::vector<Place> operands, results;
    if (const int cast = chain.size() == 1 ? widening_after_attention(chain[0]) : -1; cast >= 0) {
      places_[{chain[0]}] = place({cast});
      done_early_.insert(cast);
    }
    for (int input = 0; is_heavy(root.op) && input < std::ssize(root.inputs); ++input) {
      operands.push_back(heavy_operand(chain[0], input));
    }
    for (int result = 0; result < std::ssize(root.results); ++result) results.push_back(place({chain.back(), result}));
    if (const auto* custom = std::get_if<op::Custom>(&root.op); custom != nullptr && custom->updates) {
      write(root.inputs[0], results[0]);
    }
    const int passenger = roles_[chain.back()].passenger;
    if (passenger >= 0) results.push_back(place({passenger}));
    Fused fused = fuse_chain(analysis_, memory_, chain, operands, results, passenger);
    if (fused.task.anchor) {
      fused.task.operand_type = precisions_.multiplied[chain[0]];
      fused.task.tf32 = precisions_.tf32[chain[0]];
    }
    const bool is_known =
        is<op::Pool, op::Moments>(root.op) || (is<op::Softmax>(root.op) && options_.backend.knows_softmax());
    if (is_known && chain.size() == 1 && memory_(root.inputs[0]) != nullptr) {
      fused.task.meaning = root.op;
    }
    note_spare_rows(chain[0], fused.task.anchor ? fused.task.nest.axes : stored_at(analysis_.nest(chain[0])), fused);
    add_step(std::move(fused));
  }

  /// An attention with no epilogue can store its result in the wider type of an output. -1 if there is none.
  int widening_after_attention(int id) const {
    if (!is<op::Attention>(analysis_.node(id).op) || analysis_.users(id).size() != 1) return -1;
    const int user = analysis_.users(id)[0];
    if (user == kGraphOutput || !analysis_.is_output(user)) return -1;
    const auto* map = std::get_if<op::Map>(&analysis_.node(user).op);
    return map != nullptr && map->fn == Fn::cast && analysis_.node(user).results[0].dtype == DType::f32 ? user : -1;
  }

  /// A value that repeats along an axis, as an attention mask does, is stored once and read with a stride of zero.
  void add_elementwise_step(int id) {
    const Shape& shape = analysis_.node(id).results[0].shape;
    if (places_.contains({id}) || roles_[id].container >= 0) return write({id}, place({id}));
    const Place nowhere{.operand = packed(precisions_.stored[id], shape, layouts_[id].order)};
    const Shape distinct = without_repeats(fuse_value(analysis_, memory_, {id}, shape, nowhere).task.nest, shape);
    Place to = add_scratch(precisions_.stored[id], distinct, layouts_[id]);
    write({id}, to);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (distinct[axis] != shape[axis]) to.operand.strides[axis] = 0;
    }
    to.operand.shape = shape;
    places_[{id}] = to;
  }

  void assemble(int id) {
    const Node& node = analysis_.node(id);
    Expr start = 0;
    for (const ValueId input : node.inputs) {
      const Place slice = slice_of(id, start, graph_.type(input).shape);
      const Place* written = memory_(input);
      const bool is_there =
          written != nullptr && written->buffer == slice.buffer && same_addresses(written->operand, slice.operand);
      if (!is_there) write(input, slice);
      start = start + slice.operand.shape[std::get<op::Concat>(node.op).axis];
    }
  }

  void add_algorithm_step(int id) {
    const Node& node = analysis_.node(id);
    Fused fused{{.operand_type = precisions_.multiplied[id], .tf32 = precisions_.tf32[id], .algorithm = node.op}};
    fused.origins = node.origins;
    for (const ValueId input : node.inputs) {
      const Type& type = graph_.type(input);
      std::optional<Place> source = find_through_views(input);
      if (!source || !is_dense(source->operand, type)) {
        source = add_dense(Buffer::Kind::scratch, 0, type);
        write(input, *source);
      }
      fused.task.inputs.push_back({type.dtype, type.shape, dense_strides(type.shape), 0, source->operand.constant});
      fused.inputs.push_back(source->buffer);
    }
    for (int result = 0; result < std::ssize(node.results); ++result) {
      const Place to = place({id, result});
      fused.task.outputs.push_back(to.operand);
      fused.outputs.push_back(to.buffer);
    }
    add_step(std::move(fused));
  }

  void add_host_step(int id) {
    const Node& node = analysis_.node(id);
    Step step{.host_op = node.op, .origins = node.origins};
    const auto take_body = [&](std::shared_ptr<const Graph>& body) {
      step.bodies.push_back(
          std::make_shared<Plan>(with_setup(Scheduler(*std::exchange(body, nullptr), options_).run(true))));
    };
    if (auto* branch = std::get_if<op::If>(&*step.host_op)) {
      take_body(branch->then_branch);
      take_body(branch->else_branch);
    }
    if (auto* loop = std::get_if<op::Loop>(&*step.host_op)) {
      step.is_counted = always_goes_on(*loop->body);
      take_body(loop->body);
    }

    for (const ValueId input : node.inputs) {
      const Type& type = graph_.type(input);
      Place source = *memory_(input);
      if (plan_.buffers[source.buffer].type != type || !is_dense(source.operand, type)) {
        source = add_dense(Buffer::Kind::scratch, 0, type);
        write(input, source);
      }
      step.inputs.push_back(source.buffer);
    }
    for (int result = 0; result < std::ssize(node.results); ++result)
      step.outputs.push_back(place({id, result}).buffer);
    plan_.steps.push_back(std::move(step));
  }

  /// Where a heavy node reads an input: through strides if it can, and otherwise from a copy.
  Place heavy_operand(int id, int input) {
    const Node& heavy = analysis_.node(id);
    const ValueId value = heavy.inputs[input];
    const DType dtype = operand_type(graph_, heavy, input, precisions_.multiplied[id]);
    const auto fits = [&](const Place& place) { return suits(graph_, heavy, input, place.operand, dtype); };
    if (const auto direct = find_through_views(value); direct && fits(*direct)) return *direct;
    if (const auto copy = copies_.find(value); copy != copies_.end() && fits(copy->second)) return copy->second;

    const Type& type = graph_.type(value);
    const auto order = preferred_order(graph_, heavy, input);
    const Place copy = add_scratch(order && is_float(type.dtype) ? dtype : type.dtype, type.shape,
                                   {order.value_or(row_major(type.shape.size()))});
    write(value, copy);
    return copies_[value] = copy;
  }

  std::optional<Place> find_through_views(ValueId value) const {
    if (const Place* written = memory_(value)) return *written;
    if (!analysis_.is_alias(value.node)) return std::nullopt;
    const auto base = find_through_views(graph_.producer(value).inputs[0]);
    const auto operand = base ? through_view(base->operand, analysis_.nest(value.node)) : std::nullopt;
    return operand ? std::optional(Place{base->buffer, *operand}) : std::nullopt;
  }

  /// Where a value is to be written.
  Place place(ValueId value) {
    if (const auto found = places_.find(value); found != places_.end()) return found->second;
    const Type& type = graph_.type(value);
    const Node& node = graph_.producer(value);
    if (const int concat = roles_[value.node].container; concat >= 0) {
      const Node& container = analysis_.node(concat);
      Expr start = 0;
      for (auto input = container.inputs.begin(); *input != value; ++input) {
        start = start + graph_.type(*input).shape[std::get<op::Concat>(container.op).axis];
      }
      return places_[value] = slice_of(concat, start, type.shape);
    }
    if (is_opaque(node.op) || value.result > 0) return places_[value] = add_dense(Buffer::Kind::scratch, 0, type);
    return places_[value] = add_scratch(precisions_.stored[value.node], type.shape, layouts_[value.node]);
  }

  Place slice_of(int concat, const Expr& start, const Shape& shape) {
    Place slice = place({concat});
    Operand& operand = slice.operand;
    operand.offset = operand.offset + start * operand.strides[std::get<op::Concat>(analysis_.node(concat).op).axis];
    operand.shape = shape;
    return slice;
  }

  const Cache* cache_in(const Buffer& buffer) const {
    if (buffer.kind != Buffer::Kind::input && buffer.kind != Buffer::Kind::output) return nullptr;
    const auto found = std::ranges::find(plan_.caches, buffer.index,
                                         buffer.kind == Buffer::Kind::input ? &Cache::input : &Cache::output);
    return found == plan_.caches.end() ? nullptr : &*found;
  }

  Place add_dense(Buffer::Kind kind, int index, const Type& type) {
    plan_.buffers.push_back({kind, index, type});
    Operand operand = packed(type.dtype, type.shape, row_major(type.shape.size()));
    operand.constant = kind == Buffer::Kind::constant;
    if (const Cache* cache = cache_in(plan_.buffers.back())) operand.strides = strides_of(*cache, type.shape);
    return {static_cast<int>(plan_.buffers.size()) - 1, operand};
  }

  Place add_scratch(DType dtype, const Shape& shape, const Layout& layout) {
    Shape padded = shape;
    if (!shape.empty()) {
      Expr& row = padded[layout.order.back()];
      row = ceil_div(row, layout.row_multiple) * layout.row_multiple;
    }
    return {add_dense(Buffer::Kind::scratch, 0, {dtype, padded}).buffer,
            packed(dtype, shape, layout.order, layout.row_multiple)};
  }

  void write(ValueId value, const Place& to) {
    Fused fused = fuse_value(analysis_, memory_, value, to.operand.shape, to);
    note_spare_rows(value.node, fused.task.nest.axes, fused);
    add_step(std::move(fused));
    const Cache* cache = cache_in(plan_.buffers[to.buffer]);
    plan_.steps.back().copies_cache = cache != nullptr && value == graph_.inputs[cache->input].value;
  }

  /// For a step whose points each make the element `at` of a node's result, and what follows from that element alone.
  void note_spare_rows(int id, const Coords& at, Fused& fused) const {
    const auto& [counts, row_axes] = options_.spare_rows;
    if (!row_axes.contains(id) || is<op::Attention>(analysis_.node(id).op)) return;
    Ints own;
    for (const std::int64_t axis : row_axes.at(id)) {
      const Atom* variable = at[axis].atom();
      if (variable == nullptr || variable->a != analysis_.node(id).results[0].shape[axis]) return;
      own.push_back(variable->id);
    }
    const auto& [buffer, all] = places_.at(counts);
    fused.task.row_axes = std::move(own);
    fused.task.inputs.push_back({all.dtype, {1}, {1}, all.address({all.shape[0] - 1})});
    fused.inputs.push_back(buffer);
  }

  void add_step(Fused fused) {
    const auto [routine, is_new] = routines_.try_emplace(text(fused.task), static_cast<int>(plan_.routines.size()));
    if (is_new) plan_.routines.push_back({.task = std::move(fused.task)});
    plan_.steps.push_back({.routine = routine->second,
                           .inputs = std::move(fused.inputs),
                           .outputs = std::move(fused.outputs),
                           .origins = std::move(fused.origins)});
  }

  const Graph& graph_;
  const ScheduleOptions& options_;
  const Analysis analysis_;
  const Precisions precisions_;
  const std::vector<Layout> layouts_;
  const std::vector<Role> roles_;

  Plan plan_;
  std::map<ValueId, Place> places_;
  std::map<ValueId, Place> copies_;  ///< Second copies, in the form that a heavy node needed.
  std::set<int> done_early_;
  std::optional<Place> draws_;
  int written_ = 0;  ///< The nodes before this one have had their steps.
  const Memory memory_ = [this](ValueId value) {
    return value.node < written_ && roles_[value.node].stored ? &places_.at(value) : nullptr;
  };
  std::unordered_map<std::string, int> routines_;
};

}  // namespace

Plan schedule(const Graph& graph, const ScheduleOptions& options) {
  return with_setup(Scheduler(graph, options).run(false));
}

}  // namespace ingot
