// The table that both a program's parser and its help text are made from.
#pragma once

#include <functional>
#include <span>

#include "common/values.h"

namespace ingot_tools {

/// A switch is given "true" unless it has a value.
using Action = std::function<void(std::string_view value)>;

struct Flag {
  std::string_view name;
  std::string_view value;  ///< What the help calls its value. Empty for a switch; in brackets if optional.
  std::string_view help;
  Action apply;
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
  std::vector<std::string_view>* given = nullptr;  ///< If set, collects the arguments that use these flags.
};

// Flags of NVIDIA's programs that Ingot has no use for, or cannot honour. The help leaves them out.
FlagGroup ignored(std::string_view reason, const std::vector<std::string_view>& names);
FlagGroup refused(std::string_view reason, const std::vector<std::string_view>& names);

enum class Syntax {
  trtexec,  ///< --name=VALUE, and --switch
  gflags,   ///< Also --name VALUE, empty values, --switch=false, --noswitch, and a single dash
};

struct CommandLine {
  std::string_view program, usage;
  Syntax syntax;
  std::vector<FlagGroup> groups;

  /// Applies the arguments in order. Fails on an unknown flag or a bad value.
  void parse(std::span<const std::string_view> arguments) const;
  /// All of main(). Answers --help and --version, or else parses and calls `work`, which returns whether it passed.
  int run(int argc, char** argv, const std::function<bool()>& work) const;
};

// What most flags do: store their value in a variable, which must outlive the action.

template <class T>
Action text(T& target) {
  return [&](std::string_view value) { target = value; };
}

template <class Target, class T>
Action number(Target& target, T least, T most = std::numeric_limits<T>::max()) {
  return [=, &target](std::string_view value) { target = parse_number(value, least, most); };
}

template <class Target, class T = Target>
Action choice(Target& target, const Choices<T>& choices) {
  return [=, &target](std::string_view value) { target = parse_choice(value, choices); };
}

inline Action set(bool& target) {
  return choice(target, {{"true", true}, {"false", false}, {"yes", true}, {"no", false}, {"1", true}, {"0", false}});
}

/// For a flag that needs a function of its own.
template <class Target>
Action call(void (*function)(Target&, std::string_view), Target& target) {
  return std::bind_front(function, std::ref(target));
}

}  // namespace ingot_tools
