// Large convolutions through cuDNN, for the kinds and GPUs that have no specialised kernel here.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/fail.h"
#include "cuda/device/gpu.h"
#include "cuda/device/library_names.h"
#include "cuda/device/version.h"
#include "cuda/family/speeds.h"
#include "cuda/library/library_kernel.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "cudnn";
/// Smaller convolutions cannot repay the time that loading the library adds to a build.
constexpr double kFewestFlops = 1e9;
constexpr std::size_t kMostWorkspace = 256 << 20;

/// Its builds for all releases of CUDA have one name.
SharedLibrary open_cudnn() {
  const std::string fix =
      fmt::format("Install cuDNN 9 for CUDA {}, or build the engine again without it.", cuda_version() / 1000);
  const SharedLibrary library(library_name("cudnn", 9), fix);
  INGOT_ENTRY_POINT(cudnnGetCudartVersion);
  if (const auto release = static_cast<int>(cudnnGetCudartVersion() / 1000); release > cuda_version() / 1000)
    fail(ErrorCode::device, "{} is for CUDA {}, which the driver cannot run. {}", library.path().string(), release,
         fix);
  return library;
}

struct Cudnn {
  SharedLibrary library = open_cudnn();
  INGOT_ENTRY_POINT(cudnnCreate);
  INGOT_ENTRY_POINT(cudnnDestroy);
  INGOT_ENTRY_POINT(cudnnSetStream);
  INGOT_ENTRY_POINT(cudnnGetErrorString);
  INGOT_ENTRY_POINT(cudnnCreateTensorDescriptor);
  INGOT_ENTRY_POINT(cudnnDestroyTensorDescriptor);
  INGOT_ENTRY_POINT(cudnnSetTensorNdDescriptor);
  INGOT_ENTRY_POINT(cudnnCreateFilterDescriptor);
  INGOT_ENTRY_POINT(cudnnDestroyFilterDescriptor);
  INGOT_ENTRY_POINT(cudnnSetFilterNdDescriptor);
  INGOT_ENTRY_POINT(cudnnCreateConvolutionDescriptor);
  INGOT_ENTRY_POINT(cudnnDestroyConvolutionDescriptor);
  INGOT_ENTRY_POINT(cudnnSetConvolutionNdDescriptor);
  INGOT_ENTRY_POINT(cudnnSetConvolutionGroupCount);
  INGOT_ENTRY_POINT(cudnnSetConvolutionMathType);
  INGOT_ENTRY_POINT(cudnnGetConvolutionForwardAlgorithm_v7);
  INGOT_ENTRY_POINT(cudnnGetConvolutionForwardWorkspaceSize);
  INGOT_ENTRY_POINT(cudnnConvolutionForward);
};

const Cudnn& api() {
  static const Cudnn opened;
  return opened;
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail(ErrorCode::device, "cuDNN failed: {}", api().cudnnGetErrorString(status));
}

template <class T>
std::shared_ptr<T> make(Gpu& gpu, cudnnStatus_t (*create)(T**), cudnnStatus_t (*destroy)(T*)) {
  T* made = nullptr;
  check(create(&made));
  return gpu.own(made, destroy);
}

/// A handle takes megabytes and milliseconds to make, and serves one thread at a time.
struct SharedHandle {
  explicit SharedHandle(Gpu& gpu) : handle(make(gpu, api().cudnnCreate, api().cudnnDestroy)) {}
  std::shared_ptr<cudnnContext> handle;
  std::mutex mutex;
};

LibraryCall call_for(const Task& task) {
  const Operand& weights = task.inputs[1];
  return {{{1, weights, packed_along(weights, task.operand_type, 1, 1)}},
          packed_along({.shape = extents_of(task.nest.axes)}, task.operand_type, 1, 1)};
}

/// cuDNN takes dense channels-last images of one type, with equal padding at both ends, and counts in 32 bits.
bool can_run(const Task& task, const op::Conv& conv) {
  const Operand& image = task.inputs[0];
  const Shape result = extents_of(task.nest.axes);
  const op::Window& window = conv.window;
  if (conv.transposed || !conv.shortcut_strides.empty() || window.size.size() < 2 || window.size.size() > 3)
    return false;
  if (image.dtype != task.operand_type || task.outputs[0].dtype != image.dtype || !can_pack(task.inputs[1]))
    return false;
  const Shape dense = packed_along(image, image.dtype, 1, 1).strides;
  for (std::size_t axis = 0; axis < dense.size(); ++axis) {
    if (image.shape[axis] != 1 && image.strides[axis] != dense[axis]) return false;
  }
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    const Expr room = image.shape[i + 2] + 2 * window.pads_before[i] - window.dilations[i] * (window.size[i] - 1);
    if (window.pads_before[i].range().min < 0 || ceil_div(room, window.strides[i]) != result[i + 2]) return false;
  }
  return image.offset == 0 && std::max(product(image.shape).range().max, product(result).range().max) <= INT32_MAX;
}

