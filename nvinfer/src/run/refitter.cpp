#include "run/refitter.h"

#include <algorithm>

#include "common/model_reader.h"
#include "plugin/bridge.h"
#include "run/engine.h"

namespace ingot::nv {
namespace {

/// The caller's memory.
struct Given {
  Weights weights;
  TensorLocation location;
};
using GivenWeights = std::map<std::string, Given>;

class Refitter final : public Reports<IRefitter> {
 public:
  explicit Refitter(CudaEngine refittable) : engine(std::move(refittable)) {
    if (!engine.isRefittable()) fail("the engine has no weights to refit. Build it with BuilderFlag::kREFIT");
  }

  bool setNamedWeights(const char* name, Weights weights, TensorLocation location) noexcept override {
    return guarded("setNamedWeights", [&] {
      const std::int64_t count = count_of(named(name).shape);
      if (weights.count != count) fail("'{}' has {} elements, not {}", name, count, weights.count);
      if (weights.values == nullptr && count > 0) fail("the values of '{}' are null", name);
      if (!is_real(dtype_of(weights.type)) && dtype_of(weights.type) != named(name).dtype)
        fail("'{}' is {}, not {}", name, name_of(named(name).dtype), name_of(dtype_of(weights.type)));
      (*given)[name] = {weights, location};
    });
  }

  bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept override {
    const auto is_it = [&](const Refittable& known) {
      return layer != nullptr && known.layer == layer && known.role == role;
    };
    const auto found = std::ranges::find_if(engine.weights(), is_it);
    return setNamedWeights(found != engine.weights().end() ? found->name.c_str() : layer, weights,
                           TensorLocation::kHOST);
  }

  Weights getNamedWeights(const char* name) const noexcept override {
    return guarded("getNamedWeights", [&] { return given_for(name).weights; });
  }
  TensorLocation getWeightsLocation(const char* name) const noexcept override {
    TensorLocation location = TensorLocation::kHOST;
    guarded("getWeightsLocation", [&] { location = given_for(name).location; });
    return location;
  }
  bool unsetNamedWeights(const char* name) noexcept override { return name != nullptr && given->erase(name) > 0; }

  Weights getWeightsPrototype(const char* name) const noexcept override {
    Weights prototype{DataType::kFLOAT, nullptr, -1};
    guarded("getWeightsPrototype",
            [&] { prototype = {data_type_of(named(name).dtype), nullptr, count_of(named(name).shape)}; });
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
    return guarded("refitCudaEngine", [&] { refit(nullptr); });
  }
  bool refitCudaEngineAsync(cudaStream_t stream) noexcept override {
    return guarded("refitCudaEngineAsync", [&] { refit(stream); });
  }

  CudaEngine engine;
  std::shared_ptr<GivenWeights> given = std::make_shared<GivenWeights>();

 private:
  const TensorInfo& named(const char* name) const {
    const auto found = std::ranges::find(engine.weights(), text_of(name), &TensorInfo::name);
    if (found == engine.weights().end()) fail("the engine has no weights named '{}'. getAllWeights lists them", name);
    return *found;
  }

  const Given& given_for(const char* name) const {
    if (!given->contains(text_of(name))) fail("'{}' has not been set", name);
    return given->at(name);
  }

  int list(bool only_missing, int size, const char** names, WeightsRole* roles, bool by_layer) const {
    int count = 0;
    for (const Refittable& known : engine.weights()) {
      if (only_missing && (!engine.engine().needs_refit() || given->contains(known.name))) continue;
      if (count < size && names != nullptr) names[count] = (by_layer ? known.layer : known.name).c_str();
      if (count < size && roles != nullptr) roles[count] = known.role;
      ++count;
    }
    return count;
  }

  void refit(cudaStream_t stream) {
    const Engine old = engine.engine();
    if (given->empty() && !old.needs_refit()) return;
    Stream::borrow(old.device(), stream).synchronize();  // Its work may still be writing the weights.
    Tensors values;
    for (const auto& [name, source] : *given) {
      const TensorInfo& info = named(name.c_str());
      const Device device = source.location == TensorLocation::kHOST ? Device::cpu() : old.device();
      const Tensor theirs =
          Tensor::borrow(const_cast<void*>(source.weights.values), dtype_of(source.weights.type), info.shape, device);
      values[name] = theirs.to(Device::cpu()).to(info.dtype);
    }
    engine.replace(old.refit(values), stream);
  }
};

class ParserRefitter final : public ReadsModels<nvonnxparser::IParserRefitter> {
 public:
  explicit ParserRefitter(const Refitter& refitter) : engine_(refitter.engine), given_(refitter.given) {}

  bool refitFromBytes(const void* model, std::size_t size, const char* path) noexcept override {
    return guarded("refitFromBytes", [&] { refit(onnx_of(model, size, path)); });
  }
  bool refitModelProto() noexcept override {
    return guarded("refitModelProto", [&] { read_loaded([&](const Onnx& onnx) { refit(onnx); }); });
  }
  bool refitFromFile(const char* file) noexcept override {
    return guarded("refitFromFile", [&] { refit(Onnx(text_of(file))); });
  }

 private:
  void refit(const Onnx& onnx) try {
    engine_.replace(engine_.engine().refit(onnx), nullptr);
    // The model's weights were set later than these, so the next refitCudaEngine must not bring them back.
    for (const TensorInfo& tensor : given_->empty() ? std::vector<TensorInfo>() : describe_model(onnx).tensors)
      given_->erase(tensor.name);
  } catch (const Error& error) {
    errors_.emplace_back(nvonnxparser::ErrorCode::kREFIT_FAILED, error.what());
    throw;
  }

  CudaEngine engine_;
  std::shared_ptr<GivenWeights> given_;
};

}  // namespace

IRefitter* make_refitter(ICudaEngine& engine) { return new Refitter(static_cast<CudaEngine&>(engine)); }

nvonnxparser::IParserRefitter* make_parser_refitter(IRefitter& refitter) {
  return new ParserRefitter(static_cast<Refitter&>(refitter));
}

}  // namespace ingot::nv
