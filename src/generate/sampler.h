// Chooses each row's next token, on the device.
#pragma once

#include "api/state.h"

namespace ingot {

class Sampler {
 public:
  /// What its kernels depend on.
  struct Kind {
    DType logits, tokens;
    std::int64_t vocabulary;
    bool draws;
    std::int64_t sorted;  ///< How many of the likeliest tokens it ranks before it draws.
    auto operator<=>(const Kind&) const = default;
  };
  Sampler(const Kind& kind, Device device);

  /// `logits` are [rows, length, vocabulary], of which the last count. `forced` has an i64 for each row, which is taken
  /// unless it is negative. `numbers` are f32: the temperature, top-p, and one in [0, 1) for each row. `tokens` gets
  /// [rows, 1], with the size of the vocabulary where the logits are NaN.
  void enqueue(const Stream& stream, const Tensor& logits, const Tensor& forced, const Tensor& numbers,
               const Tensor& tokens);

 private:
  std::shared_ptr<const Engine::State> engine_;
  Runner runner_;
};

}  // namespace ingot
