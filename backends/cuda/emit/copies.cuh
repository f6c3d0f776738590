// Copies from global to shared memory. Turing has no cp.async, so there they pass through registers and end at once.
#pragma once

#include "common.cuh"

constexpr bool kCopiesAsync = __CUDA_ARCH__ >= 800;

/// The first `valid` bytes of one aligned vector, with zeros for the rest.
template <int kWords>
DEVICE void read_words(u32* to, const void* from, u32 valid) {
  struct alignas(4 * kWords) Words {
    u32 all[kWords];
  } words = {};
  if (valid > 0) words = *static_cast<const Words*>(from);
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const int spare = min(max(4 * i + 4 - int(valid), 0), 4);
    to[i] = valid % (4 * kWords) == 0 ? words.all[i] : words.all[i] & u32(0xffffffffull >> 8 * spare);
  }
}

DEVICE void store_chunk(u32 to, const uint4& chunk) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(chunk.x), "r"(chunk.y), "r"(chunk.z),
               "r"(chunk.w));
}

/// Starts a copy of the first `valid` bytes, with zeros for the rest. `kAgain` keeps them in L1 for another copy.
template <int kBytes, bool kAgain = false>
DEVICE void copy_async(u32 to, const void* from, u32 valid) {
  if constexpr (!kCopiesAsync) {
    u32 words[4];
    read_words<kBytes / 4>(words, from, valid);
    asm volatile("" ::: "memory");  // Earlier reads of the place stay earlier.
    if constexpr (kBytes == 16) store_chunk(to, {words[0], words[1], words[2], words[3]});
#pragma unroll
    for (int i = 0; i < kBytes % 16 / 4; ++i) asm volatile("st.shared.u32 [%0], %1;" ::"r"(to + 4 * i), "r"(words[i]));
  } else if constexpr (kBytes == 16 && !kAgain) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(valid), "n"(kBytes)
                 : "memory");
  }
}

/// The same for all 16 bytes or none, which takes far fewer instructions.
template <bool kAgain = false>
DEVICE void copy_whole_async(u32 to, const void* from, bool is_inside) {
#define COPY(cache)                                                                                                   \
  asm volatile("{.reg .pred p; setp.eq.b32 p, %2, 0; cp.async." cache ".shared.global [%0], [%1], 16, p;}" ::"r"(to), \
               "l"(from), "r"(int(is_inside))                                                                         \
               : "memory")
  if constexpr (!kCopiesAsync) {
    copy_async<16>(to, from, is_inside ? 16 : 0);
  } else if constexpr (kAgain) {
    COPY("ca");
  } else {
    COPY("cg");
  }
#undef COPY
}

#if __CUDA_ARCH__ >= 800
DEVICE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kPending>
DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}
#else
DEVICE void close_copy_group() {}
template <int kPending>
DEVICE void wait_for_copy_groups() {
  asm volatile("" ::: "memory");
}
#endif
