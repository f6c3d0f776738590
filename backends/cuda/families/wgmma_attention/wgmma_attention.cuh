// softmax(scale q k' + bias) v on Hopper. wgmma_attention.cpp prints the problem, P.
//
// Blocks persist and stride over items, each some queries of one head. One thread keeps TMA loading queries, keys and
// values into three rings, well into the next item. Each warpgroup takes 64 of the queries. While it weighs one step's
// keys, the tensor cores are still adding the last step's values. Groups may take turns to start their products, so
// that one is always multiplying while the others weigh.
#pragma once

#include "hopper.cuh"
#include "mask_survey.cuh"

struct AttentionFeed {
  TensorMap queries, keys, values;
  int backwards;  ///< Starts with the last heads, which the kernel before has left in the L2 cache.
};

/// One thread's place in a ring of tiles that TMA fills and warps drain.
template <int kStages, int kRows, int kDepth, class Element>
struct TileRing {
  static constexpr int kBytes = kDepth * sizeof(Element), kRowBytes = sizeof(Element) == 1 && kBytes <= 64 ? 64 : 128;
  static constexpr u32 kPanels = (kBytes + kRowBytes - 1) / kRowBytes, kPanelBytes = kRows * kRowBytes;
  static constexpr u32 kTileBytes = kPanels * kPanelBytes, kSteps = (kBytes + 31) / 32;
  u32 start;
  Barrier full;
  u32 stage = 0, lap = 0;

  DEVICE u32 end() const { return start + kStages * kTileBytes; }
  DEVICE Barrier empty() const { return full[kStages]; }
  DEVICE Barrier next_barrier() const { return full[2 * kStages]; }
  DEVICE u32 tile() const { return start + stage * kTileBytes; }
  /// Where step `k` of a product starts along a row.
  static DEVICE u32 offset(int k) { return k / 4 * kPanelBytes + k % 4 * 32; }

  DEVICE void set_up(int warps) const {
    for (int i = 0; i < kStages; ++i) full[i].init(1), empty()[i].init(warps);
  }
  DEVICE void wait_for_room() const {
    if (lap > 0) empty()[stage].wait(lap - 1);
  }
  DEVICE void fill(const TensorMap& map, int row, int head, int batch) {
    full[stage].arrive_expecting(kTileBytes);
#pragma unroll
    for (int i = 0; i < kPanels; ++i)
      tma::load_patch(tile() + i * kPanelBytes, map, kRowBytes / sizeof(Element) * i, row, head, batch, full[stage]);
    turn();
  }
  DEVICE void wait() const { full[stage].wait(lap); }
  DEVICE void release() {
    if (threadIdx.x % 32 == 0) empty()[stage].arrive();
    turn();
  }
  DEVICE void turn() {
    if (++stage == kStages) stage = 0, ++lap;
  }
};

template <class P>
struct WgmmaAttention {
  using Rows = AttentionRows<P, 1>;
  using Staging = Panels<16, P::kValueDepth>;
  static constexpr int kRows = 64 * P::kGroups, kWarps = 4 * P::kGroups, kKeys = P::kKeys;
  static constexpr bool kEndsShort = P::kLastKeys < kKeys;

  struct Item {
    u32 head;  ///< Numbered across the batch.
    Index first_row;
    Sequence<P> sequence;

    DEVICE bool is_padding() const { return P::kPacksQueries && first_row >= sequence.length; }
  };

  const Arguments& a;
  const AttentionFeed& feed;
  Reach* const reaches;  ///< Of the item in each stage of the queries, counted in steps.
  TileRing<P::kQueryStages, kRows, P::kDepth, typename P::Factor> queries;
  TileRing<P::kStages, kKeys, P::kDepth, typename P::Factor> keys{queries.end(), queries.next_barrier()};
  TileRing<P::kStages, kKeys, P::kValueDepth, typename P::Element> values{keys.end(), keys.next_barrier()};

