#include "generate/decoder.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "ir/task.h"
#include "plan/profile.h"
#include "reference/memory.h"

namespace ingot {
namespace {

using reference::count_of;

bool is_tokens(const TensorInfo& input) { return input.name == "input_ids" || input.name == "decoder_input_ids"; }

DType type_of_tokens(const Engine& engine) {
  const auto found = std::ranges::find_if(engine.inputs(), is_tokens);
  if (found != engine.inputs().end() && index_of(engine.outputs(), "logits")) return found->dtype;
  fail(ErrorCode::invalid_argument, "a decoder takes input_ids and gives logits, but this takes {} and gives {}",
       names_text(engine.inputs()), names_text(engine.outputs()));
}

/// As past_key_values.0.key goes with present.0.key, and past_key_self_0 with present_key_self_0.
const TensorInfo& present_of(const std::string& past, std::span<const TensorInfo> outputs) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    const std::string name = past.starts_with(prefix) ? "present" + past.substr(prefix.size()) : "";
    if (const auto present = index_of(outputs, name)) return outputs[*present];
  }
  fail(ErrorCode::invalid_argument,
       "no output is the present of '{}'. If the model has a decoder for the prompt, give that too", past);
}

/// The batch comes first, or after an axis that holds both keys and values. The length comes before the last.
std::pair<std::size_t, std::size_t> batch_and_length_axes(const Extents& shape) {
  return {shape.size() == 5 ? 1 : 0, shape.size() == 4 && shape[2] >= 0 ? 1 : shape.size() - 2};
}

}  // namespace

Tensor view_of(const Tensor& memory, Extents shape, std::int64_t offset) {
  void* first = static_cast<std::byte*>(memory.data()) + offset * size_of(memory.dtype());
  return Tensor::borrow(first, memory.dtype(), std::move(shape), memory.device(), std::make_shared<Tensor>(memory));
}

std::int64_t aligned_count(std::int64_t count) {
  return static_cast<std::int64_t>(align_up(count, kBufferAlignment / 4));
}

Extents Decoder::Cache::shape(std::int64_t rows, std::int64_t length) const {
  Extents extents = past.shape;
  const auto [batch_axis, length_axis] = batch_and_length_axes(extents);
  extents[batch_axis] = rows;
  extents[length_axis] = length;
  return extents;
}

Decoder::Decoder(const LanguageModel& model)
    : device_(model.decoder.device()),
      first_(model.first_decoder.value_or(model.decoder)),
      later_(model.decoder),
      token_type_(type_of_tokens(model.decoder)) {
  type_of_tokens(first_.engine);
  for (Stage* stage : {&first_, &later_}) {
    for (const TensorInfo& input : stage->engine.inputs()) {
      const bool is_cache = input.name.starts_with("past") && input.shape.size() >= 3;
      stage->takes_cache |= is_cache;
      if (!is_cache) stage->others.push_back(input);
      if (!is_cache || stage == &first_) continue;
      const bool is_fixed =
          input.name.find("encoder") != std::string::npos || input.name.find("cross") != std::string::npos;
      const TensorInfo& present = present_of(input.name, first_.engine.outputs());
      Cache& cache = caches_.emplace_back(input, present.name, is_fixed);
      // Some exporters leave the size of a head open, though the graph fixes it.
      if (input.shape.back() < 0 && !present.shape.empty()) cache.past.shape.back() = present.shape.back();
      if (std::ranges::min(cache.shape(1, 1)) < 0 ||
          (!is_fixed && input.shape[batch_and_length_axes(input.shape).second] >= 0)) {
        fail(ErrorCode::invalid_argument,
             "'{}' is {}, but only the batch and the length of a cache may be dynamic, and the length must be. Give "
             "the engine such a profile",
             input.name, extents_text(input.shape));
      }
    }
  }
  if (caches_.empty())
    fail(ErrorCode::invalid_argument, "the decoder has no past_key_values among its inputs. Export it with its cache");
  find_caches_in_place();
  first_.grows_in_place = later_.grows_in_place && !model.first_decoder;
}

// The engine takes either all of them in place or none.
void Decoder::find_caches_in_place() {
  later_.grows_in_place = std::ranges::all_of(later_.engine.caches(), [&](const CacheInfo& offered) {
    const auto own = std::ranges::find_if(caches_, [&](const Cache& cache) {
      return cache.past.name == offered.past && cache.present == offered.present && !cache.is_fixed &&
             std::cmp_equal(batch_and_length_axes(cache.past.shape).second, offered.axis);
    });
    if (own != caches_.end()) own->most_in_place = offered.most_rows;
    return own != caches_.end();
  });
}

