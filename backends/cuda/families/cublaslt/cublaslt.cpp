// Large matrix products through cuBLASLt.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.h"
#include "cuda/device/gpu.h"
#include "cuda/device/version.h"
#include "cuda/family/speeds.h"
#include "cuda/hopper/steps.h"
#include "cuda/library/library_kernel.h"
#include "cuda/product/gathering.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "cublaslt";
/// Smaller products cannot repay the time that loading the library adds to a build.
constexpr double kFewestFlops = 2e9;
constexpr std::uint64_t kMostWorkspace = 32 << 20;

struct CublasLt {
  SharedLibrary library = open_for_driver("cublasLt", "Unless it is built again without it, this engine needs cuBLAS");
  INGOT_ENTRY_POINT(cublasLtCreate);
  INGOT_ENTRY_POINT(cublasLtDestroy);
  INGOT_ENTRY_POINT(cublasLtGetStatusString);
  INGOT_ENTRY_POINT(cublasLtMatrixLayoutCreate);
  INGOT_ENTRY_POINT(cublasLtMatrixLayoutDestroy);
  INGOT_ENTRY_POINT(cublasLtMatrixLayoutSetAttribute);
  INGOT_ENTRY_POINT(cublasLtMatmulDescCreate);
  INGOT_ENTRY_POINT(cublasLtMatmulDescDestroy);
  INGOT_ENTRY_POINT(cublasLtMatmulDescSetAttribute);
  INGOT_ENTRY_POINT(cublasLtMatmulPreferenceCreate);
  INGOT_ENTRY_POINT(cublasLtMatmulPreferenceDestroy);
  INGOT_ENTRY_POINT(cublasLtMatmulPreferenceSetAttribute);
  INGOT_ENTRY_POINT(cublasLtMatmulAlgoGetHeuristic);
  INGOT_ENTRY_POINT(cublasLtMatmul);
};

const CublasLt& api() {
  static const CublasLt opened;
  return opened;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device, "cuBLASLt failed: {}",
       api().cublasLtGetStatusString(status));
}

/// A batch of matrices whose lines are contiguous. cuBLASLt calls the lines columns.
struct Matrices {
  DType dtype;
  Expr length, lines;
  Expr offset, line_stride, batch_stride;
};

/// Nothing if strides cannot express `address(batch, line, position)`.
std::optional<Matrices> find_matrices(DType dtype, const Expr& batches, const Expr& lines, const Expr& length,
                                      const std::function<Expr(const Expr&, const Expr&, const Expr&)>& address) {
  const Expr offset = address(0, 0, 0);
  const Matrices found{dtype,
                       length,
                       lines,
                       offset,
                       lines == 1 ? length : address(0, 1, 0) - offset,
                       batches == 1 ? 0 : address(1, 0, 0) - offset};
  const auto any = [](int id, const Expr& extent) { return extent == 1 ? 0 : Expr::variable(id, extent); };
  const Expr batch = any(0, batches), line = any(1, lines), position = any(2, length);
  const Expr expected = offset + batch * found.batch_stride + line * found.line_stride + position;
  const bool fits = address(batch, line, position) == expected && provably(less_equal(length, found.line_stride));
  return fits ? std::optional(found) : std::nullopt;
}

/// cuBLASLt is column-major, so it is asked for the transposed result: the right factor times the left.
struct Call : LibraryCall {
  Expr batches;
  std::array<Matrices, 3> matrices;  ///< Right, left, result.
  std::array<bool, 2> transposed{};
  std::optional<int> bias;  ///< The input that is added to each row.
  bool relu = false;
};

