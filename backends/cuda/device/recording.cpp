#include "cuda/device/recording.h"

#include <utility>

#include "cuda/device/driver.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kDoing = "building a graph";

/// Its address is the stream that the recorded work is given.
class Recording {
 public:
  explicit Recording(Gpu& gpu) : gpu_(gpu), outer_(std::exchange(current_, this)) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { current_ = outer_; }

  static Recording* behind(Handle stream) { return stream == current_ ? current_ : nullptr; }

  void add(Queueing work) {
    close_graph();
    pieces_.push_back(std::move(work));
  }

  void add(CUfunction function, const CUlaunchConfig& launch, void** parameters) {
    if (!graph_) {
      CUgraph graph = nullptr;
      check(driver().cuGraphCreate(&graph, 0), kDoing);
      graph_ = gpu_.own(graph, driver().cuGraphDestroy);
    }
    const CUDA_KERNEL_NODE_PARAMS kernel{function,         launch.gridDimX,       launch.gridDimY,
                                         launch.gridDimZ,  launch.blockDimX,      launch.blockDimY,
                                         launch.blockDimZ, launch.sharedMemBytes, parameters};
    CUgraphNode node = nullptr;
    check(driver().cuGraphAddKernelNode(&node, graph_.get(), nullptr, 0, &kernel), kDoing);
    CUgraphEdgeData edge{};
    const bool may_start_early = !std::exchange(last_is_cooperative_, false);
    for (const CUlaunchAttribute& attribute : std::span(launch.attrs, launch.numAttrs)) {
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
        if (may_start_early)
          edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      } else {
        last_is_cooperative_ |= attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        check(driver().cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value), kDoing);
      }
    }
    if (last_ != nullptr) check(driver().cuGraphAddDependencies(graph_.get(), &last_, &node, &edge, 1), kDoing);
    last_ = node;
  }

  std::vector<Queueing> finish() {
    close_graph();
    return std::move(pieces_);
  }

 private:
  void close_graph() {
    if (!graph_) return;
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiate(&executable, std::exchange(graph_, nullptr).get(), 0), kDoing);
    pieces_.emplace_back([graph = gpu_.own(executable, driver().cuGraphExecDestroy)](Handle stream) {
      check(driver().cuGraphLaunch(graph.get(), static_cast<CUstream>(stream)), "launching a graph");
    });
    check(driver().cuGraphUpload(executable, gpu_.loading_stream()), kDoing);
    last_ = nullptr;
  }

  static inline thread_local Recording* current_ = nullptr;
  Gpu& gpu_;
  Recording* outer_;
  std::vector<Queueing> pieces_;
  std::shared_ptr<CUgraph_st> graph_;
  CUgraphNode last_ = nullptr;
  bool last_is_cooperative_ = false;
};

}  // namespace

Queueing record(Gpu& gpu, Queueing work) {
  Recording recording(gpu);
  work(&recording);
  std::vector<Queueing> pieces = recording.finish();
  gpu.finish_loading();
  // `work` may own memory and kernels that the pieces refer to.
  return [work = std::move(work), pieces = std::move(pieces)](Handle stream) {
    for (const Queueing& piece : pieces) piece(stream);
  };
}

bool is_recording(Handle stream) { return Recording::behind(stream) != nullptr; }

void queue_outside_graphs(Queueing work, Handle stream) {
  if (Recording* recording = Recording::behind(stream)) return recording->add(std::move(work));
  work(stream);
}

void queue_kernel(CUfunction function, const CUlaunchConfig& launch, void** parameters) {
  if (Recording* recording = Recording::behind(launch.hStream)) return recording->add(function, launch, parameters);
  check(driver().cuLaunchKernelEx(&launch, function, parameters, nullptr), "launching a kernel");
}

}  // namespace ingot::cuda
