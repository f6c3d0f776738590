// The interfaces that users implement, each forwarding to a Python object. Their base classes are in _interfaces.py.
#pragma once

#include <cstdio>
#include <map>

#include "binding.h"

namespace ingot::python {

class Callback {
 public:
  /// Someone else keeps the object alive.
  explicit Callback(nb::handle given) : object(given) {}

  nb::handle object;

 protected:
  /// Runs `work` with the GIL. What Python raises becomes an exception that the library logs.
  static auto locked(auto work) {
    if (!nb::is_alive()) throw std::runtime_error("Python has exited");
    const nb::gil_scoped_acquire acquired;
    try {
      return work();
    } catch (const nb::python_error& error) {
      const std::string text = error.what();  // This runs Python, so it must come before the interrupt is set.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();  // Raised again once the library returns.
      throw std::runtime_error(text);
    }
  }

  template <class Result = void>
  Result call(const char* method, const auto&... arguments) const {
    return locked([&] {
      const nb::object result = object.attr(method)(arguments...);
      if constexpr (!std::is_void_v<Result>) return read<Result>(result, method);
    });
  }

  /// For where no exception may pass. A failure is printed, and gives the default value.
  template <class Result = void>
  Result call_quietly(const char* method, const auto&... arguments) const noexcept try {
    return call<Result>(method, arguments...);
  } catch (const std::exception& error) {
    if (nb::is_alive()) std::fprintf(stderr, "Ingot: %s failed: %s\n", method, error.what());
    return Result();
  }

  template <class Result>
  Result attribute(const char* name) const {
    return locked([&] { return read<Result>(object.attr(name), name); });
  }

  /// It lasts until the attribute has another value.
  const char* text(const char* name) const {
    const auto now = attribute<std::string>(name);
    return locked([&] { return (texts_[name] == now ? texts_[name] : texts_[name] = now).c_str(); });
  }

  template <class Result>
  static Result read(nb::handle value, const char* source) {
    Result result{};
    if constexpr (std::is_same_v<Result, bool>) return static_cast<bool>(nb::bool_(value));
    if (!nb::try_cast(value, result))
      throw std::runtime_error(std::string(source) + " cannot be " + nb::repr(value).c_str());
    return result;
  }

 private:
  mutable std::map<std::string, std::string> texts_;
};

/// The library's messages go to the latest logger, and its errors to the latest recorder, so there is one of each.
ILogger& logger_for(nb::handle logger);
nb::object latest_logger();
IErrorRecorder* recorder_for(nb::handle recorder);
nb::object latest_recorder();
/// Engines give memory back at any time, so it is kept for the rest of the process. Null for None.
IGpuAllocator* allocator_for(nb::handle allocator);

/// Adds `error_recorder`, `logger` and `max_threads`.
template <class T>
Class<T> reporting(Class<T> type) {
  type.def_prop_rw(
      "error_recorder", [](T& /*self*/) { return latest_recorder(); },
      [](T& self, nb::handle given) {
        without_gil([&, recorder = recorder_for(given)] { self.setErrorRecorder(recorder); });
      },
      nb::for_setter(nb::arg().none()));
  type.def_prop_ro("logger", [](T& /*self*/) { return latest_logger(); });
  return type.property("max_threads", INGOT_BOTH(MaxThreads)).usable_in_with();
}

template <class T>
void add_gpu_allocator(Class<T>& type) {
  type.def_prop_rw(
      "gpu_allocator", [](T& self) { return Class<T>::kept(self, "gpu_allocator"); },
      [](T& self, nb::handle given) {
        Class<T>::store_of(self)["_gpu_allocator"] = given;
        self.setGpuAllocator(allocator_for(given));
      },
      nb::for_setter(nb::arg().none()));
}

struct Profiler final : IProfiler, Callback {
  using Callback::Callback;
  void reportLayerTime(const char* layer, float ms) override { call_quietly("report_layer_time", layer, ms); }
};

struct ProgressMonitor final : IProgressMonitor, Callback {
  using Callback::Callback;
  void phaseStart(const char* phase, const char* parent, int steps) override {
    call("phase_start", phase, parent, steps);
  }
  bool stepComplete(const char* phase, int step) override { return call<bool>("step_complete", phase, step); }
  void phaseFinish(const char* phase) override { call_quietly("phase_finish", phase); }
};

struct OutputAllocator final : IOutputAllocator, Callback {
  using Callback::Callback;
  void* reallocateOutputAsync(const char* name, void* current, std::uint64_t size, std::uint64_t alignment,
                              cudaStream_t stream) override {
    return call<Address>("reallocate_output_async", name, Address(current), size, alignment, Address(stream));
  }
  void notifyShape(const char* name, const Dims& shape) override { call("notify_shape", name, shape); }
};

struct DebugListener final : IDebugListener, Callback {
  using Callback::Callback;
  bool processDebugTensor(const void* address, TensorLocation location, DataType type, const Dims& shape,
                          const char* name, cudaStream_t stream) override {
    return call("process_debug_tensor", Address(address), location, type, shape, name, Address(stream)), true;
  }
};

struct StreamWriter final : IStreamWriter, Callback {
  using Callback::Callback;
  std::int64_t write(const void* data, std::int64_t size) override {
    return call<std::int64_t>("write", Bytes(static_cast<const char*>(data), size));
  }
};

struct StreamReader final : IStreamReader, Callback {
  using Callback::Callback;
  std::int64_t read(void* destination, std::int64_t size) override;
};

/// The library asks for a quantile only if the algorithm is the legacy one.
class Calibrator final : public IInt8LegacyCalibrator, Callback {
 public:
  explicit Calibrator(nb::handle given) : Callback(given) {}

  int getBatchSize() const override { return call<int>("get_batch_size"); }
  bool getBatch(void* bindings[], const char* names[], int count) override;
  const void* readCalibrationCache(std::size_t& length) override;
  void writeCalibrationCache(const void* data, std::size_t length) override {
    call("write_calibration_cache", Bytes(static_cast<const char*>(data), length));
  }
  CalibrationAlgoType getAlgorithm() override { return call<CalibrationAlgoType>("get_algorithm"); }
  double getQuantile() const override { return call<double>("get_quantile"); }
  double getRegressionCutoff() const override { return call<double>("get_regression_cutoff"); }
  const void* readHistogramCache(std::size_t& /*length*/) override { return nullptr; }
  void writeHistogramCache(const void* /*data*/, std::size_t /*length*/) override {}

 private:
  std::string cache_;
};

/// The bytes of a buffer or of text. None has none.
std::string contents_of(nb::handle buffer);

}  // namespace ingot::python