void Decoder::start(std::int64_t rows, std::int64_t length, Tensors given) {
  rows_ = rows;
  length_ = length;
  past_ = runs_ = 0;
  given_ = std::move(given);
  tables_.clear();
  for (Cache& cache : caches_) {
    // Where the fixed part of a cache has a fixed length too, the first run is given memory that it will not read.
    const std::int64_t declared =
        std::max<std::int64_t>(cache.past.shape[batch_and_length_axes(cache.past.shape).second], 0);
    cache.held = declared > 0 ? Tensor(cache.past.dtype, cache.shape(rows, declared), device_)
                              : Tensor::borrow(nullptr, cache.past.dtype, cache.shape(rows, 0), device_);
  }
}

const Tensor& Decoder::table(const TensorInfo& input, std::int64_t count,
                             const std::function<std::int64_t(std::int64_t)>& element) {
  const auto [entry, is_new] = tables_.try_emplace({input.name, runs_ == 0});
  if (!is_new) return entry->second;
  const Tensor host(DType::i64, {count});
  for (std::int64_t i = 0; std::int64_t& value : host.values<std::int64_t>()) value = element(i++);
  return entry->second = host.to(input.dtype).to(device_);
}

Tensor Decoder::usual_input(const TensorInfo& input, const Tensor& tokens) {
  const std::int64_t count = tokens.shape()[1];
  if (is_tokens(input)) return tokens;
  if (input.name == "attention_mask" || input.name == "decoder_attention_mask")
    return view_of(table(input, rows_ * length_, [](std::int64_t) { return 1; }), {rows_, past_ + count});
  if (input.name == "use_cache_branch")
    return view_of(table(input, 1, [&](std::int64_t) { return runs_ > 0; }), Extents(input.shape.size(), 1));
  if (input.name == "position_ids" || input.name == "cache_position") {
    const Extents shape = input.shape.size() == 1 ? Extents{count} : Extents{rows_, count};
    if (runs_ == 0) return view_of(table(input, rows_ * count, [&](std::int64_t i) { return i % count; }), shape);
    const std::int64_t pitch = aligned_count(rows_);
    return view_of(table(input, length_ * pitch, [&](std::int64_t i) { return i / pitch; }), shape, past_ * pitch);
  }
  if (const auto given = given_.find(input.name); given != given_.end()) return given->second;
  fail(ErrorCode::invalid_argument,
       "the decoder's input '{}' has no usual name, so it must be among the inputs that are given", input.name);
}

void Decoder::bind_in_place(Cache& cache, Stage& stage, std::int64_t total, const Stream& stream) const {
  const Tensor old = cache.held;
  const std::size_t axis = batch_and_length_axes(cache.past.shape).second;
  if (const std::int64_t capacity = old.shape()[axis]; capacity < total) {
    const std::int64_t room = std::min(room_for(total), cache.most_in_place);
    const Extents shape = cache.shape(rows_, room);
    Tensor& memory = cache.sides[0];
    if (past_ > 0 || memory.count() < count_of(shape)) memory = Tensor(cache.past.dtype, shape, device_);
    cache.held = view_of(memory, shape);
    const std::int64_t row = count_of(Extents(shape.begin() + static_cast<std::ptrdiff_t>(axis) + 1, shape.end()));
    for (std::int64_t head = 0; head * capacity * row < old.count(); ++head) {
      view_of(memory, {past_ * row}, head * room * row)
          .copy_from(view_of(old, {past_ * row}, head * capacity * row), stream);
    }
    if (past_ > 0) stream.synchronize();  // Before the old memory goes.
  }
  stage.context.bind_cache(cache.past.name, cache.held, past_);
}

void Decoder::bind_in_turns(Cache& cache, Stage& stage, std::int64_t total, const Stream& stream) const {
  if (stage.takes_cache) stage.context.bind(cache.past.name, cache.held);
  if (cache.is_fixed) return;
  Tensor& side = cache.sides[runs_ % 2];
  if (side.count() < count_of(cache.shape(rows_, total))) {
    stream.synchronize();  // The run before may still be reading it.
    side = Tensor(cache.past.dtype, cache.shape(rows_, room_for(total)), device_);
  }
  cache.held = view_of(side, cache.shape(rows_, total));
  stage.context.bind(cache.present, cache.held);
}

Tensor Decoder::enqueue(const Stream& stream, const Tensor& tokens) {
  Stage& stage = runs_ == 0 ? first_ : later_;
  const std::int64_t total = past_ + tokens.shape()[1];
  for (const TensorInfo& input : stage.others) stage.context.bind(input.name, usual_input(input, tokens));
  for (Cache& cache : caches_) {
    if (stage.grows_in_place && cache.most_in_place > 0) {
      bind_in_place(cache, stage, total, stream);
    } else {
      bind_in_turns(cache, stage, total, stream);
    }
  }
  stage.context.enqueue(stream);
  for (Cache& cache : caches_) {
    if (cache.is_fixed && runs_ == 0) cache.held = stage.context.output(cache.present);
  }
  past_ = total;
  ++runs_;
  return stage.context.output("logits");
}

void Decoder::wait() {
  first_.context.wait();
  later_.context.wait();
}

}  // namespace ingot
