#include "common/command_line.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <optional>

#include "base/platform/platform.h"
#include "ingot/text.h"

namespace ingot_tools {
namespace {

/// The Levenshtein distance, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == std::tolower(b[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

bool needs_value(const Flag& flag) { return !flag.value.empty() && !flag.value.starts_with('['); }

std::string usage_of(const Flag& flag) {
  if (flag.value.starts_with('[')) return fmt::format("--{}[={}", flag.name, flag.value.substr(1));
  return fmt::format("--{}{}{}", flag.name, flag.value.empty() ? "" : "=", flag.value);
}

[[noreturn]] void fail_unknown(const CommandLine& line, std::string_view argument, std::string_view name) {
  if (!argument.starts_with('-'))
    fail("Unknown option: {} (a value follows its flag after =, as in {})", argument,
         usage_of(line.groups[0].flags[0]));
  std::vector<std::pair<std::size_t, std::string>> candidates;
  for (const FlagGroup& group : line.groups) {
    const std::size_t handicap = group.title.empty() ? 1 : 0;  // Ours win a tie.
    for (const Flag& flag : group.flags)
      candidates.emplace_back(edit_distance(name, flag.name) + handicap, usage_of(flag));
  }
  fail("Unknown option: {} (the nearest is {}; see --help)", argument, std::ranges::min(candidates).second);
}

/// Its name without the dashes, and what follows the first =.
std::pair<std::string_view, std::optional<std::string_view>> split_argument(std::string_view argument) {
  argument.remove_prefix(std::min(argument.find_first_not_of('-'), argument.size()));
  const std::size_t equals = argument.find('=');
  if (equals == std::string_view::npos) return {argument, std::nullopt};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

std::pair<const FlagGroup*, const Flag*> look_up(const CommandLine& line, std::string_view name) {
  for (const FlagGroup& group : line.groups) {
    for (const Flag& flag : group.flags) {
      if (ingot::matches(flag.name, name)) return {&group, &flag};
    }
  }
  return {};
}

void apply(const Flag& flag, std::optional<std::string_view> value, Syntax syntax) {
  const bool is_switch = flag.value.empty(), is_strict = syntax == Syntax::trtexec;
  if (is_switch && value && is_strict) fail("--{} takes no value", flag.name);
  if (needs_value(flag) && (!value || (is_strict && value->empty())))
    fail("--{} needs a value: {}", flag.name, usage_of(flag));
  try {
    flag.apply(value.value_or(is_switch ? "true" : ""));
  } catch (const ingot::Error& error) {
    if (error.code() == ingot::ErrorCode::unsupported) throw;
    fail("--{}: {}", flag.name, error.what());
  }
}

std::string help_text(const CommandLine& line) {
  std::string help(line.usage);
  for (const FlagGroup& group : line.groups) {
    if (group.title.empty()) continue;
    help += fmt::format("\n=== {} ===\n", group.title);
    for (const Flag& flag : group.flags) help += fmt::format("  {:<39}{}\n", usage_of(flag), flag.help);
  }
  return help + fmt::format("\n  {:<39}Print the release\n  {:<39}Print this text", "--version", "--help");
}

FlagGroup foreign(const std::vector<std::string_view>& names, const std::function<void(std::string_view)>& respond) {
  FlagGroup group;
  for (const auto name : names) group.flags.push_back({name, "[VALUE]", "", [=](std::string_view) { respond(name); }});
  return group;
}

}  // namespace

FlagGroup ignored(std::string_view reason, const std::vector<std::string_view>& names) {
  return foreign(names, [=](std::string_view name) { warn("--{} has no effect: {}", name, reason); });
}

FlagGroup refused(std::string_view reason, const std::vector<std::string_view>& names) {
  return foreign(names, [=](std::string_view name) {
    throw ingot::Error(ingot::ErrorCode::unsupported, fmt::format("--{} is not supported: {}", name, reason));
  });
}

void CommandLine::parse(std::span<const std::string_view> arguments) const {
  const auto take = [&] { return std::exchange(arguments, arguments.subspan(1)).front(); };
  while (!arguments.empty()) {
    const std::string_view argument = take();
    auto [name, value] = split_argument(argument);
    if (syntax == Syntax::gflags) {
      const Flag* negated = name.starts_with("no") ? look_up(*this, name.substr(2)).second : nullptr;
      if (negated != nullptr && !needs_value(*negated)) std::tie(name, value) = std::pair(negated->name, "false");
      if (!value && !arguments.empty() && !arguments[0].starts_with('-')) value = take();
    }
    const auto [group, flag] = look_up(*this, name);
    if (flag == nullptr || !argument.starts_with(syntax == Syntax::gflags ? "-" : "--"))
      fail_unknown(*this, argument, name);
    apply(*flag, value, syntax);
    if (group->given != nullptr) group->given->push_back(argument);
  }
}

int CommandLine::run(int argc, char** argv, const std::function<bool()>& work) const {
  ingot::platform::prepare_console();
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  const auto has = [&](std::string_view argument) { return std::ranges::count(arguments, argument) > 0; };
  if (arguments.empty() || has("--help") || has("-help") || has("-h") || has("--version")) {
    std::puts((has("--version") ? fmt::format("{} {}", program, ingot::version()) : help_text(*this)).c_str());
    return EXIT_SUCCESS;
  }
  announce(program, fmt::to_string(fmt::join(argv, argv + argc, " ")));
  try {
    parse(arguments);
    return conclude(work());
  } catch (const std::bad_alloc&) {
    print(ingot::Severity::error, "Out of host memory");
  } catch (const std::exception& error) {
    print(ingot::Severity::error, error.what());
  }
  return conclude(false);
}

}  // namespace ingot_tools
