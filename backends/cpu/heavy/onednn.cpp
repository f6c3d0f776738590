// MatMul and Conv as oneDNN primitives.
#include <algorithm>
#include <dnnl.hpp>
#include <dnnl_threadpool.hpp>
#include <limits>
#include <map>

#include "base/fork.h"
#include "cpu/heavy/epilogue.h"
#include "cpu/heavy/methods.h"
#include "cpu/host/threads.h"
#include "cpu/nest/interpreter.h"
#include "lower/lower.h"

namespace ingot::cpu {
namespace {

using Desc = dnnl::memory::desc;
constexpr auto kF32 = dnnl::memory::data_type::f32;

Desc describe(const View& view) { return {view.shape, kF32, view.strides}; }

/// Runs oneDNN's loops on the threads that Ingot's own kernels use.
class Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  /// oneDNN fits the primitives that this thread makes from now on to that number.
  void resize(int threads) {
    threads_ = threads;
    dnnl_threadpool_interop_set_max_concurrency(threads);
  }

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return is_sharing_items(); }
  std::uint64_t get_flags() const override { return 0; }
  void parallel_for(int count, const std::function<void(int, int)>& work) override {
    for_each_item(threads_, count, [&](std::int64_t item, int /*thread*/) { work(static_cast<int>(item), count); });
  }
  void wait() override {}

 private:
  int threads_ = 1;
};

/// A convolution's weights as oneDNN orders them: [groups, filters, channels, window...], with no axis for one group.
View library_order(View weights, const op::Conv& conv) {
  if (conv.groups > 1) {
    weights.shape[0] /= conv.groups;
    weights.strides.insert(weights.strides.begin(), weights.shape[0] * weights.strides[0]);
    weights.shape.insert(weights.shape.begin(), conv.groups);
  }
  const int first = conv.groups > 1 ? 1 : 0;
  return conv.transposed ? weights.move_axis(first, first + 1) : weights;
}

/// What all the contexts of one step share: constant weights, in each layout that a primitive has asked for.
class SharedWeights {
 public:
  explicit SharedWeights(const void* data) : data_(data) {}

  const dnnl::engine& engine() const { return engine_; }

  /// Only under lock_against_forks().
  dnnl::memory in_layout(const Desc& layout, const View& view, const dnnl::stream& stream) {
    for (const dnnl::memory& known : packed_) {
      if (known.get_desc() == layout) return known;
    }
    const View dense = View::dense(view.shape);
    dnnl::memory plain(describe(dense), engine_), packed(layout, engine_);
    run_once(copy_task(view, dense), data_, plain.get_data_handle());
    dnnl::reorder(plain, packed).execute(stream, plain, packed);
    return packed_.emplace_back(packed);
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  const void* data_;
  std::vector<dnnl::memory> packed_;
};

/// The operand as a dense tensor of extent 1 wherever it is broadcast, in the forms that fast primitives take: one
/// value, one for each column, or one for each result.
std::optional<View> as_operand(const View& view) {
  Ints shape(view.rank(), 1);
  if (view.strides.back() != 0) shape.back() = view.shape.back();
  if (view.steps_like(View::dense(shape).broadcastable(view.rank()))) return View::dense(shape);
  return view.is_dense() ? std::optional(View::dense(view.shape)) : std::nullopt;
}

std::optional<Chain> library_chain(const Task& task, const Bindings& symbols) {
  std::optional<Chain> chain = match_chain(task, symbols, Epilogue::column_axis(task));
  if (!chain || !chain->is_basic() || !chain->destination.view.is_dense() || !chain->destination.tables.empty())
    return {};
  const auto fits = [](const Chain::Link& link) {
    return !link.op.has_operand() || (link.operand.tables.empty() && as_operand(link.operand.view));
  };
  return std::ranges::all_of(chain->links, fits) ? chain : std::nullopt;
}

void append_eltwise(dnnl::post_ops& ops, PostOp op) {
  using Kind = PostOp::Kind;
  using enum dnnl::algorithm;
  constexpr std::pair<Kind, dnnl::algorithm> kAlgorithms[] = {
      {Kind::linear, eltwise_linear},       {Kind::clip, eltwise_clip},     {Kind::leaky, eltwise_relu},
      {Kind::hardswish, eltwise_hardswish}, {Kind::swish, eltwise_swish},   {Kind::sigmoid, eltwise_logistic},
      {Kind::tanh, eltwise_tanh},           {Kind::gelu, eltwise_gelu_erf}, {Kind::gelu_tanh, eltwise_gelu_tanh}};
  const auto* found = std::ranges::find(kAlgorithms, op.kind, &std::pair<Kind, dnnl::algorithm>::first);
  ops.append_eltwise(found->second, op.kind == Kind::swish ? 1 : op.alpha, op.beta);
}

/// One step at one set of shapes.
class Call {
 public:
  Call(const Task& task, SharedWeights& shared, const Bindings& symbols, int threads)
      : conv_(std::get_if<op::Conv>(&*task.anchor)),
        column_axis_(Epilogue::column_axis(task)),
        shared_(shared),
        limit_(thread_limit(threads)),
        epilogue_(task, symbols, library_chain(task, symbols), threads, workspace_) {
    const int rank = static_cast<int>(task.nest.axes.size());
    const View x = View::of(task.inputs[0], symbols).move_axis(column_axis_, -1).broadcastable(rank);
    x_.emplace(0, x, x.is_dense(), threads, workspace_);
    x_desc_ = logical(View::dense(x.shape));

    weights_ = View::of(task.inputs[1], symbols);
    weights_ = conv_ ? library_order(weights_, *conv_) : weights_.broadcastable(rank);
    if (!is_fixed(task.inputs[1])) {
      const View transposed = View::dense(weights_.move_axis(-2, -1).shape).move_axis(-2, -1);
      const bool use_transposed = !conv_ && weights_.dtype == DType::f32 && weights_.steps_like(transposed);
      varying_weights_.emplace(1, weights_, use_transposed || weights_.is_dense(), threads, workspace_);
      weights_ = use_transposed ? transposed : View::dense(weights_.shape);
    }
    if (conv_) pads_ = evaluate(conv_->window.pads_before, symbols);
    describe_post_ops();
  }

