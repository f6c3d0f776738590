// Stockham's FFT, which needs no reordering, on as many rows at once as a vector holds.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/radices.h"
#include "base/rounding.h"
#include "cpu/algorithms/algorithms.h"
#include "cpu/host/memory.h"
#include "cpu/host/threads.h"

namespace ingot::cpu {
namespace {

template <class Real>
class Fft {
 public:
  Fft(const Task& task, const Bindings& symbols, int threads, Workspace& workspace)
      : from_(evaluate(task.inputs[0].shape, symbols)),
        to_(evaluate(task.outputs[0].shape, symbols)),
        length_(from_[1]),
        is_inverse_(task.runs<op::Fourier>()->inverse),
        radices_(radices_of(length_, 4)),
        limit_(thread_limit(threads)),
        points_(workspace.reserve<Points>(2 * length_, limit_)) {
    for (std::int64_t i = 0; i < length_; ++i) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length_);
      roots_.push_back({static_cast<Real>(std::cos(angle)), static_cast<Real>(std::sin(angle))});
    }
  }

  void operator()(const Launch& launch) const {
    for_each_item(thread_share(launch.threads, limit_), divide_up(from_[0], kLanes),
                  [&](std::int64_t item, int thread) {
                    const std::int64_t first = item * kLanes, rows = std::min(kLanes, from_[0] - first);
                    Points *from = points_.in(launch, thread), *to = from + length_;
                    read(static_cast<const Real*>(launch.buffers[0]) + first * length_ * from_[2], rows, from);
                    for (std::int64_t span = 1; const std::int64_t radix : radices_) {
                      radix == 4 ? pass_of_four(from, to, span) : pass(from, to, span, radix);
                      span *= radix;
                      std::swap(from, to);
                    }
                    write(from, rows, static_cast<Real*>(launch.buffers[1]) + first * to_[1] * to_[2]);
                  });
  }

 private:
  static constexpr std::int64_t kLanes = 16 / sizeof(Real);
#ifdef __GNUC__
  using Lanes [[gnu::vector_size(16)]] = Real;
#else
  struct Lanes : std::array<Real, kLanes> {
    Lanes with(const Lanes& other, auto function) const {
      Lanes result;
      std::ranges::transform(*this, other, result.begin(), function);
      return result;
    }
    Lanes operator+(const Lanes& other) const { return with(other, std::plus()); }
    Lanes operator-(const Lanes& other) const { return with(other, std::minus()); }
    Lanes operator*(Real by) const {
      return with(*this, [by](Real x, Real /*same*/) { return x * by; });
    }
    Lanes operator-() const { return *this * -1; }
  };
#endif
  using Root = std::array<Real, 2>;

  /// One element of each row.
  struct Points {
    Lanes real, imaginary;

    Points operator+(const Points& other) const { return {real + other.real, imaginary + other.imaginary}; }
    Points operator-(const Points& other) const { return {real - other.real, imaginary - other.imaginary}; }
    Points operator*(const Root& by) const {
      return {real * by[0] - imaginary * by[1], real * by[1] + imaginary * by[0]};
    }
  };

  // The inverse is the transform of the conjugate, conjugated.
  void read(const Real* signals, std::int64_t rows, Points* points) const {
    std::fill_n(points, length_, Points{});
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < length_; ++i, signals += from_[2]) {
        points[i].real[row] = signals[0];
        if (from_[2] == 2) points[i].imaginary[row] = is_inverse_ ? -signals[1] : signals[1];
      }
    }
  }

  void write(const Points* points, std::int64_t rows, Real* spectra) const {
    const Real scale = is_inverse_ ? 1 / static_cast<Real>(length_) : 1;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < to_[1]; ++i, spectra += to_[2]) {
        spectra[0] = scale * points[i].real[row];
        if (to_[2] == 2) spectra[1] = (is_inverse_ ? -scale : scale) * points[i].imaginary[row];
      }
    }
  }

  /// Joins transforms of `span` points, `radix` at a time.
  void pass(const Points* from, Points* to, std::int64_t span, std::int64_t radix) const {
    const std::int64_t apart = length_ / radix, groups = apart / span;
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t frequency = 0, k = 0; frequency < span * radix; ++frequency, k = k + 1 == span ? 0 : k + 1) {
        const Points* terms = from + group * span + k;
        Points sum = terms[0];
        for (std::int64_t i = 1, turn = 0; i < radix; ++i) {
          turn += frequency * groups;
          if (turn >= length_) turn -= length_;
          sum = sum + terms[i * apart] * roots_[turn];
        }
        *to++ = sum;
      }
    }
  }

  void pass_of_four(const Points* from, Points* to, std::int64_t span) const {
    const std::int64_t apart = length_ / 4, groups = apart / span;
    for (std::int64_t group = 0; group < groups; ++group, to += 3 * span) {
      for (std::int64_t turn = 0; turn < apart; turn += groups, ++from, ++to) {
        const Points b = from[apart] * roots_[turn], c = from[2 * apart] * roots_[2 * turn],
                     d = from[3 * apart] * roots_[3 * turn];
        const Points even_sum = from[0] + c, even_gap = from[0] - c, odd_sum = b + d, odd_gap = b - d;
        const Points turned{odd_gap.imaginary, -odd_gap.real};
        to[0] = even_sum + odd_sum;
        to[span] = even_gap + turned;
        to[2 * span] = even_sum - odd_sum;
        to[3 * span] = even_gap - turned;
      }
    }
  }

  Extents from_, to_;
  std::int64_t length_;
  bool is_inverse_;
  std::vector<std::int64_t> radices_;
  int limit_;
  Region<Points> points_;
  std::vector<Root> roots_;
};

}  // namespace

BoundKernel bind_fourier(const Task& task, const Bindings& symbols, int threads) {
  Workspace workspace;
  BoundKernel bound;
  if (task.inputs[0].dtype == DType::f32) {
    bound.launch = Fft<float>(task, symbols, threads, workspace);
  } else {
    bound.launch = Fft<double>(task, symbols, threads, workspace);
  }
  bound.workspace_bytes = workspace.bytes();
  return bound;
}

}  // namespace ingot::cpu
