#include "ingot/generator.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "generate/decoder.h"
#include "generate/sampler.h"
#include "plan/profile.h"

namespace ingot {

struct Generator::State {
  explicit State(const LanguageModel& given) : model(given), stream(model.decoder.device()), decoder(model) {
    if (model.encoder) encoder = model.encoder->context();
  }

  LanguageModel model;
  std::mutex mutex;
  Stream stream;
  Decoder decoder;
  std::optional<Context> encoder;
  std::map<Sampler::Kind, Sampler> samplers;
};

namespace {

void check(std::span<const Tokens> prompts, const GenerateOptions& options) {
  constexpr std::int64_t kMostTokens = 1 << 20;
  if (options.max_tokens < 0 || options.max_tokens > kMostTokens)
    fail(ErrorCode::invalid_argument, "max_tokens is {}, but must be from 0 to {}", options.max_tokens, kMostTokens);
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)))
    fail(ErrorCode::invalid_argument, "the temperature is {}, but must be 0 or more", options.temperature);
  if (options.top_k < 0) fail(ErrorCode::invalid_argument, "top_k is {}, but must be 0 or more", options.top_k);
  if (!(options.top_p > 0 && options.top_p <= 1))
    fail(ErrorCode::invalid_argument, "top_p is {}, but must be above 0 and at most 1", options.top_p);
  for (const Tokens& prompt : prompts) {
    if (prompt.empty())
      fail(ErrorCode::invalid_argument, "a prompt is empty. Give it at least the token that starts a sequence");
    if (std::ranges::min(prompt) < 0)
      fail(ErrorCode::invalid_argument, "a prompt holds {}, which is no token", std::ranges::min(prompt));
  }
}

/// The caller's inputs on the device, and what the encoder makes of them, under the decoder's names.
Tensors inputs_for_decoder(Generator::State& state, const Tensors& given) {
  Tensors inputs;
  for (const auto& [name, tensor] : given) inputs[name] = tensor.to(state.stream.device());
  if (!state.model.encoder || !state.encoder) return inputs;
  for (const TensorInfo& input : state.model.encoder->inputs()) {
    if (!inputs.contains(input.name))
      fail(ErrorCode::invalid_argument, "the encoder's input '{}' is not among the inputs that are given", input.name);
    state.encoder->bind(input.name, inputs[input.name]);
  }
  state.encoder->enqueue(state.stream);
  state.encoder->wait();
  inputs["encoder_hidden_states"] = state.encoder->output(state.model.encoder->outputs()[0].name);
  if (inputs.contains("attention_mask")) inputs["encoder_attention_mask"] = inputs["attention_mask"];
  return inputs;
}

/// One call. Each run is queued before the last one's tokens are read, so the host's work hides behind the device's.
class Generation {
 public:
  Generation(Generator::State& state, std::span<const Tokens> prompts, const GenerateOptions& options)
      : state_(state),
        prompts_(prompts),
        options_(options),
        rows_(std::ssize(prompts)),
        pitch_(aligned_count(rows_ + 2)),
        shortest_(std::ssize(*std::ranges::min_element(prompts, {}, &Tokens::size))),
        steps_(std::ssize(*std::ranges::max_element(prompts, {}, &Tokens::size)) - shortest_ + options.max_tokens),
        results_(prompts.size()),
        is_done_(prompts.size()) {
    const Tensor forced(DType::i64, {steps_, pitch_}), numbers(DType::f32, {steps_, pitch_});
    std::mt19937_64 random(options.seed ? *options.seed : std::random_device()());
    for (std::int64_t step = 0; step < steps_; ++step) {
      const std::span own = numbers.values<float>().subspan(step * pitch_, pitch_);
      own[0] = std::max(static_cast<float>(options.temperature), std::numeric_limits<float>::min());
      own[1] = static_cast<float>(options.top_p);
      for (std::int64_t row = 0; row < rows_; ++row) {
        own[2 + row] = std::ldexp(static_cast<float>(random() >> 41), -23);
        forced.values<std::int64_t>()[step * pitch_ + row] = is_prompt(row, step) ? prompts[row][shortest_ + step] : -1;
      }
    }
    const Device device = state.stream.device();
    forced_ = forced.to(device);
    numbers_ = numbers.to(device);
    chosen_ = Tensor(state.decoder.token_type(), {rows_, 1}, device);
    for (Tensor& copy : copies_) copy = Tensor::pinned(chosen_.dtype(), chosen_.shape(), device);
  }
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;

