#include "generation.h"

#include <algorithm>

#include "common/console.h"
#include "common/stopwatch.h"
#include "ingot/generator.h"
#include "interrupt.h"

namespace ingot_tools::exec {

FlagGroup generation_flags(Options& o) {
  return {"Generating",
          {
              {"generate", "N", "Time a decoder over N new tokens, in place of the usual runs",
               number(o.generated_tokens, 2)},
              {"promptTokens", "N", "After a prompt of N tokens (default 128)", number(o.prompt_tokens, 1)},
              {"prompts", "N", "For N prompts at once (default 1)", number(o.prompts, 1)},
          }};
}

void time_generation(const ingot::Engine& decoder, const Options& options) {
  constexpr int kRounds = 3, kSmallestVocabulary = 100;
  std::vector<ingot::Tokens> prompts(options.prompts, ingot::Tokens(options.prompt_tokens));
  for (std::int64_t counter = 0; ingot::Tokens& prompt : prompts)
    std::ranges::generate(prompt, [&] { return ++counter % kSmallestVocabulary; });

  ingot::Generator generator({decoder});
  std::vector<double> first_seconds, later_seconds;
  for (int round = 0; round <= kRounds; ++round) {
    const Stopwatch watch;
    double first = 0, last = 0;
    const auto note = [&](std::size_t /*prompt*/, std::int64_t /*token*/) {
      last = watch.seconds();
      first = first > 0 ? first : last;
      return keep_going();
    };
    generator.generate(prompts, {.max_tokens = options.generated_tokens, .on_token = note});
    fail_if_interrupted();
    if (round == 0) continue;  // It compiles the sampler, and allocates.
    first_seconds.push_back(first);
    later_seconds.push_back((last - first) / (options.generated_tokens - 1));
  }
  std::ranges::sort(first_seconds);
  std::ranges::sort(later_seconds);
  const double each = later_seconds[kRounds / 2];
  info("=== Generation summary ===");
  info("First token: {:g} ms, after {} x {} tokens", 1e3 * first_seconds[kRounds / 2], options.prompts,
       options.prompt_tokens);
  info("Each later token: {:g} ms, which is {:g} tokens/s", 1e3 * each, options.prompts / each);
}

}  // namespace ingot_tools::exec
