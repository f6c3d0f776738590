#pragma once

#include <map>
#include <span>

#include "ingot/options.h"
#include "ingot/plugin.h"
#include "ir/graph.h"

namespace ingot {

/// What a build's profiles say of the graph's symbols. One state serves a plugin in every profile, so the bounds are
/// those of all the profiles together.
class ProfileSizes {
 public:
  ProfileSizes() = default;
  /// Needs only the graph's inputs. A range that does not suit its input is passed over, for the build to refuse.
  ProfileSizes(const Graph& graph, std::span<const Profile> profiles);

  ingot_range range_of(const Expr& dimension) const;

 private:
  using Symbols = std::map<int, ingot_range>;
  std::vector<Symbols> profiles_;
};

}  // namespace ingot
