#include "cuda/device/patching.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

namespace ingot::cuda {
namespace {

/// Launches, with copies of their parameters. Clearing it keeps its memory.
class Launches {
 public:
  std::size_t size() const { return size_; }
  void clear() { size_ = 0; }

  void add(const KernelLaunch& launch) {
    if (size_ == all_.size()) all_.emplace_back();
    set(size_++, launch);
  }

  void set(std::size_t i, const KernelLaunch& launch) {
    auto& [bytes, parameters, kept] = all_[i];
    bytes.clear();
    parameters.clear();
    for (const Parameter parameter : launch.parameters)
      bytes.append(reinterpret_cast<const char*>(parameter.data()), parameter.size());
    for (std::size_t at = 0; const Parameter parameter : launch.parameters)
      parameters.emplace_back(
          reinterpret_cast<const std::byte*>(bytes.data()) + std::exchange(at, at + parameter.size()),
          parameter.size());
    kept = {launch.function, launch.grid, launch.starts_early, parameters};
  }

  const KernelLaunch& operator[](std::size_t i) const { return all_[i].launch; }

  /// Whether a graph's node for launch `i` could be changed into the other's.
  bool resembles(const Launches& other, std::size_t i) const {
    if (i >= std::min(size_, other.size_)) return false;
    const KernelLaunch &a = (*this)[i], &b = other[i];
    return a.function == b.function && a.grid.cluster == b.grid.cluster &&
           a.grid.is_cooperative == b.grid.is_cooperative;
  }
  bool differs(const Launches& other, std::size_t i) const {
    return (*this)[i].grid != other[i].grid || all_[i].bytes != other.all_[i].bytes;
  }

  /// Whether patching a graph of the other's would cost less than launching these.
  bool is_close_to(const Launches& other) const {
    std::size_t changes = 0;
    for (std::size_t i = 0; i < std::max(size_, other.size_); ++i) {
      if (!resembles(other, i)) return false;
      changes += differs(other, i) ? 1 : 0;
    }
    return 2 * changes <= size_;
  }

 private:
  struct Kept {
    std::string bytes;
    std::vector<Parameter> parameters;
    KernelLaunch launch;
  };
  std::deque<Kept> all_;  // Which never move, since they point into themselves.
  std::size_t size_ = 0;
};

/// The launches at one place in each run.
class Stretch {
 public:
  std::size_t size() const { return now_.size(); }

  void begin() {
    std::swap(now_, last_);
    now_.clear();
    queued_ = 0;
  }

  /// It waits for the end only while the graph could serve.
  void add(const KernelLaunch& launch, Handle stream) {
    now_.add(launch);
    if (queued_ > 0 || !graph_ || !now_.resembles(built_, now_.size() - 1)) queue_the_rest(stream);
  }

  void end(Gpu& gpu, Handle stream) {
    if (graph_ && queued_ == 0 && now_.size() == built_.size()) {
      std::size_t changes = 0;
      for (std::size_t i = 0; i < now_.size(); ++i) {
        if (!now_.differs(built_, i)) continue;
        graph_->change(i, now_[i]);
        built_.set(i, now_[i]);
        ++changes;
      }
      graph_->launch(stream);
      note(2 * changes <= now_.size());
      if (streak_ == -kOften) graph_.reset();
      return;
    }
    queue_the_rest(stream);
    note(now_.is_close_to(last_));
    if (streak_ < kOften || now_.size() < kOften) return;
    graph_.reset();
    KernelGraph graph(gpu);
    std::vector<std::size_t> last;
    for (std::size_t i = 0; i < now_.size(); ++i) last = {graph.add(now_[i], last)};
    graph.instantiate(true);
    graph_.emplace(std::move(graph));
    built_.clear();
    for (std::size_t i = 0; i < now_.size(); ++i) built_.add(now_[i]);
  }

 private:
  static constexpr int kOften = 4;

  void note(bool is_close) {
    streak_ = std::clamp(is_close ? std::max(streak_, 0) + 1 : std::min(streak_, 0) - 1, -kOften, kOften);
  }
  void queue_the_rest(Handle stream) {
    for (; queued_ < now_.size(); ++queued_) now_[queued_].queue(stream);
  }

  Launches now_, last_, built_;
  std::optional<KernelGraph> graph_;
  std::size_t queued_ = 0;
  int streak_ = 0;  // Runs in a row that were close to the one before or, if negative, were not.
};

/// Cuts a run into stretches that grow, so that the GPU starts soon and the host then stays ahead of it.
class PatchedRun final : public StandIn {
 public:
  PatchedRun(Gpu& gpu, std::deque<Stretch>& stretches, Handle stream)
      : gpu_(gpu), stretches_(stretches), stream_(stream) {}

  void add(const KernelLaunch& launch) override {
    constexpr std::size_t kFirst = 8, kGrowth = 3, kLongest = 512;
    if (open_ == nullptr) {
      open_ = count_ < stretches_.size() ? &stretches_[count_] : &stretches_.emplace_back();
      open_->begin();
      ++count_;
      limit_ = std::clamp(kGrowth * limit_, kFirst, kLongest);
    }
    open_->add(launch, stream_);
    if (open_->size() == limit_) close();
  }

  void add(Queueing work) override {
    close();
    work(stream_);
  }

  void close() {
    if (open_ != nullptr) std::exchange(open_, nullptr)->end(gpu_, stream_);
  }

 private:
  Gpu& gpu_;
  std::deque<Stretch>& stretches_;
  Handle stream_;
  Stretch* open_ = nullptr;
  std::size_t count_ = 0, limit_ = 0;
};

}  // namespace

Launcher patching_launcher(std::shared_ptr<Gpu> gpu) {
  return
      [gpu = std::move(gpu), stretches = std::make_shared<std::deque<Stretch>>()](const Queueing& work, Handle stream) {
        PatchedRun run(*gpu, *stretches, stream);
        try {
          work(run.stream());
          run.close();
        } catch (...) {
          stretches->clear();  // A graph may be half patched.
          throw;
        }
      };
}

}  // namespace ingot::cuda