  /// Nothing may be left running on its memory, and a run that was queued past the end is no fault of the next call.
  ~Generation() {
    try {
      state_.stream.synchronize();
      state_.decoder.wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): any run whose tokens were used has been checked
    }
  }

  std::vector<Tokens> run() {
    state_.decoder.start(rows_, shortest_ + steps_, inputs_for_decoder(state_, options_.inputs));
    const Tensor first(DType::i64, {rows_, shortest_});
    for (std::int64_t row = 0; row < rows_; ++row)
      std::copy_n(prompts_[row].begin(), shortest_, &first.values<std::int64_t>()[row * shortest_]);
    Event ready = enqueue(0, first.to(chosen_.dtype()).to(chosen_.device()));
    for (std::int64_t step = 0; step < steps_; ++step) {
      const bool looks_ahead = chosen_.device() != Device::cpu() && step + 1 < steps_;
      const Event own = ready;
      if (looks_ahead) ready = enqueue(step + 1, chosen_);
      own.wait();
      if (!take(step) || step + 1 == steps_) break;
      if (!looks_ahead) ready = enqueue(step + 1, chosen_);
    }
    return std::move(results_);
  }

 private:
  bool is_prompt(std::int64_t row, std::int64_t step) const { return shortest_ + step < std::ssize(prompts_[row]); }

  Event enqueue(std::int64_t step, const Tensor& tokens) {
    const Tensor logits = state_.decoder.enqueue(state_.stream, tokens);
    if (logits.shape().size() != 3)
      fail(ErrorCode::invalid_argument, "the logits are {}, but must be [batch, length, vocabulary]",
           extents_text(logits.shape()));
    vocabulary_ = logits.shape()[2];
    const bool draws = options_.temperature > 0, ranks = draws && (options_.top_k > 0 || options_.top_p < 1);
    const std::int64_t ranked = options_.top_k > 0 ? std::min(options_.top_k, vocabulary_) : vocabulary_;
    const Sampler::Kind kind{logits.dtype(), chosen_.dtype(), vocabulary_, draws, ranks ? ranked : 0};
    Sampler& sampler = state_.samplers.try_emplace(kind, kind, chosen_.device()).first->second;
    sampler.enqueue(state_.stream, logits, view_of(forced_, {rows_, 1}, step * pitch_),
                    view_of(numbers_, {rows_ + 2}, step * pitch_), chosen_);
    copies_[step % 2].copy_from(chosen_, state_.stream);
    return state_.stream.record();
  }

  /// Returns whether any sequence goes on.
  bool take(std::int64_t step) {
    const Tensor tokens = copies_[step % 2].to(DType::i64);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const std::int64_t token = tokens.values<std::int64_t>()[row];
      if (is_done_[row] || is_prompt(row, step)) continue;
      if (token >= vocabulary_) {
        state_.decoder.wait();  // An index out of range is the likeliest cause, and says more.
        fail(ErrorCode::invalid_argument,
             "the logits for prompt {} are NaN after {} tokens. If the engine has 16 bits, try BF16 or FP32", row,
             shortest_ + step);
      }
      is_done_[row] = std::ranges::count(options_.stop_tokens, token) > 0;
      if (is_done_[row]) continue;
      results_[row].push_back(token);
      is_done_[row] = std::ssize(results_[row]) == options_.max_tokens;
      if (options_.on_token && !options_.on_token(row, token)) return false;
    }
    return std::ranges::count(is_done_, false) > 0;
  }

  Generator::State& state_;
  std::span<const Tokens> prompts_;
  const GenerateOptions& options_;
  std::int64_t rows_, pitch_, shortest_, steps_, vocabulary_ = 0;
  std::vector<Tokens> results_;
  std::vector<bool> is_done_;
  Tensor forced_, numbers_, chosen_;
  std::array<Tensor, 2> copies_;  // On the host.
};

}  // namespace

Generator::Generator(const LanguageModel& model) {
  for (const std::optional<Engine>& other : {model.encoder, model.first_decoder}) {
    if (other && other->device() != model.decoder.device())
      fail(ErrorCode::invalid_argument, "the decoder is on {}, but another engine of the model is on {}",
           model.decoder.device().name(), other->device().name());
  }
  state_ = std::make_shared<State>(model);
}

std::vector<Tokens> Generator::generate(std::span<const Tokens> prompts, const GenerateOptions& options) {
  check(prompts, options);
  if (prompts.empty() || options.max_tokens == 0) return std::vector<Tokens>(prompts.size());
  const std::scoped_lock lock(state_->mutex);
  return translating_errors("generating", [&] { return Generation(*state_, prompts, options).run(); });
}

}  // namespace ingot
