#pragma once

#include "cpu/heavy/chain.h"

namespace ingot::cpu {

/// The coordinates of one row of an anchor's result: all but the column.
using RowCoords = std::array<std::int64_t, 8>;

/// Where an anchor's result goes. The kernel applies chain() itself and then calls complete(). For an epilogue that is
/// no chain, chain() is a plain store to the workspace, and complete() runs the interpreter from there.
class Epilogue {
 public:
  /// Uses the chain that the task's Nest matches.
  Epilogue(const Task& task, const Bindings& symbols, int threads, Workspace& workspace);
  /// For a kernel that cannot apply every chain, and so passes nothing for some.
  Epilogue(const Task& task, const Bindings& symbols, std::optional<Chain> chain, int threads, Workspace& workspace);

  /// The axis of the anchor's result that kernels treat as last: a convolution's channels.
  static int column_axis(const Task& task);

  const Chain& chain() const { return chain_; }
  /// The result's, with the columns last.
  const Ints& shape() const { return chain_.destination.view.shape; }
  void* data(const Placed& placed, const Launch& launch) const;
  void complete(const Launch& launch) const;

 private:
  Chain chain_;
  std::optional<BoundKernel> rest_;
  Region<float> result_;
  Region<std::byte> rest_workspace_;
  Region<void*> rest_buffers_;
};

/// Builds the Finish for one block of rows after another.
class BlockFinish {
  static constexpr int kMostColumns = 2 * kMaxPostOps + 1;

 public:
  /// The size of the `table` for blocks of up to `rows`.
  static constexpr std::int64_t table_size(std::int64_t rows) { return (kMostColumns + 1) * rows; }

  BlockFinish(const Epilogue& epilogue, const Launch& launch, std::int64_t* table, std::int64_t most_rows);

  /// Adds `count` rows to the block: the one at `first`, then every `step`th along the last axis of rows.
  void add_rows(const RowCoords& first, std::int64_t count, std::int64_t step = 1);
  Finish& finish() { return finish_; }

 private:
  struct Column {
    const Placed* placed;
    std::int64_t* offsets;
  };
  Finish finish_;
  std::array<Column, kMostColumns> columns_{};
  int column_count_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace ingot::cpu
