#include "runtime/growing_caches.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

namespace ingot {
namespace {

/// Each must leave the rows of its past alone, and have a size that is known before the run.
bool all_can_grow(const Program& program) {
  std::set<int> known;
  for (const int buffer : program.segments[0].outputs) known.insert(program.plan.buffers[buffer].index);
  return std::ranges::all_of(program.plan.caches, [&](const Cache& cache) {
    return cache.axis < 0 || (cache.only_appends && known.contains(cache.output));
  });
}

}  // namespace

GrowingCaches::GrowingCaches(const Program& program, RunState& state, std::shared_ptr<void> finished)
    : program_(program), state_(state), finished_(std::move(finished)), slot_of_output_(program.plan.outputs.size()) {
  if (!all_can_grow(program)) return;
  for (const Cache& cache : program.plan.caches) {
    if (cache.axis >= 0) slots_.push_back({cache});
  }
  for (Slot& slot : slots_) slot_of_output_[slot.cache.output] = &slot;
}

const GrowingCaches::Arguments* GrowingCaches::arrange(std::span<const Tensor> inputs,
                                                       std::span<const Tensor> destinations) {
  if (slots_.empty()) return nullptr;
  arguments_.inputs.clear();
  arguments_.destinations.clear();
  const bool grows = are_fed_back(inputs, destinations);
  for (Slot& slot : slots_) {
    if (!grows) {
      state_.use(slot.past.room);  // Freeing memory would spoil a capture.
      state_.use(slot.room);
      slot.past = {};
      inputs[slot.cache.input].data();  // Now, so that the copy which this may make is kept for the run.
    }
    forget_present(slot);
  }
  if (!grows) return nullptr;

  program_.inputs.bind([&](std::size_t i) -> const Extents& { return inputs[i].shape(); }, state_.symbols);
  for (Slot& slot : slots_) slot.shape = evaluate(program_.plan.outputs[slot.cache.output].shape, state_.symbols);
  arguments_.capacity = choose_capacity();
  arguments_.inputs.assign(inputs.begin(), inputs.end());
  arguments_.destinations.assign(destinations.begin(), destinations.end());
  arguments_.destinations.resize(program_.plan.outputs.size());
  for (Slot& slot : slots_) place(slot, inputs[slot.cache.input]);
  return &arguments_;
}

bool GrowingCaches::are_fed_back(std::span<const Tensor> inputs, std::span<const Tensor> destinations) {
  if (state_.has_graphs()) return false;
  for (Slot& slot : slots_) {
    Present* past = Present::behind(inputs[slot.cache.input]);
    if (past == nullptr || (!destinations.empty() && destinations[slot.cache.output].data() != nullptr)) return false;
    slot.past = past->contents();
    if (slot.past.room && !slot.past.room->suits(state_.executor, slot.cache.axis)) return false;
    if (slot.past.was_moved) return false;  // A program that keeps going back to it would pay for a move each time.
    if (slot.past.was_read) dense_runs_left_ = kDenseRunsAfterAReading;
  }
  if (dense_runs_left_ == 0) return true;
  --dense_runs_left_;
  return false;
}

void GrowingCaches::forget_present(Slot& slot) {
  slot.room = nullptr;
  state_.retire(std::exchange(slot.earlier_copy, nullptr));
  const std::shared_ptr<Present> present = std::exchange(slot.present, nullptr);
  if (present && present->contents().was_read) state_.use(slot.earlier_copy = present);
}

// That of the pasts if it will do. Otherwise a power of two, so that it doubles and sequences can use each other's.
std::int64_t GrowingCaches::choose_capacity() const {
  constexpr std::int64_t kLeast = 128;
  const auto capacity_of = [](const Slot& slot) { return slot.past.room ? slot.past.room->capacity() : 0; };
  const std::int64_t held = capacity_of(slots_[0]), most = slots_[0].cache.most_rows;
  std::int64_t rows = 1;
  for (const Slot& slot : slots_) rows = std::max(rows, slot.shape[slot.cache.axis]);
  if (rows <= held && held <= most) return held;
  return std::min(most, static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(rows + rows / 4, kLeast))));
}

void GrowingCaches::place(Slot& slot, const Tensor& past) {
  const int axis = slot.cache.axis;
  const std::int64_t length = past.shape()[axis];
  std::shared_ptr<Room> source = slot.past.room;
  if (source) source->use_until(finished_);
  if (source && source->capacity() == arguments_.capacity) {
    // If another run has gone on from this past, the plan's own kernels copy it, as they do a dense one.
    slot.room = source->claim(length, slot.shape[axis]) ? source : empty_room(slot);
  } else {
    slot.room = empty_room(slot);
    slot.room->copy_rows(source ? source->memory() : slot.past.dense, length, state_.stream);
    Present::behind(past)->note_move();
    source = slot.room;
  }
  // The slot keeps both rooms, and a room knows when its memory may go.
  const auto first_of = [&](const Room& room, const Extents& shape) {
    return Tensor::borrow(room.memory().data(), past.dtype(), shape, state_.device);
  };
  arguments_.inputs[slot.cache.input] = first_of(*source, past.shape());
  arguments_.destinations[slot.cache.output] = first_of(*slot.room, slot.room->memory().shape());
}

std::shared_ptr<Room> GrowingCaches::empty_room(Slot& slot) {
  constexpr std::size_t kMostKept = 3;  // The past's, that of the last present, and one to write.
  Extents shape = slot.shape;
  const std::int64_t length = std::exchange(shape[slot.cache.axis], arguments_.capacity);
  std::erase_if(slot.made, [&](const auto& room) { return room->memory().shape() != shape; });
  const auto spare = std::ranges::find_if_not(slot.made, is_shared<Room>);
  const DType dtype = program_.plan.outputs[slot.cache.output].dtype;
  std::shared_ptr<Room> room =
      spare != slot.made.end() ? *spare
                               : slot.made.emplace_back(std::make_shared<Room>(state_, dtype, shape, slot.cache.axis));
  if (slot.made.size() > kMostKept) slot.made.erase(slot.made.begin());
  room->restart(length, state_.stream);
  room->use_until(finished_);
  return room;
}

std::optional<Tensor> GrowingCaches::grown(std::size_t output) {
  Slot* slot = slot_of_output_[output];
  if (slot == nullptr || !slot->room) return std::nullopt;
  if (!slot->present)
    slot->present = std::make_shared<Present>(Present::Contents{.room = slot->room}, slot->shape[slot->cache.axis]);
  return Present::as_tensor(slot->present, slot->room->memory().dtype(), slot->shape, state_.device);
}

Tensor GrowingCaches::marked(std::size_t output, const Tensor& dense) const {
  const Slot* slot = slot_of_output_[output];
  if (slot == nullptr) return dense;
  const auto present = std::make_shared<Present>(Present::Contents{dense}, dense.shape()[slot->cache.axis]);
  return Present::as_tensor(present, dense.dtype(), dense.shape(), dense.device());
}

}  // namespace ingot
