#include "cuda/backend.h"

#include <fmt/format.h>

#include "base/platform/compiler.h"
#include "cuda/attention/problem.h"
#include "cuda/device/driver.h"
#include "cuda/device/gpu.h"
#include "cuda/device/nvrtc.h"
#include "cuda/executor.h"
#include "cuda/family/host_sizes.h"
#include "cuda/family/speeds.h"
#include "cuda/product/columns.h"
#include "cuda/select/choice.h"
#include "ingot/error.h"

namespace ingot::cuda {
namespace {

std::string describe_driver() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "reading the driver's version");
  const std::string held = version == cuda_version() ? "" : ", used as " + version_text(cuda_version());
  return fmt::format("NVIDIA driver for CUDA {}{}", version_text(version), held);
}

/// Whether products of this type gain from shortcuts and norms, be it on wgmma or on mma.sync.
bool takes_fusions(Arithmetic arithmetic) {
  return arithmetic.dtype == DType::f32 ? arithmetic.tf32 : has_tensor_cores(arithmetic.dtype);
}

class CudaBackend final : public Backend {
 public:
  DType operand_type(DType wanted, const Target& target) const override {
    constexpr int kFirstWithFp8 = 89;
    if (wanted == DType::f8e4m3 && target.architecture < kFirstWithFp8) return DType::f16;
    if (wanted == DType::bf16 && is_turing(target)) return DType::f32;
    return has_tensor_cores(wanted) ? wanted : compute_type(wanted);
  }

  bool fuses_attention(const Graph& graph, const Node& node, Arithmetic arithmetic,
                       const Target& target) const override {
    arithmetic.tf32 &= !is_turing(target);
    return attention_fits(arithmetic, graph.type(node.inputs[0]).shape[3], graph.type(node.inputs[2]).shape[3]);
  }

  bool attention_makes_codes() const override { return true; }

  bool scores_codes(DType dtype, const Target& target) const override {
    return target.architecture == 90 && size_of(dtype) == 2;
  }

  bool fuses_shortcut(const Graph& graph, const Node& main, const Node& shortcut, Arithmetic arithmetic,
                      const Target& /*target*/) const override {
    const auto has_whole_steps = [&graph](const Node& node) {
      const auto& conv = std::get<op::Conv>(node.op);
      const Shape& weights = graph.type(node.inputs[1]).shape;
      return conv.groups == 1 && !conv.transposed && weights.size() == 4 && weights[0] % 64 == 0 &&
             weights[1] % 64 == 0;
    };
    return takes_fusions(arithmetic) && has_whole_steps(main) && has_whole_steps(shortcut);
  }

  bool defers_norms(DType dtype, const Target& /*target*/) const override {
    return takes_fusions({dtype}) && may_pair();
  }

  bool skips_padding() const override { return true; }

  bool multiplies_packed(const op::Coding& coding, std::int64_t depth, DType dtype) const override {
    return has_packed_kernel(coding, depth, dtype);
  }

  Expr when_to_bypass(const Task& bypass, const Target& target) const override {
    return cuda::when_to_bypass(bypass, target);
  }

  bool looks_up_rows() const override { return true; }

  double estimate(const Task& task, const Bindings& typical, const Target& target) const override {
    const HostSizes sizes(task);
    return estimate_best(sizes.task(), sizes.extend(typical), target);
  }

  std::vector<Tactic> tactics(const Task& task, const Bindings& typical, int effort,
                              const Target& target) const override {
    const HostSizes sizes(task);
    return choose_tactics(sizes.task(), sizes.extend(typical), effort, target);
  }

  bool is_permitted(const Tactic& tactic, const BuildOptions& options) const override {
    const auto permission = family_of(tactic).library;
    return permission == nullptr || options.*permission;
  }

  std::string compile(const Task& task, const Tactic& tactic, const Target& target) const override {
    const std::string source = family_of(tactic).source(HostSizes(task).task(), tactic, target);
    return source.empty() ? source : compile_cached(source, target);
  }

  int device_count() const override {
    try {
      int count = 0;
      check(driver().cuDeviceGetCount(&count), "counting GPUs");
      return count;
    } catch (const Error&) {
      return 0;
    }
  }

  bool is_present() const override { return machine_has_gpu(); }

  std::shared_ptr<Executor> open(int ordinal) const override { return open_executor(ordinal); }
  Executor* guest_executor(int ordinal, Handle stream) const override { return cuda::guest_executor(ordinal, stream); }

  std::vector<std::string> diagnose() const override {
    std::vector<std::string> lines;
    for (const auto describe : {describe_driver, describe_nvrtc}) {
      try {
        lines.push_back(describe());
      } catch (const Error& error) {
        lines.emplace_back(error.what());
      }
    }
    for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
      const Target target = target_of(ordinal);
      lines.push_back(fmt::format("cuda:{}: {}, sm_{}, {} multiprocessors", ordinal, target.model, target.architecture,
                                  target.processors));
    }
    return lines;
  }
};

}  // namespace

Backend& backend() {
  static CudaBackend instance;
  return instance;
}

}  // namespace ingot::cuda

extern "C" INGOT_VISIBLE ingot::Backend* ingot_backend(const char* version) {
  return std::string_view(version) == INGOT_VERSION ? &ingot::cuda::backend() : nullptr;
}
