// Attention, one head at a time: its keys and values are packed into panels, and then serve a few queries at once.
#include <algorithm>
#include <limits>

#include "cpu/heavy/epilogue.h"
#include "cpu/heavy/methods.h"
#include "cpu/host/threads.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/rows.h"

namespace ingot::cpu {
namespace {

constexpr std::int64_t kQueriesAtOnce = 24;
/// So few queries read the keys and values where they are, since packing them would take longer.
constexpr std::int64_t kFewQueries = 3;

/// Packs matrix[depth, columns], in which one of the strides is 1, into panels.
void pack(const float* matrix, std::int64_t depth, std::int64_t depth_stride, std::int64_t columns,
          std::int64_t column_stride, int panel, float* to) {
  for (std::int64_t first = 0; first < columns; first += panel, to += depth * panel) {
    const std::int64_t width = std::min<std::int64_t>(panel, columns - first);
    if (width < panel) std::fill_n(to, depth * panel, 0.f);
    if (column_stride == 1) {
      for (std::int64_t k = 0; k < depth; ++k) std::copy_n(matrix + k * depth_stride + first, width, to + k * panel);
      continue;
    }
    row_kernels().transpose({matrix + first * column_stride, width, depth, column_stride}, to, panel);
  }
}

class Attention {
 public:
  Attention(const Task& task, const Bindings& symbols, int threads, Workspace& workspace)
      : op_(std::get<op::Attention>(*task.anchor)),
        shifts_(task.anchor_inputs > kBias && !is_float(task.inputs[kBias].dtype)),
        limit_(thread_limit(threads)),
        epilogue_(task, symbols, threads, workspace) {
    for (int i = 0; i < task.anchor_inputs; ++i) {
      const View view = View::of(task.inputs[i], symbols);
      inputs_.emplace_back(i, view, view.has_dense_rows(), threads, workspace);
      views_.push_back(inputs_.back().view().broadcastable(4));
    }
    keys_ = views_[kKeys].shape[2];
    horizon_ = op_.horizon.empty() ? keys_ : op_.horizon[0].evaluate(symbols);
    key_size_ = views_[kKeys].shape[3];
    value_size_ = views_[kValues].shape[3];
    const std::int64_t queries = epilogue_.shape()[2];
    queries_ = {queries, std::min(divide_up(2 * limit_, heads()), divide_up(queries, kQueriesAtOnce))};
    scores_stride_ = round_up(keys_, kWidestPanel) | 16;
    packs_ = queries > kFewQueries;
    packed_keys_ = workspace.reserve<float>(packs_ ? round_up(keys_, gemm_.panel) * key_size_ : 0, limit_);
    packed_values_ = workspace.reserve<float>(round_up(value_size_, gemm_.panel) * (packs_ ? keys_ : 1), limit_);
    scores_ = workspace.reserve<float>(kQueriesAtOnce * scores_stride_, limit_);
  }

  void operator()(const Launch& launch) const {
    Data data{};
    for (std::size_t i = 0; i < inputs_.size(); ++i) data[i] = inputs_[i].fetch(launch);
    for_each_item(thread_share(launch.threads, limit_), heads() * queries_.parts,
                  [&](std::int64_t item, int thread) { run(item, data, launch, thread); });
    epilogue_.complete(launch);
  }

 private:
  enum Input : std::uint8_t { kQueries, kKeys, kValues, kBias };
  using Data = std::array<const float*, 4>;

  /// Over the whole batch.
  std::int64_t heads() const { return epilogue_.shape()[0] * epilogue_.shape()[1]; }

  const float* row_of(const Data& data, Input input, const RowCoords& at) const {
    const Ints& strides = views_[input].strides;
    return data[input] + (at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2]);
  }

  /// The first keys or values of a query's group.
  Rows<const float> rows_of(const Data& data, Input input, const RowCoords& query, std::int64_t count) const {
    const View& view = views_[input];
    return {row_of(data, input, {query[0], query[1] / (epilogue_.shape()[1] / view.shape[1])}), count, view.shape[3],
            view.strides[2]};
  }

  void run(std::int64_t item, const Data& data, const Launch& launch, int thread) const {
    const std::int64_t heads = epilogue_.shape()[1], part = item % queries_.parts;
    const std::int64_t batch = item / queries_.parts / heads, head = item / queries_.parts % heads;
    if (packs_) {
      const Rows<const float> keys = rows_of(data, kKeys, {batch, head}, keys_),
                              values = rows_of(data, kValues, {batch, head}, keys_);
      pack(keys.data, key_size_, 1, keys_, keys.stride, gemm_.panel, packed_keys_.in(launch, thread));
      pack(values.data, keys_, values.stride, value_size_, 1, gemm_.panel, packed_values_.in(launch, thread));
    }
    const std::int64_t count = queries_.size(part);
    for (std::int64_t done = 0; done < count; done += kQueriesAtOnce) {
      attend({batch, head, queries_.begin(part) + done}, std::min(kQueriesAtOnce, count - done), data, launch, thread);
    }
  }

