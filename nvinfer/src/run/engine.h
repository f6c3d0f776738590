#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "common/facts.h"
#include "run/shape_model.h"

namespace ingot::nv {

/// An input or output as it is stored. A dimension that every profile fixes is not dynamic. An implicit batch is
/// included.
struct Binding : TensorInfo {
  bool is_input = false;
  bool is_shape_input = false;
  std::string label = name;  ///< What the program calls it.
  Format format;
};

/// Weights that a refit can replace.
struct Refittable : TensorInfo {
  std::string layer;
  WeightsRole role = WeightsRole::kCONSTANT;
};

/// Copies share one engine, so a context or refitter that keeps a copy outlives the user's own.
class CudaEngine final : public Reports<ICudaEngine> {
 public:
  explicit CudaEngine(Engine engine);

  Engine engine() const;
  /// Every refit ends here. Work that is queued on `stream` after this uses the new weights.
  void replace(Engine refitted, cudaStream_t stream);
  /// While `captured` lives, refits also rewrite its weights in place, since a graph of the caller's reads them.
  void keep_up_to_date(const std::shared_ptr<const Engine>& captured);
  /// How often it has been replaced.
  int generation() const { return shared_->generation; }

  const std::vector<Binding>& bindings() const { return shared_->bindings; }
  const std::vector<Refittable>& weights() const { return shared_->weights; }
  /// Null unless it has shape inputs.
  const std::optional<ShapeModel>& shape_model() const { return shared_->shape_model; }
  /// The shapes that an input may take in a profile.
  ShapeRange range_of(int index, int profile) const;
  /// Throws, listing the real names, if there is no such binding.
  int index_of(const char* name) const;
  /// A stored shape of this binding as the program sees it: by its format, and without an implicit batch.
  Dims visible(int index, const Extents& shape) const;
  const Facts& facts() const { return shared_->facts; }

  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) noexcept override;
  IEngineInspector* createEngineInspector() const noexcept override;
  IHostMemory* serialize() const noexcept override;
  IHostMemory* serializeWithConfig(ISerializationConfig& config) const noexcept override;

  const char* getName() const noexcept override { return shared_->name.c_str(); }
  int getNbLayers() const noexcept override;
  int getNbOptimizationProfiles() const noexcept override { return std::max<int>(std::ssize(shared_->profiles), 1); }
  std::int64_t getDeviceMemorySizeForProfileV2(int profile) const noexcept override;
  std::int64_t getDeviceMemorySizeV2() const noexcept override;
  std::int64_t getEngineStat(EngineStat stat) const noexcept override;
  bool isDebugTensor(const char* name) const noexcept override;
  bool isRefittable() const noexcept override { return !weights().empty(); }
  bool hasImplicitBatchDimension() const noexcept override { return shared_->max_batch > 0; }
  int getMaxBatchSize() const noexcept override { return std::max(shared_->max_batch, 1); }

  int getNbIOTensors() const noexcept override { return static_cast<int>(bindings().size()); }
  const char* getIOTensorName(int index) const noexcept override;
  TensorIOMode getTensorIOMode(const char* name) const noexcept override;
  DataType getTensorDataType(const char* name) const noexcept override;
  Dims getTensorShape(const char* name) const noexcept override;
  Dims getProfileShape(const char* name, int profile, OptProfileSelector select) const noexcept override;
  int getTensorBytesPerComponent(const char* name, int profile) const noexcept override;
  TensorFormat getTensorFormat(const char* name, int profile) const noexcept override;
  const char* getTensorFormatDesc(const char* name, int profile) const noexcept override;
  int getTensorVectorizedDim(const char* name, int profile) const noexcept override;
  int getTensorComponentsPerElement(const char* name, int profile) const noexcept override;
  const std::int32_t* getProfileTensorValues(const char* name, int profile,
                                             OptProfileSelector select) const noexcept override;
  const std::int64_t* getProfileTensorValuesV2(const char* name, int profile,
                                               OptProfileSelector select) const noexcept override;
  const char* getAliasedInputTensor(const char* name) const noexcept override;
  int getBindingIndex(const char* name) const noexcept override;
  const char* getBindingName(int index) const noexcept override;
  bool isShapeInferenceIO(const char* name) const noexcept override;

 private:
  struct Shared {
    Engine engine;
    std::mutex mutex;  // For `engine` and `captured`. The rest does not change.
    std::vector<std::weak_ptr<const Engine>> captured;
    std::atomic<int> generation = 0;
    std::string name;
    Facts facts;
    int max_batch = 0;
    std::vector<Profile> profiles;
    std::vector<Binding> bindings;
    std::vector<Refittable> weights;
    std::optional<ShapeModel> shape_model;
    std::vector<std::string> binding_names;  // Those of each profile in turn.
  };

  const Format& format_of(const char* name) const { return bindings()[index_of(name)].format; }
  const ShapeValues& values_of(const char* name, int profile) const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace ingot::nv
