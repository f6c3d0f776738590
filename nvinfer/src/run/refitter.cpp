#include "run/refitter.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "run/engine.h"

namespace ingot::nv {
namespace {

class Refitter final : public Reports<IRefitter> {
 public:
  explicit Refitter(CudaEngine refittable) : engine(std::move(refittable)) {
    for (const TensorInfo& info : engine.engine().weights()) {
      const std::size_t space = info.name.rfind(' ');
      const auto* role = std::ranges::find(kRoleNames, info.name.substr(space + 1));
      const bool has_role = space != std::string::npos && role != std::end(kRoleNames);
      known_.push_back({info, has_role ? info.name.substr(0, space) : info.name,
                        has_role ? static_cast<WeightsRole>(role - kRoleNames) : WeightsRole::kCONSTANT});
    }
    if (known_.empty()) fail("the engine has no weights to refit. Build it with BuilderFlag::kREFIT");
  }

  bool setNamedWeights(const char* name, Weights weights, TensorLocation location) noexcept override;

  bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept override {
    const auto is_it = [&](const Known& known) {
      return layer != nullptr && known.layer == layer && known.role == role;
    };
    const auto found = std::ranges::find_if(known_, is_it);
    return setNamedWeights(found != known_.end() ? found->info.name.c_str() : layer, weights, TensorLocation::kHOST);
  }

  Weights getWeightsPrototype(const char* name) const noexcept override {
    Weights prototype{DataType::kFLOAT, nullptr, -1};
    guarded("getWeightsPrototype",
            [&] { prototype = {data_type_of(named(name).dtype), nullptr, count_of(named(name))}; });
    return prototype;
  }

  int getAllWeights(int size, const char** names) noexcept override { return list(false, size, names, nullptr, false); }
  int getMissingWeights(int size, const char** names) noexcept override {
    return list(true, size, names, nullptr, false);
  }
  int getAll(int size, const char** layers, WeightsRole* roles) noexcept override {
    return list(false, size, layers, roles, true);
  }
  int getMissing(int size, const char** layers, WeightsRole* roles) noexcept override {
    return list(true, size, layers, roles, true);
  }

  bool refitCudaEngine() noexcept override {
    return guarded("refitCudaEngine", [&] {
      if (!given_.empty() || engine.engine().needs_refit()) engine.replace(engine.engine().refit(given_));
      given_.clear();
    });
  }

  CudaEngine engine;

 private:
  struct Known {
    TensorInfo info;
    std::string layer;
    WeightsRole role;
  };

  static std::int64_t count_of(const TensorInfo& info) {
    return std::accumulate(info.shape.begin(), info.shape.end(), std::int64_t{1}, std::multiplies());
  }

  const TensorInfo& named(const char* name) const {
    const auto found = std::ranges::find(known_, text_of(name), [](const Known& known) { return known.info.name; });
    if (found == known_.end()) fail("the engine has no weights named '{}'. getAllWeights lists them", name);
    return found->info;
  }

  int list(bool only_missing, int size, const char** names, WeightsRole* roles, bool by_layer) const {
    int count = 0;
    for (const Known& known : known_) {
      if (only_missing && (!engine.engine().needs_refit() || given_.contains(known.info.name))) continue;
      if (count < size && names != nullptr) names[count] = (by_layer ? known.layer : known.info.name).c_str();
      if (count < size && roles != nullptr) roles[count] = known.role;
      ++count;
    }
    return count;
  }

  std::vector<Known> known_;
  Tensors given_;
};

bool Refitter::setNamedWeights(const char* name, Weights weights, TensorLocation location) noexcept {
  return guarded("setNamedWeights", [&] {
    const TensorInfo& info = named(name);
    if (weights.count != count_of(info)) fail("'{}' has {} elements, not {}", name, count_of(info), weights.count);
    const Device device = location == TensorLocation::kHOST ? Device::cpu() : engine.engine().device();
    const Tensor given = Tensor::borrow(const_cast<void*>(weights.values), dtype_of(weights.type), info.shape, device);
    const Tensor copy(info.dtype, info.shape);
    std::memcpy(copy.data(), given.to(Device::cpu()).to(info.dtype).data(), copy.bytes());
    given_[info.name] = copy;
  });
}

class ParserRefitter final : public nvonnxparser::IParserRefitter {
 public:
  explicit ParserRefitter(CudaEngine engine) : engine_(std::move(engine)) {}

  bool refitFromBytes(const void* model, std::size_t size, const char* path) noexcept override {
    return guarded("refitFromBytes", [&] {
      engine_.replace(engine_.engine().refit(Onnx({static_cast<const std::byte*>(model), size}, path ? path : "")));
    });
  }
  bool refitFromFile(const char* file) noexcept override {
    return guarded("refitFromFile", [&] { engine_.replace(engine_.engine().refit(Onnx(text_of(file)))); });
  }

 private:
  CudaEngine engine_;
};

}  // namespace

IRefitter* make_refitter(ICudaEngine& engine) { return new Refitter(static_cast<CudaEngine&>(engine)); }

nvonnxparser::IParserRefitter* make_parser_refitter(IRefitter& refitter) {
  return new ParserRefitter(static_cast<Refitter&>(refitter).engine);
}

}  // namespace ingot::nv