  /// False if oneDNN has no primitive for these shapes.
  bool prepare() {
    const Primitive* primitive = primitive_for(limit_);
    if (!primitive) return false;
    scratchpad_bytes_ = primitive->arguments.at(DNNL_ARG_SCRATCHPAD).get_desc().get_size();
    scratchpad_ = workspace_.reserve<std::byte>(scratchpad_bytes_);
    return true;
  }

  std::size_t workspace_bytes() const { return workspace_.bytes(); }

  void launch(const Launch& launch) {
    const int team = thread_share(launch.threads, limit_);
    Primitive* primitive = primitive_for(team);
    if (!primitive) primitive = primitive_for(limit_);
    pool_.resize(primitive->threads);
    auto& arguments = primitive->arguments;
    arguments.at(DNNL_ARG_SRC).set_data_handle(x_->fetch(launch));
    arguments.at(DNNL_ARG_DST).set_data_handle(epilogue_.data(epilogue_.chain().destination, launch));
    arguments.at(DNNL_ARG_SCRATCHPAD).set_data_handle(scratchpad_.in(launch));
    for (const Extra& extra : extras_)
      arguments.at(extra.argument).set_data_handle(epilogue_.data(*extra.placed, launch));
    if (varying_weights_) primitive->plain_weights.set_data_handle(varying_weights_->fetch(launch));
    if (primitive->reorder)
      primitive->reorder.execute(stream_, primitive->plain_weights, arguments.at(DNNL_ARG_WEIGHTS));
    primitive->run.execute(stream_, arguments);
    epilogue_.complete(launch);
  }

 private:
  /// A primitive keeps the number of threads that it was made for.
  struct Primitive {
    int threads;
    dnnl::primitive run;
    std::unordered_map<int, dnnl::memory> arguments;
    dnnl::memory plain_weights;
    dnnl::reorder reorder;  ///< From `plain_weights`, if they vary and are not in the layout wanted.
  };
  /// The bias, or the operand of a post-op.
  struct Extra {
    int argument;
    Desc desc;
    const Placed* placed;
  };

  Desc logical(const View& columns_last) const { return describe(columns_last.move_axis(-1, column_axis_)); }

  void describe_post_ops() {
    dnnl::post_ops ops;
    const std::int64_t columns = epilogue_.shape().back();
    for (const Chain::Link& link : epilogue_.chain().links) {
      if (!link.op.has_operand()) {
        append_eltwise(ops, link.op);
        continue;
      }
      const View operand = *as_operand(link.operand.view);
      const bool adds = link.op.kind == PostOp::Kind::add;
      if (adds && &link == epilogue_.chain().links.data() && operand.count() == columns &&
          operand.shape.back() == columns) {
        bias_desc_ = describe(conv_ ? View::dense({columns}) : operand);
        extras_.push_back({DNNL_ARG_BIAS, bias_desc_, &link.operand});
      } else {
        extras_.push_back(
            {DNNL_ARG_ATTR_MULTIPLE_POST_OP(ops.len()) | DNNL_ARG_SRC_1, logical(operand), &link.operand});
        ops.append_binary(adds ? dnnl::algorithm::binary_add : dnnl::algorithm::binary_mul, logical(operand));
      }
    }
    attributes_.set_post_ops(ops);
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  }