/// Lets the library finish the task itself, if the epilogue is at most a constant bias and a ReLU.
bool absorb_epilogue(const Task& task, const MatrixView& view, Call& call) {
  const std::vector<Instruction>& code = task.nest.code;
  const Instruction& store = *std::ranges::find(code, Opcode::store, &Instruction::opcode);
  const Instruction* value = &code[store.args[0]];
  // If `value` applies `fn` to something that `matches`, steps to its other argument.
  const auto peel = [&](Fn fn, auto matches) -> const Instruction* {
    for (std::size_t i = 0; value->opcode == Opcode::apply && value->fn == fn && i < 2; ++i) {
      const Instruction& argument = code[value->args[i]];
      if (!matches(argument)) continue;
      value = &code[value->args[1 - i]];
      return &argument;
    }
    return nullptr;
  };
  const Instruction* zero =
      peel(Fn::max, [](const Instruction& x) { return x.opcode == Opcode::constant && x.bits == 0; });
  const Instruction* bias = peel(Fn::add, [&](const Instruction& x) {
    return x.opcode == Opcode::load && x.guard == 1 && x.slot >= task.anchor_inputs && can_pack(task.inputs[x.slot]) &&
           view.columns.constant() && task.inputs[x.slot].address(x.at) == task.nest.axes.back();
  });
  const Operand& output = task.outputs[0];
  const auto result = find_matrices(output.dtype, view.batches, view.rows, view.columns, [&](const auto&... at) {
    return output.address(store.at).substitute(task.nest.axes, view.at(at...));
  });
  if (value->opcode != Opcode::anchor || !result || output.dtype != task.operand_type) return false;

  call.matrices[2] = *result;
  call.relu = zero != nullptr;
  if (bias) {
    call.bias = bias->slot;
    call.packings.push_back(
        {bias->slot, {task.inputs[bias->slot].dtype, {view.columns}, {1}}, {output.dtype, {view.columns}, {1}}});
  }
  return true;
}

std::optional<Call> call_for(const Task& task) {
  const Gathering gathering = gathering_of(task);
  const MatrixView& view = gathering.view;
  const Gathering::Term& term = gathering.terms[0];
  Call call{{gathering.packings}, view.batches};
  for (const int input : {0, 1}) {
    const Factor& factor = input == 0 ? term.left : term.right;
    const Operand& operand = gathering.task.inputs[input];
    const Expr& outer = input == 0 ? view.rows : view.columns;
    const bool by_depth = factor.along_depth;
    const auto found = find_matrices(
        operand.dtype, view.batches, by_depth ? outer : term.depth, by_depth ? term.depth : outer,
        [&](const Expr& batch, const Expr& line, const Expr& position) {
          const Run run = by_depth ? factor.run(batch, line, position) : factor.run(batch, position, line);
          return broadcast_address(operand, run.at);
        });
    if (!found || operand.dtype != task.operand_type || term.depth.range().min < 1) return std::nullopt;
    call.matrices[1 - input] = *found;
    call.transposed[1 - input] = by_depth == (input == 1);
  }
  if (!absorb_epilogue(task, view, call)) {
    const Shape shape = extents_of(task.nest.axes);
    call.result = Operand{DType::f32, shape, dense_strides(shape)};
    call.matrices[2] = {DType::f32, view.columns, view.rows, 0, view.columns, view.rows * view.columns};
  }
  return call;
}

/// One of the library's objects, with its attributes.
template <class T, class Attribute>
class Descriptor {
 public:
  using Set = cublasStatus_t (*)(T*, Attribute, const void*, std::size_t);
  template <class Create, class Destroy, class... Options>
  Descriptor(Create create, Destroy destroy, Set set, Options... options) : set_(set) {
    T* made = nullptr;
    check(create(&made, options...));
    object_.reset(made, destroy);
  }
  T* get() const { return object_.get(); }
  void set(Attribute attribute, const auto& value) const { check(set_(get(), attribute, &value, sizeof value)); }

 private:
  std::shared_ptr<T> object_;
  Set set_;
};

