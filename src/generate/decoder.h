// Feeds a decoder by the usual names of its tensors, and carries its cache from one run to the next.
#pragma once

#include "ingot/generator.h"

namespace ingot {

/// The first elements of `memory`, or those from `offset`, in another shape.
Tensor view_of(const Tensor& memory, Extents shape, std::int64_t offset = 0);
/// So many elements of at least 4 bytes make whole blocks that an engine uses in place.
std::int64_t aligned_count(std::int64_t count);

class Decoder {
 public:
  explicit Decoder(const LanguageModel& model);

  DType token_type() const { return token_type_; }
  /// Forgets the cache, and makes room for `length` tokens in each row. `given` has the inputs with no usual name.
  void start(std::int64_t rows, std::int64_t length, Tensors given);
  /// Queues a run over the next tokens [rows, count]. The logits that it returns last until the next run.
  Tensor enqueue(const Stream& stream, const Tensor& tokens);
  /// Waits, and throws if a run met an index out of range.
  void wait();

 private:
  struct Cache {
    TensorInfo past;
    std::string present;
    bool is_fixed;                // It is made from the encoder's result, once.
    Tensor held;                  // If it grows in place, its length is a capacity.
    std::array<Tensor, 2> sides;  // They take turns, unless it grows in the first.
    std::int64_t most_in_place = 0;

    Extents shape(std::int64_t rows, std::int64_t length) const;
  };
  struct Stage {
    explicit Stage(const Engine& engine) : engine(engine), context(engine.context()) {}
    Engine engine;
    Context context;
    std::vector<TensorInfo> others;  // Its inputs that are no part of the cache.
    bool takes_cache = false, grows_in_place = false;
  };

  void find_caches_in_place();
  /// Rooms double as they are needed, since most sequences stop long before their limit.
  std::int64_t room_for(std::int64_t total) const { return std::min(2 * total + 256, length_); }
  void bind_in_place(Cache& cache, Stage& stage, std::int64_t total, const Stream& stream) const;
  void bind_in_turns(Cache& cache, Stage& stage, std::int64_t total, const Stream& stream) const;
  Tensor usual_input(const TensorInfo& input, const Tensor& tokens);
  /// A table of `count` integers, which stays until the next start().
  const Tensor& table(const TensorInfo& input, std::int64_t count,
                      const std::function<std::int64_t(std::int64_t)>& element);

  Device device_;
  Stage first_, later_;  // Apart even with one engine, since the first keeps the fixed part of the cache.
  DType token_type_;
  std::vector<Cache> caches_;
  Tensors given_;
  std::map<std::pair<std::string, bool>, Tensor> tables_;
  std::int64_t rows_ = 0, length_ = 0, past_ = 0, runs_ = 0;
};

}  // namespace ingot
