// Generating tokens with a decoder that has a KV cache.
#pragma once

#include <functional>
#include <optional>

#include "ingot/engine.h"

namespace ingot {

using Tokens = std::vector<std::int64_t>;

struct GenerateOptions {
  std::int64_t max_tokens = 128;  ///< New ones, for each prompt.
  Tokens stop_tokens;             ///< One of these ends its sequence, and is left out of it.
  double temperature = 0;         ///< At 0 the likeliest token is taken.
  std::int64_t top_k = 0;         ///< Draws only from so many of the likeliest tokens, or from all at 0.
  double top_p = 1;               ///< And only from the fewest of those that hold this share of their probability.
  std::optional<std::uint64_t> seed;
  /// The encoder's inputs, and any of the decoder's that have no usual name, with a row for each prompt.
  Tensors inputs;
  /// Told of each token as it comes. Returning false ends every sequence.
  std::function<bool(std::size_t prompt, std::int64_t token)> on_token;
};

/// The engines of one model, all on one device. docs/generation.md lists the names that their tensors must have.
struct LanguageModel {
  Engine decoder;  ///< It takes the cache and gives it back longer.
  std::optional<Engine> encoder;
  std::optional<Engine> first_decoder;  ///< For the prompt, if there are two decoders or two branches of a merged one.
};

/// Keeps its contexts and its cache from one call to the next. Calls that overlap run one after another.
class INGOT_API Generator {
 public:
  explicit Generator(const LanguageModel& model);

  /// The new tokens for each prompt. Prompts may differ in length: they run together as far as the shortest goes, and
  /// then a token at a time, so no model sees padding.
  std::vector<Tokens> generate(std::span<const Tokens> prompts, const GenerateOptions& options = {});

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ingot