cudaDataType data_type(DType dtype) {
  return dtype == DType::f16 ? CUDA_R_16F : dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

BoundKernel bind(const Call& call, bool tf32, cublasLtHandle_t handle, const Bindings& symbols, std::size_t choice) {
  const CublasLt& lt = api();
  const Descriptor operation(lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy,
                             lt.cublasLtMatmulDescSetAttribute,
                             tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  operation.set(CUBLASLT_MATMUL_DESC_TRANSA, call.transposed[0] ? CUBLAS_OP_T : CUBLAS_OP_N);
  operation.set(CUBLASLT_MATMUL_DESC_TRANSB, call.transposed[1] ? CUBLAS_OP_T : CUBLAS_OP_N);
  operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE, call.bias
                                                   ? (call.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                               : call.relu ? CUBLASLT_EPILOGUE_RELU
                                                           : CUBLASLT_EPILOGUE_DEFAULT);
  const Descriptor preference(lt.cublasLtMatmulPreferenceCreate, lt.cublasLtMatmulPreferenceDestroy,
                              lt.cublasLtMatmulPreferenceSetAttribute);
  preference.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  preference.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);

  std::vector<Descriptor<cublasLtMatrixLayoutOpaque_t, cublasLtMatrixLayoutAttribute_t>> layouts;
  std::vector<std::int64_t> offsets;
  std::int64_t alignment = kBufferAlignment;
  for (const Matrices& matrices : call.matrices) {
    const auto size = static_cast<std::int64_t>(size_of(matrices.dtype));
    const std::int64_t batch_stride = matrices.batch_stride.evaluate(symbols);
    const auto& layout = layouts.emplace_back(lt.cublasLtMatrixLayoutCreate, lt.cublasLtMatrixLayoutDestroy,
                                              lt.cublasLtMatrixLayoutSetAttribute, data_type(matrices.dtype),
                                              matrices.length.evaluate(symbols), matrices.lines.evaluate(symbols),
                                              matrices.line_stride.evaluate(symbols));
    layout.set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(call.batches.evaluate(symbols)));
    layout.set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    offsets.push_back(matrices.offset.evaluate(symbols) * size);
    alignment = std::gcd(alignment, std::gcd(offsets.back(), batch_stride * size));
  }
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    preference.set(attribute, static_cast<std::uint32_t>(alignment));
  }

  std::vector<cublasLtMatmulHeuristicResult_t> suggestions(choice + 1);
  int count = 0;
  check(lt.cublasLtMatmulAlgoGetHeuristic(handle, operation.get(), layouts[0].get(), layouts[1].get(), layouts[2].get(),
                                          layouts[2].get(), preference.get(), static_cast<int>(suggestions.size()),
                                          suggestions.data(), &count));
  if (count == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
  const cublasLtMatmulHeuristicResult_t chosen = suggestions[count - 1];
  return {chosen.workspaceSize, [=, bias = call.bias](const Launch& launch) {
            const auto start = [&](int which, void* buffer) {
              return static_cast<std::byte*>(buffer) + offsets[which];
            };
            if (bias) operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, launch.buffers[*bias]);
            const float one = 1, zero = 0;
            void* result = start(2, launch.buffers.back());
            check(api().cublasLtMatmul(handle, operation.get(), &one, start(0, launch.buffers[1]), layouts[0].get(),
                                       start(1, launch.buffers[0]), layouts[1].get(), &zero, result, layouts[2].get(),
                                       result, layouts[2].get(), &chosen.algo, launch.workspace, chosen.workspaceSize,
                                       static_cast<cudaStream_t>(launch.stream)));
          }};
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!task.anchor || !is<op::MatMul>(*task.anchor) || !is_plain_float(task.operand_type)) return {};
  if (cost_of(task, typical).flops < kFewestFlops) return {};
  // Asking for a kernel at each new shape would cost more than the library could gain on wgmma.
  if (!symbols_of(task).empty() && as_product(task, target)) return {};
  const std::optional<Call> call = call_for(task);
  if (!call) return {};
  static const bool present = is_present(api);
  if (!present) return {};
  return library_candidates(kName, task, *call, typical, target);
}

std::string source(const Task& task, const Tactic& tactic, const Target& target) {
  return epilogue_source(task, call_for(task).value(), tactic, target);
}

std::unique_ptr<Kernel> load(const Loading& loading) {
  const Call call = call_for(loading.task).value();
  const auto handle = std::static_pointer_cast<cublasLtContext>(loading.gpu->shared(kName, [&] {
    cublasLtHandle_t made = nullptr;
    check(api().cublasLtCreate(&made));
    return loading.gpu->own(made, api().cublasLtDestroy);
  }));
  const bool tf32 = loading.task.tf32 && loading.task.operand_type == DType::f32;
  return load_library_kernel(loading, call, [=](const Bindings& symbols, std::size_t choice) {
    return bind(call, tf32, handle.get(), symbols, choice);
  });
}

}  // namespace

extern const Family kCublasLt{
    .name = kName, .candidates = candidates, .source = source, .load = load, .library = &BuildOptions::cublas};

}  // namespace ingot::cuda
