// The table that both the parser and the help text are made from.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "options.h"

namespace ingotexec {

using Action = std::function<void(Options&, std::string_view value)>;

struct Flag {
  std::string_view name;
  std::string_view value;  ///< What the help calls its value. Empty for a switch; in brackets if optional.
  std::string_view help;
  Action apply;
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
  bool build_only = false;  ///< These mean nothing to an engine that is loaded.
};

/// Flags of trtexec that Ingot has no use for, or cannot honour.
struct ForeignFlags {
  enum class Response { ignore, refuse };
  Response response;
  std::string_view reason;
  std::vector<std::string_view> names;
};

const std::vector<FlagGroup>& flag_groups();
const std::vector<ForeignFlags>& foreign_flags();

}  // namespace ingotexec
