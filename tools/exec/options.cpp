#include "options.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "console.h"
#include "flags.h"

namespace ingotexec {
namespace {

constexpr std::string_view kUsage = R"(Usage: ingotexec --onnx=FILE [flags]
       ingotexec --loadEngine=FILE [flags]

Builds an Ingot engine from an ONNX model, or loads one, then runs and times it.
SHAPES is a list such as image:1x3x224x224,scale:scalar. FILES is a list such as image:cat.npy,scale:scale.bin,
where .npy and .pb files carry their shapes and any other file is raw bytes. A name may hold one *.
)";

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

bool is_optional(const Flag& flag) { return flag.value.starts_with('['); }

std::string usage_of(const Flag& flag) {
  if (is_optional(flag)) return fmt::format("--{}[={}", flag.name, flag.value.substr(1));
  return fmt::format("--{}{}{}", flag.name, flag.value.empty() ? "" : "=", flag.value);
}

[[noreturn]] void fail_unknown(std::string_view argument, std::string_view name) {
  if (!argument.starts_with('-'))
    fail("Unknown option: {} (a value follows its flag after =, as in --onnx=FILE)", argument);
  std::vector<std::pair<std::size_t, std::string>> candidates;
  for (const FlagGroup& group : flag_groups()) {
    for (const Flag& flag : group.flags) candidates.emplace_back(edit_distance(name, flag.name), usage_of(flag));
  }
  for (const ForeignFlags& flags : foreign_flags()) {
    for (const std::string_view other : flags.names) {
      candidates.emplace_back(edit_distance(name, other) + 1, fmt::format("--{}", other));  // Ours win a tie.
    }
  }
  fail("Unknown option: {} (the nearest is {}; see --help)", argument, std::ranges::min(candidates).second);
}

void apply(const Flag& flag, std::optional<std::string_view> value, Options& options) {
  if (flag.value.empty() && value) fail("--{} takes no value", flag.name);
  if (!flag.value.empty() && !is_optional(flag) && value.value_or("").empty())
    fail("--{} needs a value: {}", flag.name, usage_of(flag));
  try {
    flag.apply(options, value.value_or(""));
  } catch (const ingot::Error& error) {
    fail("--{}: {}", flag.name, error.what());
  }
}

/// Returns whether the argument is one that only a build uses.
bool parse_argument(std::string_view argument, Options& options) {
  if (argument == "-h") argument = "--help";
  const std::size_t equals = argument.find('=');
  std::string_view name = argument.substr(0, equals);
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  if (!argument.starts_with("--")) fail_unknown(argument, name);

  for (const FlagGroup& group : flag_groups()) {
    const auto flag = std::ranges::find(group.flags, name, &Flag::name);
    if (flag == group.flags.end()) continue;
    apply(*flag, equals == std::string_view::npos ? std::nullopt : std::optional(argument.substr(equals + 1)), options);
    return group.build_only;
  }
  for (const ForeignFlags& flags : foreign_flags()) {
    if (std::ranges::find(flags.names, name) == flags.names.end()) continue;
    if (flags.response == ForeignFlags::Response::refuse) fail("--{} is not supported: {}", name, flags.reason);
    warn("--{} has no effect: {}", name, flags.reason);
    return false;
  }
  fail_unknown(argument, name);
}

void check_consistency(const Options& options) {
  if (options.onnx.empty() && options.load_engine.empty()) {
    fail("Model missing or format not recognized: give --onnx=FILE or --loadEngine=FILE");
  }
  if (!options.load_engine.empty() && options.verify == Verify::fix) {
    fail("--verify=fix builds the engine again, so it needs --onnx instead of --loadEngine");
  }
  if (!options.onnx.empty() && !options.load_engine.empty() && options.verify == Verify::no && !options.refit) {
    warn("--onnx has no effect with --loadEngine, unless --refit or --verify is given");
  }
  if (options.refit && options.onnx.empty()) warn("--refit has no effect without --onnx, which has the new weights");
  if (options.strongly_typed && (options.fp16 || options.bf16 || options.int8 || options.fp8)) {
    warn("--fp16, --bf16, --int8, --fp8 and --best have no effect with --stronglyTyped");
  }
  const bool needs_a_run = options.uses_outputs() || !options.export_profile.empty() || !options.export_times.empty() ||
                           options.dump_profile || options.identical_runs > 0;
  if (options.skip_inference && needs_a_run) warn("--skipInference leaves no outputs or times to check or report");
}

}  // namespace

bool Options::uses_outputs() const {
  return dump_output || dump_raw_bindings || !export_output.empty() ||
         std::ranges::any_of(pairs, [](const auto& each) { return !each.second.outputs.items.empty(); });
}

Options parse_options(std::span<const std::string_view> arguments) {
  Options options{.help = arguments.empty()};
  std::vector<std::string_view> build_only;
  for (const std::string_view argument : arguments) {
    if (parse_argument(argument, options)) build_only.push_back(argument);
  }
  if (options.pairs.empty()) options.pairs[0] = {};
  if (options.help || options.doctor) return options;
  check_consistency(options);
  if (!options.load_engine.empty()) {
    for (const std::string_view argument : build_only) warn("{} has no effect with --loadEngine", argument);
  }
  return options;
}

std::string help_text() {
  std::string text(kUsage);
  for (const FlagGroup& group : flag_groups()) {
    text += fmt::format("\n=== {} ===\n", group.title);
    for (const Flag& flag : group.flags) text += fmt::format("  {:<39}{}\n", usage_of(flag), flag.help);
  }
  return text;
}

}  // namespace ingotexec