BoundKernel bind(Gpu& gpu, SharedHandle& shared, const Task& task, const Bindings& symbols, std::size_t choice) {
  const Cudnn& dnn = api();
  const auto& conv = std::get<op::Conv>(*task.anchor);
  const auto ints = [&symbols](const auto& values) {
    std::vector<int> all;
    for (const auto& value : values) all.push_back(static_cast<int>(Expr(value).evaluate(symbols)));
    return all;
  };
  const DType dtype = task.operand_type;
  const cudnnDataType_t type = dtype == DType::f16    ? CUDNN_DATA_HALF
                               : dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16
                                                      : CUDNN_DATA_FLOAT;
  const int rank = static_cast<int>(task.nest.axes.size());
  const auto describe = [&](const Shape& shape) {
    auto tensor = make(gpu, dnn.cudnnCreateTensorDescriptor, dnn.cudnnDestroyTensorDescriptor);
    const Shape strides = packed_along({.shape = shape}, dtype, 1, 1).strides;
    check(dnn.cudnnSetTensorNdDescriptor(tensor.get(), type, rank, ints(shape).data(), ints(strides).data()));
    return tensor;
  };
  const std::scoped_lock lock(shared.mutex);
  const auto image = describe(task.inputs[0].shape), result = describe(extents_of(task.nest.axes));
  const auto weights = make(gpu, dnn.cudnnCreateFilterDescriptor, dnn.cudnnDestroyFilterDescriptor);
  check(
      dnn.cudnnSetFilterNdDescriptor(weights.get(), type, CUDNN_TENSOR_NHWC, rank, ints(task.inputs[1].shape).data()));
  const auto window = make(gpu, dnn.cudnnCreateConvolutionDescriptor, dnn.cudnnDestroyConvolutionDescriptor);
  check(dnn.cudnnSetConvolutionNdDescriptor(window.get(), rank - 2, ints(conv.window.pads_before).data(),
                                            ints(conv.window.strides).data(), ints(conv.window.dilations).data(),
                                            CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  check(dnn.cudnnSetConvolutionGroupCount(window.get(), static_cast<int>(conv.groups)));
  const bool is_exact = dtype == DType::f32 && !task.tf32;
  check(dnn.cudnnSetConvolutionMathType(window.get(), is_exact ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));

  std::array<cudnnConvolutionFwdAlgoPerf_t, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> suggestions{};
  int count = 0;
  check(dnn.cudnnGetConvolutionForwardAlgorithm_v7(shared.handle.get(), image.get(), weights.get(), window.get(),
                                                   result.get(), suggestions.size(), &count, suggestions.data()));
  std::vector<std::pair<cudnnConvolutionFwdAlgo_t, std::size_t>> usable;
  for (const cudnnConvolutionFwdAlgoPerf_t& suggestion : std::span(suggestions).first(count)) {
    std::size_t bytes = 0;
    const bool works =
        suggestion.status == CUDNN_STATUS_SUCCESS &&
        dnn.cudnnGetConvolutionForwardWorkspaceSize(shared.handle.get(), image.get(), weights.get(), window.get(),
                                                    result.get(), suggestion.algo, &bytes) == CUDNN_STATUS_SUCCESS;
    const std::pair entry(suggestion.algo, bytes);
    if (works && bytes <= kMostWorkspace && std::ranges::count(usable, entry) == 0) usable.push_back(entry);
  }
  if (usable.empty()) check(CUDNN_STATUS_NOT_SUPPORTED);
  const auto chosen = usable[std::min(choice, usable.size() - 1)];
  return {
      chosen.second, [=, &shared](const Launch& launch) {
        const std::scoped_lock turn(shared.mutex);
        const float one = 1, zero = 0;
        check(api().cudnnSetStream(shared.handle.get(), static_cast<cudaStream_t>(launch.stream)));
        check(api().cudnnConvolutionForward(shared.handle.get(), &one, image.get(), launch.buffers[0], weights.get(),
                                            launch.buffers[1], window.get(), chosen.first, launch.workspace,
                                            chosen.second, &zero, result.get(), launch.buffers.back()));
      }};
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  const auto* conv = task.anchor ? std::get_if<op::Conv>(&*task.anchor) : nullptr;
  if (!conv || !is_plain_float(task.operand_type) || !can_run(task, *conv)) return {};
  if (cost_of(task, typical).flops < kFewestFlops) return {};
  static const bool present = is_present(api);
  if (!present) return {};
  return library_candidates(kName, task, call_for(task), typical, target);
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  return epilogue_source(task, call_for(task), tactic, target);
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const auto shared = std::static_pointer_cast<SharedHandle>(
      loading.gpu->shared(kName, [&] { return std::make_shared<SharedHandle>(*loading.gpu); }));
  return load_library_kernel(
      loading, call_for(loading.task),
      [shared, gpu = loading.gpu, task = loading.task](const Bindings& symbols, std::size_t choice) {
        return bind(*gpu, *shared, task, symbols, choice);
      });
}

}  // namespace

extern const Family kCudnn{.name = kName,
                           .candidates = candidates,
                           .source = source,
                           .load = load,
                           .library = &BuildOptions::cudnn,
                           .yields_to = "wgmma"};

}  // namespace ingot::cuda
