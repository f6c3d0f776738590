// The family of fourier.cuh.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/radices.h"
#include "base/rounding.h"
#include "cuda/emit/body.h"
#include "cuda/emit/members.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/plain_launches.h"
#include "cuda/family/speeds.h"

namespace ingot::cuda {
namespace {

constexpr std::int64_t kThreads = 256;

struct Blocking {
  std::int64_t rows;  ///< That a block holds at once. With none, passes go through the workspace.
  INGOT_FIELDS("fourier", rows)
};

struct Signals {
  explicit Signals(const Task& task)
      : rows(task.inputs[0].shape[0]),
        length(task.inputs[0].shape[1]),
        frequencies(task.outputs[0].shape[1]),
        point_bytes(2 * static_cast<std::int64_t>(size_of(task.inputs[0].dtype))),
        is_halved(task.inputs[0].shape[2] == 1 && length % 2 == 0) {}

  /// Of a row of a known length.
  std::int64_t points() const { return length.offset() / (is_halved ? 2 : 1); }
  std::int64_t shared_bytes(const Blocking& blocking) const { return (1 + 2 * blocking.rows) * points() * point_bytes; }

  Expr rows, length, frequencies;
  std::int64_t point_bytes;
  bool is_halved;
};

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.runs<op::Fourier>()) return {};
  const Signals signals(task);
  const double memory_time =
      Speeds::kLaunchMicroseconds + cost_of(task, typical).bytes / speeds_of(target).memory_bytes;
  std::vector<Candidate> all{{to_tactic(Blocking{0}), 6 * memory_time}};
  if (signals.length.constant() > 0) {
    const Blocking blocking{std::max<std::int64_t>(4 * kThreads / signals.points(), 1)};
    if (signals.shared_bytes(blocking) <= target.shared_bytes) all.push_back({to_tactic(blocking), 2 * memory_time});
  }
  return all;
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Signals signals(task);
  const auto blocking = from_tactic<Blocking>(tactic);
  const std::string members =
      fmt::format("using Real = {};\n", storage_type(task.inputs[0].dtype)) + print_settings(blocking) +
      print_ints({{"kThreads", kThreads}}) +
      print_bools({{"kIsInverse", task.runs<op::Fourier>()->inverse},
                   {"kIsHalved", signals.is_halved},
                   {"kReadsPairs", task.inputs[0].shape[2] == 2},
                   {"kWritesPairs", task.outputs[0].shape[2] == 2}}) +
      print_extents({{"rows", signals.rows}, {"length", signals.length}, {"frequencies", signals.frequencies}});
  return fmt::format("{}#include \"fourier.cuh\"\n\nstruct Problem {{\n{}}};\n", print_arguments(task),
                     indented(members)) +
         (blocking.rows == 0 ? print_kernel("run", kThreads, "Fourier<Problem>::one_pass", "FourierPass")
                             : print_kernel("run", kThreads,
                                            fmt::format("Fourier<Problem>::on_chip<{}>",
                                                        fmt::join(radices_of(signals.points(), 4), ", "))));
}

/// As in fourier.cuh.
struct FourierPass {
  void *from, *to;
  std::int64_t radix, done;
};

class PassesKernel final : public OwnKernel {
 public:
  PassesKernel(const Loading& loading, const Signals& signals)
      : OwnKernel(loading),
        function_(function("run")),
        length_(formula(signals.length)),
        points_(formula(signals.rows * signals.length)),
        results_(formula(signals.rows * signals.frequencies)),
        point_bytes_(signals.point_bytes) {}

 private:
  std::size_t workspace_bytes(const Sizes& sizes) const override { return 2 * sizes[points_] * point_bytes_; }

  void run(const Queue& queue) const override {
    if (queue.sizes[points_] == 0) return;
    FourierPass pass{.radix = 1, .done = 1};
    const std::vector<std::int64_t> radices = radices_of(queue.sizes[length_], 8);
    for (std::size_t i = 0; i < radices.size(); ++i) {
      const bool is_last = i + 1 == radices.size();
      void* const half = static_cast<std::byte*>(queue.launch.workspace) + i % 2 * workspace_bytes(queue.sizes) / 2;
      pass = {pass.to, is_last ? nullptr : half, radices[i], pass.done * pass.radix};
      queue.add(function_,
                {{grid_extent(divide_up(queue.sizes[is_last ? results_ : points_], kThreads)), 1, 1}, kThreads}, pass);
    }
  }

  Function function_;
  Formula length_, points_, results_;
  std::int64_t point_bytes_;
};

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Signals signals(loading.task);
  const auto blocking = from_tactic<Blocking>(loading.tactic);
  if (blocking.rows == 0) return std::make_unique<PassesKernel>(loading, signals);
  const Expr blocks = min(ceil_div(signals.rows, blocking.rows), 8 * loading.gpu->target().processors);
  return load_plain(loading, loading.task, {{{blocks, kThreads, signals.shared_bytes(blocking)}}});
}

}  // namespace

extern const Family kFourier{Blocking::kName, candidates, source, load};

}  // namespace ingot::cuda
