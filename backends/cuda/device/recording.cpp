#include "cuda/device/recording.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ingot::cuda {
namespace {

thread_local StandIn* current = nullptr;

class Recording final : public StandIn {
 public:
  explicit Recording(Gpu& gpu) : gpu_(gpu) {}

  void add(Queueing work) override {
    close_graph();
    pieces_.push_back(std::move(work));
  }

  void add(const KernelLaunch& launch) override {
    if (!graph_) graph_ = std::make_shared<KernelGraph>(gpu_);
    Nodes& ends = ends_[step_];
    ends = {graph_->add(launch, ends)};
  }

  void begin_step(int step, std::span<const int> awaited) override {
    Nodes ends;
    for (const int earlier : awaited) std::ranges::copy(ends_[earlier], std::back_inserter(ends));
    std::ranges::sort(ends);
    ends.erase(std::ranges::unique(ends).begin(), ends.end());
    ends_[step_ = step] = std::move(ends);
  }

  std::vector<Queueing> finish() {
    close_graph();
    return std::move(pieces_);
  }

 private:
  using Nodes = std::vector<std::size_t>;

  void close_graph() {
    if (!graph_) return;
    ends_.clear();
    graph_->instantiate(false);
    pieces_.emplace_back([graph = std::exchange(graph_, nullptr)](Handle stream) { graph->launch(stream); });
  }

  Gpu& gpu_;
  std::vector<Queueing> pieces_;
  std::shared_ptr<KernelGraph> graph_;
  std::map<int, Nodes> ends_;  // Of the open graph: those after which each step is done, as far as it has come.
  int step_ = -1;
};

}  // namespace

StandIn::StandIn() : outer_(std::exchange(current, this)) {}
StandIn::~StandIn() { current = outer_; }

Queueing record(Gpu& gpu, Queueing work) {
  Recording recording(gpu);
  work(recording.stream());
  std::vector<Queueing> pieces = recording.finish();
  gpu.finish_loading();
  // `work` may own memory and kernels that the pieces refer to.
  return [work = std::move(work), pieces = std::move(pieces)](Handle stream) {
    for (const Queueing& piece : pieces) piece(stream);
  };
}

bool is_recording(Handle stream) { return stream != nullptr && stream == current; }

void begin_step(int step, std::span<const int> awaited, Handle stream) {
  if (is_recording(stream)) current->begin_step(step, awaited);
}

void queue_outside_graphs(Queueing work, Handle stream) {
  is_recording(stream) ? current->add(std::move(work)) : work(stream);
}

void queue_kernel(const KernelLaunch& launch, Handle stream) {
  is_recording(stream) ? current->add(launch) : launch.queue(stream);
}

}  // namespace ingot::cuda
