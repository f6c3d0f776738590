#include "run/context.h"

#include "common/caller.h"
#include "run/session.h"

namespace ingot::nv {
namespace {

class ExecutionContext final : public Reports<IExecutionContext> {
 public:
  explicit ExecutionContext(const CudaEngine& engine) : session_(engine) {}

  const CudaEngine& getEngine() const noexcept override { return session_.engine(); }
  void setName(const char* name) noexcept override {
    guarded("setName", [&] { name_ = text_of(name); });
  }
  const char* getName() const noexcept override { return name_.c_str(); }
  bool setOptimizationProfile(int profile) noexcept override {
    return guarded("setOptimizationProfile", [&] { session_.set_profile(profile); });
  }
  int getOptimizationProfile() const noexcept override { return session_.profile(); }

  void setDeviceMemory(void* memory) noexcept override {
    if (!most_memory_) most_memory_ = getEngine().getDeviceMemorySizeV2();
    setDeviceMemoryV2(memory, needed_memory_.value_or(*most_memory_));
  }
  void setDeviceMemoryV2(void* memory, std::int64_t size) noexcept override {
    guarded("setDeviceMemory", [&] { session_.set_memory(memory, size); });
  }
  std::size_t updateDeviceMemorySizeForShapes() noexcept override {
    needed_memory_ = guarded("updateDeviceMemorySizeForShapes", [&] { return session_.memory_needed(); });
    return *needed_memory_;
  }

  void setProfiler(IProfiler* profiler) noexcept override { profiler_ = profiler; }
  IProfiler* getProfiler() const noexcept override { return profiler_; }
  void setEnqueueEmitsProfile(bool emits) noexcept override { emits_profile_ = emits; }
  bool getEnqueueEmitsProfile() const noexcept override { return emits_profile_; }
  bool reportToProfiler() const noexcept override {
    if (profiler_ == nullptr) return false;
    if (!emits_profile_) report_timings();  // Otherwise the run has reported them.
    return true;
  }

  bool setDebugListener(IDebugListener* listener) noexcept override { return listener_ = listener, true; }
  IDebugListener* getDebugListener() noexcept override { return listener_; }
  bool setTensorDebugState(const char* name, bool is_on) noexcept override {
    return guarded("setTensorDebugState", [&] {
      if (!getEngine().isDebugTensor(name)) fail("markDebug did not name '{}'", text_of(name));
      is_on ? void(unwatched_.erase(name)) : void(unwatched_.insert(name));
    });
  }
  bool setAllTensorsDebugState(bool is_on) noexcept override {
    for (const std::string& name : getEngine().facts().debug_tensors) setTensorDebugState(name.c_str(), is_on);
    return true;
  }
  bool getDebugState(const char* name) const noexcept override {
    return getEngine().isDebugTensor(name) && !unwatched_.contains(name);
  }

  bool setInputShape(const char* name, const Dims& dims) noexcept override {
    return guarded("setInputShape", [&] { session_.set_shape(index(name), format(name).stored(extents_of(dims))); });
  }
  Dims getTensorShape(const char* name) const noexcept override {
    return guarded("getTensorShape", [&] { return getEngine().visible(index(name), session_.shape(index(name))); });
  }
  Dims getTensorStrides(const char* name) const noexcept override {
    const Dims shape = getTensorShape(name);
    if (shape.nbDims < 0 || std::ranges::count(shape.d, -1) > 0) return {-1, {}};
    return guarded("getTensorStrides", [&] { return dims_of(format(name).strides(extents_of(shape))); });
  }
  std::int64_t getMaxOutputSize(const char* name) const noexcept override {
    std::int64_t bytes = -1;
    guarded("getMaxOutputSize", [&] { bytes = session_.most_bytes(index(name)); });
    return bytes;
  }
  bool allInputDimensionsSpecified() const noexcept override { return session_.shapeless().empty(); }
  bool allInputShapesSpecified() const noexcept override { return session_.valueless().empty(); }
  int inferShapes(int most, const char** names) noexcept override {
    int count = -1;
    guarded("inferShapes", [&] {
      if (most < 0 || (most > 0 && names == nullptr)) fail("there is no room for {} names", most);
      std::vector<const char*> missing = session_.shapeless();
      for (const char* name : session_.valueless()) {
        if (std::ranges::count(missing, name) == 0) missing.push_back(name);
      }
      std::copy_n(missing.begin(), std::min<int>(most, std::ssize(missing)), names);
      for (int i = 0; missing.empty() && i < getEngine().getNbIOTensors(); ++i) session_.shape(i);
      count = static_cast<int>(missing.size());
    });
    return count;
  }

