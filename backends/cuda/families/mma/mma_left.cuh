// The left factor of mma.cuh's product, with or without a halo.
#pragma once

#include "mma_factor.cuh"
#include "mma_finish.cuh"

template <class P>
struct LeftFactor : Factor<P, typename P::Element, Side::left, P::kRows, P::kLeftAlongDepth> {
  using Base = Factor<P, typename P::Element, Side::left, P::kRows, P::kLeftAlongDepth>;

  struct Starts {
    DEVICE Starts(const Arguments&, Index) {}
  };

  DEVICE void load(u32 (&to)[4], const Starts&, int band, int, u32 chunk) const {
    Base::load(to, WarpTile<P>::row(), 16 * band, chunk);
  }
};

/// For a convolution whose window is three pixels wide and moves by one.
///
/// A tile's rows are pixels in order, so the taps beside the middle one read the same pixels, one row up or down. A
/// stage holds the middle tap's, with one more at each end, and serves all three. Six rows of zeros follow, which a
/// lane reads where the neighbour would be a pixel of another line.
template <class P>
  requires(P::kTaps == 3)
struct LeftFactor<P> : Factor<P, typename P::Element, Side::left, P::kRows + 8, true> {
  using Base = Factor<P, typename P::Element, Side::left, P::kRows + 8, true>;
  using Warp = WarpTile<P>;
  using Rows = Tile<Base::kRows, P::kChunks>;

  /// Where in a stage one lane's rows start, for each band and tap.
  class Starts {
   public:
    DEVICE Starts(const Arguments& a, Index row_block) {
      const u32 lane = threadIdx.x % 32;
#pragma unroll
      for (int i = 0; i < 3 * Warp::kBands; ++i) {
        const int band = i / 3, tap = i % 3;
        const u32 first = Warp::row() + 16 * band, start = Rows{0}.at(lane % 16 + tap, lane / 16, first);
        const Index x = expr::modulo(row_block * P::kRows + Index(first + lane % 16), P::width(a));
        const bool is_padding = (tap == 0 && x == 0) || (tap == 2 && x == P::width(a) - 1);
        starts_[band][tap] = is_padding ? kZeros + start % 128 : start;  // It keeps its banks.
      }
    }
    /// The shuffle of chunks is an exclusive or, so it can be applied afterwards.
    DEVICE u32 at(int band, int tap, u32 chunk) const {
      return (starts_[band][tap] ^ chunk % Rows::kPanel * 16) + chunk / Rows::kPanel * kPanelBytes;
    }

   private:
    static constexpr u32 kPanelBytes = Base::kRows * Rows::kPanel * 16, kZeros = kPanelBytes - 128;
    u32 starts_[Warp::kBands][3];
  };

  template <class Reader>
  DEVICE void fetch(const Arguments& a, typename Base::Held& held, Index batch, Index block, Index step,
                    bool wanted) const {
    Base::template fill<Reader>(a, held, [&](int row, int chunk, int more) {
      const Index pixel = block * P::kRows - 1 + row;
      const bool is_needed = row + more < P::kRows + 2 && is_within(pixel + more, P::rows(a));
      return locate<Reader>(a, batch, pixel, more, step * P::kChunks + chunk, wanted && is_needed);
    });
  }

  DEVICE void load(u32 (&to)[4], const Starts& starts, int band, int tap, u32 chunk) const {
    load_matrices(to, this->tile().start + starts.at(band, tap, chunk));
    EACH_LANE(4) to[lane] = as_multiplied<typename P::Element>(to[lane]);
  }
};
