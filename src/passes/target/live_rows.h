// Proves that some nodes of an encoder need to be computed only for the tokens that its masks keep.
#pragma once

#include <map>
#include <optional>

#include "ir/graph.h"

namespace ingot::passes {

/// Each token of a batch is a *row*. A value holds them along two `axes`, the batch and then the length, or along one
/// that merges those. A value that is the same for all rows has no such axes.
struct LiveRows {
  /// A node that makes each row of its result from that row of its inputs, or from the keys that a bias lets it see.
  struct Member {
    Ints axes;
    std::vector<Ints> input_axes;  ///< Those of a Map's inputs count as if they had its rank.
  };
  /// Where a node that is no member reads one, and which rows matter to it.
  struct Exit {
    enum class Kind : std::uint8_t {
      keys,     ///< Those that its bias does not hide.
      token,    ///< The one that it slices from each sequence.
      weighed,  ///< Those for which input `mask` is not zero.
      spared,   ///< Those for which it is.
    };
    Kind kind;
    int node, slot;
    Ints axes;
    int mask = 0;
  };

  Expr batch, length;
  std::map<int, Member> members;  ///< By node. No bias or mask depends on any of them.
  std::vector<Exit> exits;
};

/// Nothing if no Attention has a bias that depends only on the sequence and the key.
std::optional<LiveRows> find_live_rows(const Graph& graph);

/// Whether the input varies along any of these axes of a Map's result.
bool spans_any(const Shape& input, std::size_t rank, const Ints& axes);

}  // namespace ingot::passes