  void attend(const RowCoords& first, std::int64_t rows, const Data& data, const Launch& launch, int thread) const {
    float* scores = scores_.in(launch, thread);
    const float shift = shifts_ ? std::min(*row_of(data, kBias, {first[0]}), static_cast<float>(keys_)) : 0;
    const std::int64_t horizon = horizon_ + static_cast<std::int64_t>(shift);
    const auto keys_seen = [&](std::int64_t row) { return std::min(keys_, first[2] + row + horizon + 1); };
    const std::int64_t keys = keys_seen(rows - 1);
    for (std::int64_t row = 0; row < rows && !packs_; ++row) {
      row_kernels().dots(row_of(data, kQueries, {first[0], first[1], first[2] + row}),
                         rows_of(data, kKeys, first, keys), scores + row * scores_stride_);
    }
    for (std::int64_t key = 0; key < keys && packs_; key += gemm_.panel) {
      gemm_.multiply({.a = row_of(data, kQueries, first),
                      .a_stride = views_[kQueries].strides[2],
                      .b = packed_keys_.in(launch, thread) + key * key_size_,
                      .sums = scores + key,
                      .sums_stride = scores_stride_,
                      .rows = rows,
                      .depth = key_size_});
    }

    float scales[kQueriesAtOnce];
    std::int64_t scale_offsets[kQueriesAtOnce];
    const bool biased = inputs_.size() > kBias && !shifts_;
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* bias = biased ? row_of(data, kBias, {first[0], first[1], first[2] + row}) : nullptr;
      std::fill_n(scores + row * scores_stride_ + keys_seen(row), keys - keys_seen(row), 0.F);
      const float sum =
          elementwise_.softmax_terms(scores + row * scores_stride_, keys_seen(row), static_cast<float>(op_.scale), bias,
                                     biased ? views_[kBias].strides[3] : 0);
      // An empty row's terms are zeros, which an infinite scale turns into NaN.
      scales[row] = sum == 0 && (op_.zero_empty_rows || keys_ == 0) ? 0 : 1 / sum;
      scale_offsets[row] = row;
    }

    std::int64_t table[BlockFinish::table_size(kQueriesAtOnce)];
    BlockFinish results(epilogue_, launch, table, kQueriesAtOnce);
    results.add_rows(first, rows);
    // Attention's own epilogue has no post-ops.
    Finish& finish = results.finish();
    finish.count = 1;
    finish.ops[0] = {PostOp::Kind::multiply};
    finish.operands[0] = {scales, scale_offsets, 0};
    for (std::int64_t row = 0; row < rows && !packs_; ++row) {
      float* const sums = packed_values_.in(launch, thread);
      std::fill_n(sums, round_up(value_size_, gemm_.panel), 0.F);
      row_kernels().add_weighted(scores + row * scores_stride_, rows_of(data, kValues, first, keys), sums);
      for (std::int64_t column = 0; column < value_size_; column += gemm_.panel)
        gemm_.finish(finish, sums + column, row, 1, column);
    }
    for (std::int64_t column = 0; column < value_size_ && packs_; column += gemm_.panel) {
      gemm_.multiply({.a = scores,
                      .a_stride = scores_stride_,
                      .b = packed_values_.in(launch, thread) + column * keys_,
                      .rows = rows,
                      .depth = keys,
                      .finish = &finish,
                      .column = column});
    }
  }

  const GemmKernels& gemm_ = gemm_kernels();
  const ElementwiseKernels& elementwise_ = elementwise_kernels();
  op::Attention op_;
  bool shifts_;  // Its fourth input adds to the horizon, and is no bias.
  int limit_;
  Epilogue epilogue_;
  std::vector<Source> inputs_;
  std::vector<View> views_;
  std::int64_t keys_, horizon_, key_size_, value_size_, scores_stride_;
  bool packs_;
  Split queries_;  ///< Those of one head are shared out only if there are few heads.
  Region<float> packed_keys_, packed_values_, scores_;
};

}  // namespace

bool suits_attention(const Task& task) { return is<op::Attention>(*task.anchor); }

Binder load_attention(const Task& task, Constants /*constants*/) {
  return [&task](const Bindings& symbols, int threads) {
    Workspace workspace;
    Attention attention(task, symbols, threads, workspace);
    return BoundKernel{workspace.bytes(), std::move(attention)};
  };
}

}  // namespace ingot::cpu