  /// Empty if there is none.
  dnnl::primitive_desc choose() const {
    const Desc result = logical(View::dense(epilogue_.shape())),
               any(weights_.shape, kF32, dnnl::memory::format_tag::any);
    const dnnl::engine& engine = shared_.engine();
    if (!conv_) {
      return dnnl::matmul::primitive_desc(engine, x_desc_, varying_weights_ ? describe(weights_) : any, bias_desc_,
                                          result, attributes_, true);
    }
    const op::Window& window = conv_->window;
    Ints gaps, pads_after;
    for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
      const std::int64_t in = x_->view().shape[axis + 1], out = epilogue_.shape()[axis + 1];
      const std::int64_t reach = (window.size[axis] - 1) * window.dilations[axis] + 1 - pads_[axis];
      gaps.push_back(window.dilations[axis] - 1);
      pads_after.push_back(conv_->transposed
                               ? (in - 1) * window.strides[axis] + reach - out
                               : std::max<std::int64_t>((out - 1) * window.strides[axis] + reach - in, 0));
    }
    const auto make = [&]<class Kind>(Kind*, dnnl::algorithm algorithm) -> dnnl::primitive_desc {
      return
          typename Kind::primitive_desc(engine, dnnl::prop_kind::forward_inference, algorithm, x_desc_, any, bias_desc_,
                                        result, window.strides, gaps, pads_, pads_after, attributes_, true);
    };
    return conv_->transposed
               ? make(static_cast<dnnl::deconvolution_forward*>(nullptr), dnnl::algorithm::deconvolution_direct)
               : make(static_cast<dnnl::convolution_forward*>(nullptr), dnnl::algorithm::convolution_direct);
  }

  /// Null if there is none, or if it needs a larger scratchpad than the one already laid out.
  Primitive* primitive_for(int threads) {
    const auto [entry, is_new] = primitives_.try_emplace(threads);
    if (is_new) entry->second = create(threads);
    return entry->second ? &*entry->second : nullptr;
  }

  std::optional<Primitive> create(int threads) {
    const auto lock = lock_against_forks();  // oneDNN's cache of primitives has locks of its own.
    pool_.resize(threads);
    const dnnl::primitive_desc chosen = choose();
    if (!chosen || chosen.scratchpad_desc().get_size() > scratchpad_bytes_) return {};
    const auto unbound = [&](const Desc& desc) { return dnnl::memory(desc, shared_.engine(), DNNL_MEMORY_NONE); };
    Primitive primitive{threads,
                        dnnl::primitive(chosen),
                        {{DNNL_ARG_SRC, unbound(x_desc_)},
                         {DNNL_ARG_DST, unbound(chosen.dst_desc())},
                         {DNNL_ARG_SCRATCHPAD, unbound(chosen.scratchpad_desc())}}};
    for (const Extra& extra : extras_) primitive.arguments[extra.argument] = unbound(extra.desc);
    dnnl::memory& weights = primitive.arguments[DNNL_ARG_WEIGHTS];
    if (!varying_weights_) {
      weights = shared_.in_layout(chosen.weights_desc(), weights_, stream_);
      return primitive;
    }
    weights = primitive.plain_weights = unbound(describe(weights_));
    if (chosen.weights_desc() != weights.get_desc()) {
      weights = dnnl::memory(chosen.weights_desc(), shared_.engine());
      primitive.reorder = dnnl::reorder(primitive.plain_weights, weights);
    }
    return primitive;
  }

  const op::Conv* conv_;  ///< Null for a MatMul.
  int column_axis_;
  SharedWeights& shared_;
  Pool pool_;
  dnnl::stream stream_ = dnnl::threadpool_interop::make_stream(shared_.engine(), &pool_);
  int limit_;
  Workspace workspace_;
  Epilogue epilogue_;
  std::optional<Source> x_, varying_weights_;
  View weights_;
  Ints pads_;
  Desc x_desc_, bias_desc_;
  dnnl::primitive_attr attributes_;
  std::vector<Extra> extras_;
  std::size_t scratchpad_bytes_ = std::numeric_limits<std::size_t>::max();
  Region<std::byte> scratchpad_;
  std::map<int, std::optional<Primitive>> primitives_;  ///< By number of threads.
};

}  // namespace

std::string onednn_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

bool suits_onednn(const Task& task) {
  const auto* conv = std::get_if<op::Conv>(&*task.anchor);
  if (conv) return conv->window.size.size() <= 3 && conv->shortcut_strides.empty();
  return is<op::MatMul>(*task.anchor) && task.nest.axes.size() <= DNNL_MAX_NDIMS;
}

Binder load_onednn(const Task& task, Constants constants) {
  return [&task, shared = std::make_shared<SharedWeights>(constants[1])](const Bindings& symbols, int threads) {
    if (View::of(task.inputs[0], symbols).count() > 0 && View::of(task.inputs[1], symbols).count() > 0) {
      const auto call = std::make_shared<Call>(task, *shared, symbols, threads);
      if (call->prepare()) return BoundKernel{call->workspace_bytes(), [call](const Launch& at) { call->launch(at); }};
    }
    return bind_nest(without_anchor(task), symbols, threads);
  };
}

}  // namespace ingot::cpu
