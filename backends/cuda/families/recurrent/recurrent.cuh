// The steps of a recurrent layer. recurrent.cpp prints the problem, P.
//
// In the fast form, one kernel takes all the steps. Each block holds the weights of 16 units in its registers, and the
// blocks hand each other their states through the L2 cache. Each step has its own place there, which starts as a
// pattern that no number has, so a reader simply waits for the data itself and no barrier spans the grid.
#pragma once

#include "tile.cuh"

/// One unit of one item of the batch, in one direction.
template <class P>
struct Unit {
  using Real = typename P::Real;
  const Arguments& a;
  Index way, item, unit;
  Real hidden, memory;

  DEVICE Index step_at(Index count) const { return P::kIsReverse || way == 1 ? P::steps(a) - 1 - count : count; }
  DEVICE Index row_at(Index count) const { return (step_at(count) * P::batch(a) + item) * P::kWays + way; }
  DEVICE Index state_at(int state) const { return ((state * P::kWays + way) * P::batch(a) + item) * P::kHidden + unit; }
  DEVICE Index column(int gate) const { return (way * P::kGates + gate) * P::kHidden + unit; }
  DEVICE Real input(Index count, int gate) const {
    return Real(a.in0[(row_at(count) * P::kGates + gate) * P::kHidden + unit]);
  }

  DEVICE void load_states(const auto* from) {
    hidden = Real(from[state_at(0)]), memory = P::kGates == 4 ? Real(from[state_at(1)]) : 0;
  }
  template <class T>
  DEVICE void store_states(T* to) const {
    to[state_at(0)] = T(hidden);
    if (P::kGates == 4) to[state_at(1)] = T(memory);
  }

  /// From what the input and the last state add to each gate.
  DEVICE void advance(const Real (&input)[P::kGates], const Real (&state)[P::kGates]) {
    const auto sum = [&](int gate) { return input[gate] + state[gate]; };
    const auto opening = [&](int gate) { return P::sigmoid(sum(gate)); };
    if constexpr (P::kGates == 4) {
      memory = opening(2) * memory + opening(0) * fn::tanh(sum(3));
      hidden = opening(1) * fn::tanh(memory);
    } else if constexpr (P::kGates == 3) {
      hidden = (1 - opening(0)) * fn::tanh(input[2] + opening(1) * state[2]) + opening(0) * hidden;
    } else {
      hidden = P::kIsRelu ? fn::max(sum(0), Real(0)) : fn::tanh(sum(0));
    }
  }
  template <class T>
  DEVICE void store(T* to, Index count, bool is_running) const {
    to[row_at(count) * P::kHidden + unit] = T(is_running ? hidden : 0);
  }
};