  bool setTensorAddress(const char* name, void* data) noexcept override {
    return guarded("setTensorAddress", [&] { session_.set_address(index(name), data); });
  }
  void* getOutputTensorAddress(const char* name) const noexcept override {
    return guarded("getTensorAddress", [&] { return session_.address(index(name)); });
  }
  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept override {
    return guarded("setOutputAllocator", [&] { session_.set_allocator(index(name), allocator); });
  }
  IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return guarded("getOutputAllocator", [&] { return session_.allocator(index(name)); });
  }
  bool setInputConsumedEvent(cudaEvent_t event) noexcept override { return input_consumed_ = event, true; }
  cudaEvent_t getInputConsumedEvent() const noexcept override { return input_consumed_; }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return guarded("enqueueV3", [&] { run(stream, input_consumed_); });
  }
  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return enqueue(1, bindings, stream, consumed);
  }
  bool executeV2(void* const* bindings) noexcept override { return execute(1, bindings); }
  bool enqueue(int batch, void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return guarded("enqueue", [&] {
      take(batch, bindings);
      run(stream, consumed != nullptr ? *consumed : nullptr);
    });
  }
  bool execute(int batch, void* const* bindings) noexcept override {
    return enqueue(batch, bindings, nullptr, nullptr) && guarded("execute", [&] { session_.wait(); });
  }
  bool setInputShapeBinding(int binding, const std::int32_t* values) noexcept override {
    return guarded("setInputShapeBinding",
                   [&] { session_.set_values(index(getEngine().getBindingName(binding)), values); });
  }

 private:
  int index(const char* name) const { return getEngine().index_of(name); }
  const Format& format(const char* name) const { return getEngine().bindings()[index(name)].format; }

  void take(int batch, void* const* addresses) {
    if (addresses == nullptr) fail("the bindings are null");
    const int count = getEngine().getNbIOTensors();
    // Version 8 has a run of bindings for each profile, and later ones do not. Its programs leave the others null.
    if (NV_TENSORRT_MAJOR < 10 || std::count(addresses, addresses + count, nullptr) == count) {
      addresses += count * session_.profile();
    }
    for (int i = 0; i < count; ++i) {
      if (!session_.has_own_values(i)) session_.set_address(i, addresses[i]);
      const Binding& binding = getEngine().bindings()[i];
      if (!getEngine().hasImplicitBatchDimension() || !binding.is_input || session_.shape(i).at(0) == batch) continue;
      Extents shape = binding.shape;
      shape[0] = batch;
      session_.set_shape(i, shape);
    }
  }

  void run(cudaStream_t stream, cudaEvent_t consumed) {
    session_.enqueue(stream, profiler_ != nullptr ? &timings_ : nullptr);
    if (consumed != nullptr) record_event(consumed, stream);
    if (profiler_ != nullptr && emits_profile_) report_timings();
    if (listener_ != nullptr) show_debug_tensors(stream);
  }

  void show_debug_tensors(cudaStream_t stream) {
    for (const std::string& name : getEngine().facts().debug_tensors) {
      if (unwatched_.contains(name)) continue;
      session_.wait();
      const Tensor tensor = session_.debug_tensor(name);
      const auto location = tensor.device() == Device::cpu() ? TensorLocation::kHOST : TensorLocation::kDEVICE;
      if (!listener_->processDebugTensor(tensor.data(), location, data_type_of(tensor.dtype()), dims_of(tensor.shape()),
                                         name.c_str(), stream)) {
        report(Level::kWARNING, fmt::format("The debug listener failed for '{}'", name));
      }
    }
  }

  void report_timings() const {
    for (const StepTiming& step : timings_)
      profiler_->reportLayerTime(step.name.c_str(), static_cast<float>(step.milliseconds));
  }

  Session session_;
  // The sizes that a program may have gone by, when it gives memory without one.
  std::optional<std::int64_t> most_memory_, needed_memory_;
  std::string name_;
  IProfiler* profiler_ = nullptr;
  IDebugListener* listener_ = nullptr;
  std::set<std::string> unwatched_;
  bool emits_profile_ = true;
  std::vector<StepTiming> timings_;
  cudaEvent_t input_consumed_ = nullptr;
};

}  // namespace

IExecutionContext* make_context(const CudaEngine& engine) { return new ExecutionContext(engine); }

}  // namespace ingot::nv