  static DEVICE void run(const Arguments& a, const AttentionFeed& feed) {
    __shared__ u64 barriers[2 * P::kQueryStages + 4 * P::kStages];
    __shared__ Reach reaches[P::kQueryStages];
    release_next_kernel();
    WgmmaAttention block{a, feed, reaches, {aligned_shared_memory(), {uniform(shared_address(barriers))}}};
    const int warp = warp_number();
    if (threadIdx.x == 32 * kWarps) block.set_up();
    __syncthreads();
    if (warp >= kWarps) {
      if constexpr (P::kGroups > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
      if (warp == kWarps && is_elected()) block.produce();
    } else {
      if constexpr (P::kGroups > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(P::kRegisters));
      block.consume(warp);
    }
  }

  DEVICE void set_up() const {
    tma::prefetch(feed.queries), tma::prefetch(feed.keys), tma::prefetch(feed.values);
    queries.set_up(kWarps), keys.set_up(kWarps), values.set_up(kWarps);
    publish_barriers();
  }

  DEVICE u32 row_blocks() const { return (P::queries(a) + kRows - 1) / kRows; }
  DEVICE u32 heads() const { return P::batches(a) * P::heads(a); }
  DEVICE int all_steps() const { return max(int((P::keys(a) + kKeys - 1) / kKeys), 1); }

  DEVICE int steps_of(const Item& item) const {
    const Index count = P::kPacksKeys ? item.sequence.length : keys_in_sight<P>(a, item.head, item.first_row + kRows);
    return max(int((count + kKeys - 1) / kKeys), 1);
  }

  /// Under a causal mask later rows cost more, so a block takes two items at a time, from a head's two ends.
  DEVICE bool takes_pairs() const {
    return (P::kSurveys || P::kIsCausal) && row_blocks() > 1 && heads() * row_blocks() > gridDim.x;
  }
  DEVICE u32 first_index() const { return takes_pairs() ? 2 * blockIdx.x : blockIdx.x; }
  DEVICE u32 index_after(u32 index) const {
    return index + (!takes_pairs() ? gridDim.x : index % 2 == 0 ? 1 : 2 * gridDim.x - 1);
  }

  DEVICE Item item_at(u32 index) const {
    const u32 head = index / row_blocks();
    // The last rows of packed sequences are often missing, so no block should always get those.
    const u32 place = (index + (P::kPacksQueries ? head * row_blocks() / gridDim.x : 0)) % row_blocks();
    const u32 block = !takes_pairs() ? place : place % 2 == 0 ? row_blocks() - 1 - place / 2 : place / 2;
    const u32 own = feed.backwards ? heads() - 1 - head : head;
    return {own, Index(block) * kRows, Sequence<P>::of(a, own)};
  }

  DEVICE Reach reach_of(const Item& item) const {
    const u32 count = reaches_per_mask<P>(a), first = item.first_row / kSurveyedRows;
    const Reach* const all =
        static_cast<const Reach*>(a.workspace) + (P::kMaskVariesByBatch ? item.head / P::heads(a) : 0) * count;
    Reach reach{int(P::keys(a)), 1};
#pragma unroll 4
    for (u32 i = 0; i < kRows / kSurveyedRows; ++i) {
      const Reach part = all[min(first + i, count - 1)];
      reach = {min(reach.plain, part.plain), max(reach.end, part.end)};
    }
    return {reach.plain == P::keys(a) ? all_steps() : reach.plain / kKeys,
            min((reach.end + kKeys - 1) / kKeys, steps_of(item))};
  }

  DEVICE void produce() {
    wait_for_previous_kernel();
    for (u32 index = first_index(); index < heads() * row_blocks(); index = index_after(index)) {
      const Item item = item_at(index);
      if (item.is_padding()) continue;
      const u32 batch = item.head / u32(P::heads(a)), head = item.head % u32(P::heads(a));
      const u32 group = head / u32(P::heads_per_group(a));
      const Reach reach = P::kSurveys ? reach_of(item) : Reach{0, steps_of(item)};
      queries.wait_for_room();
      if (P::kSurveys) reaches[queries.stage] = reach;
      queries.fill(feed.queries, item.sequence.first_query() + item.first_row, head, P::kPacksQueries ? 0 : batch);
#pragma unroll 1
      for (int step = 0; step < reach.end; ++step) {
        const int first_key = item.sequence.start + step * kKeys;
        keys.wait_for_room();
        keys.fill(feed.keys, first_key, group, P::kPacksKeys ? 0 : batch);
        values.wait_for_room();
        values.fill(feed.values, first_key, group, P::kPacksKeys ? 0 : batch);
      }
    }
  }

  DEVICE void consume(int warp) {
    u8* const staging = static_cast<u8*>(__cvta_shared_to_generic(values.end() + warp * Staging::kBytes));
    if (warp / 4 == P::kGroups - 1) pass_turn(warp / 4);
    wait_for_previous_kernel();
#pragma unroll 1
    for (u32 index = first_index(); index < heads() * row_blocks(); index = index_after(index)) {
      Item item = item_at(index);
      if constexpr (P::kPacksKeys) item.sequence.length = uniform(item.sequence.length);
      if (item.is_padding()) continue;
      Rows rows(a, item.head, item.first_row + 16 * warp);
      rows.sequence = item.sequence;
      attend(rows, warp / 4, {0, P::kIsCausal || P::kPacksKeys ? int(uniform(steps_of(item))) : all_steps()});
      rows.add_up_totals();
      rows.store([&](auto... at) { return staging + Staging{0}.at(at...); });
    }
    if (warp / 4 == 0) wait_for_turn(0);  // So that no barrier is left half full.
  }

  static DEVICE void wait_for_turn(int group) {
    if constexpr (P::kTakesTurns) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
  }
  static DEVICE void pass_turn(int group) {
    if constexpr (P::kTakesTurns) asm volatile("bar.arrive %0, 256;" ::"r"(1 + (group + 1) % P::kGroups) : "memory");
  }

  DEVICE void attend(Rows& rows, int group, Reach reach) {
    if constexpr (P::kSurveys) {
      queries.wait();
      // The shuffles tell the compiler that whole warps take the same branches.
      reach = {__shfl_sync(~0u, reaches[queries.stage].plain, 0), __shfl_sync(~0u, reaches[queries.stage].end, 0)};
    }
    constexpr bool kAnyIsRagged = P::kKeysAreRagged && !kEndsShort;
    typename Rows::template Weights<kKeys> weights;
    advance<kKeys, kAnyIsRagged, true>(rows, weights, weights, group, 0, reach);
#pragma unroll 1
    for (int step = 1; step < reach.end - kEndsShort; ++step) {
      advance<kKeys, kAnyIsRagged, false>(rows, weights, weights, group, step, reach);
    }
    if constexpr (kEndsShort) {
      typename Rows::template Weights<P::kLastKeys> last_weights;
      advance<P::kLastKeys, P::kKeysAreRagged, false>(rows, last_weights, weights, group, reach.end - 1, reach);
      finish(rows, last_weights, true);
    } else {
      if constexpr (P::kPacksKeys) clear_values_from(rows.sequence.length - (reach.end - 1) * kKeys, group);
      finish(rows, weights, reach.end > 1);
    }
  }

  /// What follows a packed sequence has no weight, but may be NaN. Groups all write the same zeros, so none need wait
  /// for another.
  DEVICE void clear_values_from(int first_row, int group) const {
    if (first_row == kKeys) return;
    values.wait();
#pragma unroll 1
    for (u32 at = 128 * first_row + threadIdx.x % 128 * 16; at < values.kPanelBytes; at += 128 * 16) {
#pragma unroll
      for (u32 panel = 0; panel < values.kTileBytes; panel += values.kPanelBytes)
        in_shared_memory<uint4>(values.tile() + panel + at) = {};
    }
    fence_async();
    asm volatile("bar.sync %0, 128;" ::"r"(1 + P::kGroups + group) : "memory");
  }

  /// Makes the `weights` of kCount more keys, while the `earlier` ones are mixed with their values.
  template <int kCount, bool kRagged, bool kIsFirst>
  DEVICE void advance(Rows& rows, auto& weights, auto& earlier, int group, int step, Reach reach) {
    const Index first_key = Index(step) * kKeys;
    const bool is_plain = P::kScale > 0 && (!P::kHasBias || (P::kSurveys && step < reach.plain));
    typename Rows::template Biases<kCount> biases;
    if (P::kLoadsBiasEarly) rows.template load<kRagged>(biases, first_key);

    typename P::Product products[kCount / 8][4];
    if (kIsFirst) queries.wait();
    keys.wait();
    wait_for_turn(group);
    wgmma::begin();
    constexpr int kRowBytes = decltype(keys)::kRowBytes;
    const u64 left = wgmma::matrix<kRowBytes>(queries.tile() + group * 64 * kRowBytes),
              right = wgmma::matrix<kRowBytes>(keys.tile());
#pragma unroll
    for (int k = 0; k < decltype(keys)::kSteps; ++k) {
      P::score(products, wgmma::advance(left, queries.offset(k)), wgmma::advance(right, keys.offset(k)), k > 0);
    }
    wgmma::commit();
    if constexpr (!kIsFirst) mix(rows, earlier, step > 1);
    pass_turn(group);
    wgmma::wait<kIsFirst ? 0 : 1>();
    pin(products);
    keys.release();
    typename Rows::template Scores<kCount> scores;
    EACH_LANE(kCount / 2) scores[0][lane / 4][lane % 4] = products[lane / 4][lane % 4];

    if (is_plain) {
      rows.template weigh<kRagged>(scores, first_key);
    } else {
      if (!P::kLoadsBiasEarly) rows.template load<kRagged>(biases, first_key);
      rows.template weigh<kRagged, kCount>(scores, first_key, biases);
    }
    if constexpr (!kIsFirst) {
      wait_for_mix(rows);
      rows.rescale();
      pin(rows.sums[0]);
      pin(scores[0]);
    }
    Rows::pack(weights, scores);
    pin(weights[0]);
  }

  template <int kSlices>
  DEVICE void mix(Rows& rows, u32 (&weights)[1][kSlices][4], bool adds) {
    values.wait();
    wgmma::begin();
    const u64 right = wgmma::matrix<128, 1024, decltype(values)::kPanelBytes>(values.tile());
#pragma unroll
    for (int k = 0; k < kSlices; ++k)
      P::mix(rows.sums[0], weights[0][k], wgmma::advance(right, k * 2048), adds || k > 0);
    wgmma::commit();
  }

  DEVICE void wait_for_mix(Rows& rows) {
    wgmma::wait<0>();
    pin(rows.sums[0]);
    values.release();
  }

  DEVICE void finish(Rows& rows, auto& weights, bool adds) {
    queries.release();
    mix(rows, weights, adds);
    wait_for_mix(rows);
  }

  /// Keeps the compiler from moving work on these registers across the neighbouring wgmma statements.
  template <class T, int kBlocks>
  static DEVICE void pin(T (&registers)[kBlocks][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) {
      if constexpr (kSame<T, float>) {
        asm volatile("" : "+f"(registers[i / 4][i % 4])::"memory");
      } else {
        asm volatile("" : "+r"(registers[i / 4][i % 4])::"memory");
      }
    }
  }
};