/// The form for any type: a launch for each step, and a warp for each Unit. States alternate between two places.
template <class P>
DEVICE void take_one_step(const Arguments& a, i64 count) {
  using Real = typename P::Real;
  release_next_kernel();
  wait_for_previous_kernel();
  const Index warp = Index(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32,
              all = P::kWays * P::batch(a) * P::kHidden;
  if (warp >= all) return;
  Unit<P> own{a, warp / P::batch(a) / P::kHidden, warp % P::batch(a), warp / P::batch(a) % P::kHidden};
  const auto states = [&](i64 turn) { return static_cast<Real*>(a.workspace) + turn % 2 * 2 * all; };
  count == 0 ? own.load_states(a.in3) : own.load_states(states(count));
  if (count < P::steps(a)) {
    Real input[P::kGates], state[P::kGates] = {};
    for (Index i = threadIdx.x % 32, first = own.state_at(0) - own.unit; i < P::kHidden; i += 32) {
      const Real last = count == 0 ? Real(a.in3[first + i]) : states(count)[first + i];
#pragma unroll
      for (int gate = 0; gate < P::kGates; ++gate) state[gate] += last * Real(a.in1[own.column(gate) * P::kHidden + i]);
    }
#pragma unroll
    for (int gate = 0; gate < P::kGates; ++gate) {
      for (int mask = 16; mask > 0; mask /= 2) state[gate] += __shfl_xor_sync(~0u, state[gate], mask);
      state[gate] += Real(a.in2[own.column(gate)]), input[gate] = own.input(count, gate);
    }
    const bool is_running = own.step_at(count) < P::length(a, own.item);
    if (is_running) own.advance(input, state);
    if (threadIdx.x % 32 == 0) own.store(a.out0, count, is_running);
  }
  if (threadIdx.x % 32 == 0) count + 1 < P::steps(a) ? own.store_states(states(count + 1)) : own.store_states(a.out1);
}

template <class P>
class Recurrence {
  using Element = typename P::Element;
  // A slice is the depth of one mma for a tile of 8 items, in 256 bytes. Warps share the slices out.
  static constexpr int kDepth = 32 / sizeof(Element), kSlices = (P::kHidden + 15) / 16 * 16 / kDepth;
  static constexpr int kOwnSlices = (kSlices + P::kWarps - 1) / P::kWarps;
  static constexpr int kOwnUnits = (128 * P::kTiles + 32 * P::kWarps - 1) / (32 * P::kWarps);

 public:
  static DEVICE void clear(const Arguments& a) {
    release_next_kernel();
    wait_for_previous_kernel();
    const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (thread < i64(P::steps(a)) * P::kWays * tiles(a) * kSlices * 16)
      static_cast<uint4*>(a.workspace)[thread] = {~0u, ~0u, ~0u, ~0u};
  }

  /// The grid is blocks of units, by directions, by as many groups of tiles as fit the GPU.
  static DEVICE void run(const Arguments& a) {
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    wait_for_previous_kernel();
    // Any order along the depth will do, so each lane takes neighbours.
    u32 weights[kOwnSlices][P::kGates][4];
#pragma unroll
    for (int i = 0; i < kOwnSlices * P::kGates * 4; ++i) {
      const int slice = i / 4 / P::kGates, gate = i / 4 % P::kGates, unit = 16 * blockIdx.x + lane / 4 + i % 2 * 8;
      const int first = (warp * kOwnSlices + slice) * kDepth + lane % 4 * (kDepth / 4) + i % 4 / 2 * (kDepth / 8);
      const auto weight = [&](int k) {
        return unit < P::kHidden && k < P::kHidden
                   ? float(a.in1[((blockIdx.y * P::kGates + gate) * P::kHidden + unit) * P::kHidden + k])
                   : 0.f;
      };
      weights[slice][gate][i % 4] = word_of(weight(first), weight(first + 1));
    }
    for (Index tile = blockIdx.z * P::kTiles; tile < tiles(a); tile += gridDim.z * P::kTiles) recur(a, tile, weights);
  }

 private:
  static DEVICE Index tiles(const Arguments& a) {
    return (P::batch(a) + 8 * P::kTiles - 1) / (8 * P::kTiles) * P::kTiles;
  }
  static DEVICE char* place(const Arguments& a, i64 count, Index tile, int slice) {
    return static_cast<char*>(a.workspace) +
           (((count * P::kWays + blockIdx.y) * tiles(a) + tile) * kSlices + slice) * 256;
  }

  /// No result has all the bits of an element set.
  static DEVICE u32 word_of(float first, float second) {
    u32 word;
    if constexpr (kSame<Element, float>) {
      word = to_tf32(first);
      return first != first ? 0x7fc00000 : word;
    } else {
      return Element::pack(first, second);
    }
  }
  static DEVICE bool has_come(u32 word) { return kSame<Element, float> ? word != ~0u : __vcmpeq2(word, ~0u) == 0; }

  static DEVICE void publish(const Arguments& a, Index count, Index tile, int unit, int item, float state) {
    const u32 word = word_of(state, __shfl_down_sync(~0u, state, 1));
    char* const to = place(a, count, tile, unit / kDepth) + item * 32 + unit % kDepth * sizeof(Element);
    if (kSame<Element, float> || unit % 2 == 0)
      asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
  }

  static DEVICE void recur(const Arguments& a, Index first_tile, const u32 (&weights)[kOwnSlices][P::kGates][4]) {
    extern __shared__ __align__(16) u8 shared[];
    auto* const partial = reinterpret_cast<float (*)[P::kWarps][P::kTiles][P::kGates][8][20]>(shared);
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int unit = 16 * blockIdx.x + threadIdx.x % 16;
    const auto for_each_unit = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kOwnUnits; ++i) {
        const int row = (threadIdx.x + i * 32 * P::kWarps) / 16;
        if (row < 8 * P::kTiles) visit(i, row / 8, row % 8, unit < P::kHidden && 8 * first_tile + row < P::batch(a));
      }
    };
    float hidden[kOwnUnits] = {}, memory[kOwnUnits] = {}, bias[P::kGates] = {};
    i64 lengths[kOwnUnits] = {};
    const auto unit_of = [&](int i, int tile, int item) {
      return Unit<P>{a, Index(blockIdx.y), 8 * (first_tile + tile) + item, unit, hidden[i], memory[i]};
    };
    __syncthreads();
    for_each_unit([&](int i, int tile, int item, bool is_real) {
      if (Unit<P> own = unit_of(i, tile, item); is_real) {
        own.load_states(a.in3);
        hidden[i] = own.hidden, memory[i] = own.memory, lengths[i] = P::length(a, own.item);
        EACH_LANE(P::kGates) bias[lane] = float(a.in2[own.column(lane)]);
      }
      if (P::steps(a) > 0) publish(a, 0, first_tile + tile, unit, item, hidden[i]);
    });

    for (Index count = 0; count < P::steps(a); ++count) {
      float inputs[kOwnUnits][P::kGates] = {};
      for_each_unit([&](int i, int tile, int item, bool is_real) {
        if (!is_real) return;
        EACH_LANE(P::kGates) inputs[i][lane] = unit_of(i, tile, item).input(count, lane);
        if (count + 2 >= P::steps(a) || unit % 8 != 0) return;
        const auto* const later = a.in0 + unit_of(i, tile, item).row_at(count + 2) * P::kGates * P::kHidden + unit;
        EACH_LANE(P::kGates) asm volatile("prefetch.global.L2 [%0];" ::"l"(later + lane * P::kHidden));
      });
#pragma unroll
      for (int tile = 0; tile < P::kTiles; ++tile) {
        u32 states[kOwnSlices][2] = {};
        for (bool waits = true; waits;) {
          waits = false;
#pragma unroll
          for (int i = 0; i < kOwnSlices; ++i) {
            if (warp * kOwnSlices + i >= kSlices) break;
            asm volatile("ld.relaxed.gpu.global.v2.u32 {%0, %1}, [%2];"
                         : "=r"(states[i][0]), "=r"(states[i][1])
                         : "l"(place(a, count, first_tile + tile, warp * kOwnSlices + i) + 8 * lane)
                         : "memory");
          }
#pragma unroll
          for (const auto& words : states) waits |= !has_come(words[0]) | !has_come(words[1]);
          waits = __any_sync(~0u, waits);
        }
#pragma unroll
        for (int gate = 0; gate < P::kGates; ++gate) {
          float sums[4] = {};
#pragma unroll
          for (int i = 0; i < kOwnSlices; ++i) multiply_fragments<Element>(sums, weights[i][gate], states[i]);
#pragma unroll
          for (int i = 0; i < 4; ++i)
            partial[count % 2][warp][tile][gate][lane % 4 * 2 + i % 2][lane / 4 + i / 2 * 8] = sums[i];
        }
      }
      __syncthreads();
      for_each_unit([&](int i, int tile, int item, bool is_real) {
        float state[P::kGates];
        EACH_LANE(P::kGates) {
          state[lane] = bias[lane];
#pragma unroll
          for (int from = 0; from < P::kWarps; ++from)
            state[lane] += partial[count % 2][from][tile][lane][item][unit % 16];
        }
        Unit<P> own = unit_of(i, tile, item);
        const bool is_running = own.step_at(count) < lengths[i];
        if (is_running) own.advance(inputs[i], state);
        hidden[i] = own.hidden, memory[i] = own.memory;
        if (count + 1 < P::steps(a)) publish(a, count + 1, first_tile + tile, unit, item, own.hidden);
        if (is_real) own.store(a.out0, count, is_running);
      });
    }
    for_each_unit([&](int i, int tile, int item, bool is_real) {
      if (is_real) unit_of(i, tile, item).store_states(a.out1);
    });
  }
};
