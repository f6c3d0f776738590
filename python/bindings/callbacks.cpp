#include "callbacks.h"

#include <algorithm>
#include <cstring>

namespace ingot::python {
namespace {

/// It is never destroyed, and holds the object that it was last given.
template <class Self>
struct Latest : Callback {
  Latest() : Callback(nb::none().release()) {}

  static Self& get() {
    static Self& instance = *new Self;
    return instance;
  }
  Self& hold(nb::handle given) {
    std::exchange(object, given.inc_ref()).dec_ref();
    return static_cast<Self&>(*this);
  }
};

struct Logger final : ILogger, Latest<Logger> {
  void log(Severity severity, const char* message) override {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire acquired;  // A model's names need not be valid UTF-8.
    call_quietly("log", severity, nb::steal(PyUnicode_DecodeUTF8(message, std::strlen(message), "replace")));
  }
};

/// The library only ever reports to it.
struct Recorder final : IErrorRecorder, Latest<Recorder> {
  bool reportError(ErrorCode code, ErrorDesc text) override { return call_quietly<bool>("report_error", code, text); }
  int getNbErrors() const override { return call_quietly<int>("num_errors"); }
  ErrorCode getErrorCode(int index) const override { return call_quietly<ErrorCode>("get_error_code", index); }
  ErrorDesc getErrorDesc(int index) const override {
    return (description = call_quietly<std::string>("get_error_desc", index)).c_str();
  }
  bool hasOverflowed() const override { return call_quietly<bool>("has_overflowed"); }
  void clear() override { call_quietly("clear"); }
  RefCount incRefCount() override { return 1; }
  RefCount decRefCount() override { return 1; }

  mutable std::string description;
};

struct GpuAllocator final : IGpuAsyncAllocator, Callback {
  using Callback::Callback;
  void* allocateAsync(std::uint64_t size, std::uint64_t alignment, AllocatorFlags flags, cudaStream_t stream) override {
    return call_quietly<Address>("allocate_async", size, alignment, flags, Address(stream));
  }
  bool deallocateAsync(void* memory, cudaStream_t stream) override {
    return call_quietly<bool>("deallocate_async", Address(memory), Address(stream));
  }
};

}  // namespace

ILogger& logger_for(nb::handle logger) {
  if (!nb::hasattr(logger, "log")) throw nb::type_error("expected a Logger, or another ILogger");
  return Logger::get().hold(logger);
}

nb::object latest_logger() { return nb::borrow(Logger::get().object); }

IErrorRecorder* recorder_for(nb::handle recorder) {
  Recorder& latest = Recorder::get().hold(recorder);
  return recorder.is_none() ? nullptr : &latest;
}

nb::object latest_recorder() { return nb::borrow(Recorder::get().object); }

IGpuAllocator* allocator_for(nb::handle allocator) {
  static auto& all = *new std::map<PyObject*, GpuAllocator>;
  if (allocator.is_none()) return nullptr;
  if (!all.contains(allocator.ptr())) all.emplace(allocator.ptr(), allocator.inc_ref());
  return &all.at(allocator.ptr());
}

std::string contents_of(nb::handle buffer) {
  if (nb::isinstance<nb::str>(buffer)) return nb::cast<std::string>(buffer);
  const nb::bytes bytes = buffer.is_none() ? nb::bytes("") : nb::bytes(buffer);
  return {bytes.c_str(), bytes.size()};
}

std::int64_t StreamReader::read(void* destination, std::int64_t size) {
  const std::string bytes = locked([&] {
    const bool takes_stream = nb::hasattr(object, "takes_stream");
    return contents_of(takes_stream ? object.attr("read")(size, 0) : object.attr("read")(size));
  });
  return static_cast<std::int64_t>(bytes.copy(static_cast<char*>(destination), size));
}

bool Calibrator::getBatch(void* bindings[], const char* names[], int count) {
  const auto batch =
      call<std::optional<std::vector<Address>>>("get_batch", std::vector<std::string>(names, names + count));
  if (!batch || batch->empty()) return false;
  if (std::ssize(*batch) != count) throw std::runtime_error("get_batch must give one address for each name");
  std::ranges::transform(*batch, bindings, &Address::pointer);
  return true;
}

const void* Calibrator::readCalibrationCache(std::size_t& length) {
  cache_ = locked([&] { return contents_of(object.attr("read_calibration_cache")()); });
  length = cache_.size();
  return cache_.data();
}

}  // namespace ingot::python
