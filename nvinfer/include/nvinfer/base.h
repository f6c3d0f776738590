// Values, and the interfaces that users implement. These are declared without noexcept, so that an override compiles
// whether or not it has it. Everything here is C++11, and the same for every claimed version except for Dims.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>  // Programs count on these coming with the headers.
#include <vector>

#include "../NvInferVersion.h"

#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
#endif

#define TENSORRTAPI
#define TRTNOEXCEPT
#define TRT_DEPRECATED
#define TRT_DEPRECATED_API
#define TRT_DEPRECATED_ENUM
#define TRT_DEPRECATED_BECAUSE(reason)
#define TRT_NODISCARD
#define TRT_NODISCARD_BECAUSE(reason)

// NOLINTBEGIN(bugprone-macro-parentheses)
// A setting that nothing in Ingot depends on, which programs may still read back.
#define INGOT_REMEMBERED(Type, Name, initial)               \
 private:                                                   \
  Type last##Name##_ = initial;                             \
                                                            \
 public:                                                    \
  Type get##Name() const noexcept { return last##Name##_; } \
  bool set##Name(Type value) noexcept { return last##Name##_ = value, true; }
#define INGOT_ENUM_MAX(Enumeration, last)             \
  template <>                                         \
  constexpr int32_t EnumMax<Enumeration>() noexcept { \
    return int32_t(Enumeration::last) + 1;            \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct cublasContext;
struct cudnnContext;

/// The one symbol of libnvinfer.so: the detail::ILibrary for a program that claims this major version.
extern "C" void* ingot_nvinfer_library(int32_t major) noexcept;

namespace nvonnxparser {
class IParser;
class IParserRefitter;
}  // namespace nvonnxparser

namespace nvinfer1 {

using char_t = char;
using AsciiChar = char;
using InterfaceKind = const char*;

enum class DataType : int32_t { kFLOAT, kHALF, kINT8, kINT32, kBOOL, kUINT8, kFP8, kBF16, kINT64, kINT4, kFP4, kE8M0 };
enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation : int32_t { kDEVICE, kHOST };
enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class ProfilingVerbosity : int32_t { kLAYER_NAMES_ONLY, kNONE, kDETAILED, kDEFAULT = 0, kVERBOSE = 2 };
enum class EngineCapability : int32_t { kSTANDARD, kSAFETY, kDLA_STANDALONE, kDEFAULT = 0 };
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS, kSAME_COMPUTE_CAPABILITY };
enum class APILanguage : int32_t { kCPP, kPYTHON };
enum class WeightsRole : int32_t { kKERNEL, kBIAS, kSHIFT, kSCALE, kCONSTANT, kANY };
// clang-format off
enum class TensorFormat : int32_t {
  kLINEAR, kCHW2, kHWC8, kCHW4, kCHW16, kCHW32, kDHWC8, kCDHW32, kHWC, kDLA_LINEAR, kDLA_HWC4, kHWC16, kDHWC, kNCHW = 0
};
enum class ErrorCode : int32_t {
  kSUCCESS, kUNSPECIFIED_ERROR, kINTERNAL_ERROR, kINVALID_ARGUMENT, kINVALID_CONFIG, kFAILED_ALLOCATION,
  kFAILED_INITIALIZATION, kFAILED_EXECUTION, kFAILED_COMPUTATION, kINVALID_STATE, kUNSUPPORTED_STATE
};
// clang-format on
using TensorFormats = uint32_t;
using PluginFormat = TensorFormat;

/// How many values an enumeration has, for those that programs index arrays with.
template <class Enumeration>
constexpr int32_t EnumMax() noexcept;
INGOT_ENUM_MAX(DataType, kE8M0)
INGOT_ENUM_MAX(ErrorCode, kUNSUPPORTED_STATE)
INGOT_ENUM_MAX(OptProfileSelector, kMAX)
INGOT_ENUM_MAX(APILanguage, kPYTHON)
INGOT_ENUM_MAX(TensorFormat, kDHWC)
INGOT_ENUM_MAX(TensorIOMode, kOUTPUT)
INGOT_ENUM_MAX(TensorLocation, kHOST)
INGOT_ENUM_MAX(WeightsRole, kANY)

class Dims {
 public:
#if NV_TENSORRT_MAJOR < 10
  using Extent = int32_t;
#else
  using Extent = int64_t;
#endif
  enum : int32_t { MAX_DIMS = 8 };

  int32_t nbDims;
  Extent d[MAX_DIMS];
};
#if NV_TENSORRT_MAJOR < 10
using Dims32 = Dims;
#else
using Dims64 = Dims;
#endif

class Dims2 : public Dims {
 public:
  Dims2(Extent d0 = 0, Extent d1 = 0) : Dims{2, {d0, d1}} {}
};

class DimsHW : public Dims2 {
 public:
  DimsHW(Extent height = 0, Extent width = 0) : Dims2(height, width) {}
  Extent& h() { return d[0]; }
  Extent& w() { return d[1]; }
  Extent h() const { return d[0]; }
  Extent w() const { return d[1]; }
};

class Dims3 : public Dims {
 public:
  Dims3(Extent d0 = 0, Extent d1 = 0, Extent d2 = 0) : Dims{3, {d0, d1, d2}} {}
};
using DimsCHW = Dims3;

class Dims4 : public Dims {
 public:
  Dims4(Extent d0 = 0, Extent d1 = 0, Extent d2 = 0, Extent d3 = 0) : Dims{4, {d0, d1, d2, d3}} {}
};
using DimsNCHW = Dims4;

/// The caller's memory, which must live until the engine is built.
class Weights {
 public:
  DataType type;
  const void* values;
  int64_t count;
};

class IBuilder;
class ICudaEngine;
class ILogger;
class INetworkDefinition;
class IPluginRegistry;
class IRefitter;
class IRuntime;

namespace detail {

class ILibrary {
 public:
  virtual void useLogger(ILogger* logger) noexcept = 0;
  virtual ILogger* logger() noexcept = 0;
  /// Logs an error, and returns false.
  virtual bool refuse(const char* reason) noexcept = 0;
  /// The user's logger, recorder or plugin creator is being destroyed, and must not be called again.
  virtual void forget(const void* object) noexcept = 0;
  virtual IPluginRegistry* registry() noexcept = 0;
  virtual IRuntime* createRuntime(ILogger& logger, int32_t major) noexcept = 0;
  virtual IBuilder* createBuilder(ILogger& logger, int32_t major) noexcept = 0;
  virtual IRefitter* createRefitter(ICudaEngine& engine, ILogger& logger) noexcept = 0;
  virtual nvonnxparser::IParser* createParser(INetworkDefinition& network, ILogger& logger) noexcept = 0;
  virtual nvonnxparser::IParserRefitter* createParserRefitter(IRefitter& refitter, ILogger& logger) noexcept = 0;

 protected:
  ~ILibrary() = default;
};

static inline ILibrary& library() noexcept { return *static_cast<ILibrary*>(ingot_nvinfer_library(NV_TENSORRT_MAJOR)); }

/// Either `delete` or destroy() ends it, in any order with any other object.
class Owned {
 public:
  virtual ~Owned() = default;
  void destroy() noexcept { delete this; }
};

}  // namespace detail

using INoCopy = detail::Owned;

struct InterfaceInfo {
  const char* kind;
  int32_t major, minor;
};

class IVersionedInterface {
 public:
  virtual ~IVersionedInterface() = default;
  virtual InterfaceInfo getInterfaceInfo() const { return {"", 1, 0}; }
  virtual APILanguage getAPILanguage() const { return APILanguage::kCPP; }
};

/// Messages go to the latest logger that was given to the library and still exists.
class ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };
  virtual ~ILogger() { detail::library().forget(this); }
  virtual void log(Severity severity, const char* msg) = 0;
};

class ILoggerFinder {
 public:
  virtual ~ILoggerFinder() = default;
  virtual ILogger* findLogger() = 0;
};

class IErrorRecorder : public IVersionedInterface {
 public:
  using ErrorDesc = const char*;
  using RefCount = int32_t;
  enum : size_t { kMAX_DESC_LENGTH = 127 };

  ~IErrorRecorder() override { detail::library().forget(this); }
  virtual int32_t getNbErrors() const = 0;
  virtual ErrorCode getErrorCode(int32_t errorIdx) const = 0;
  virtual ErrorDesc getErrorDesc(int32_t errorIdx) const = 0;
  virtual bool hasOverflowed() const = 0;
  virtual void clear() = 0;
  virtual bool reportError(ErrorCode val, ErrorDesc desc) = 0;
  virtual RefCount incRefCount() = 0;
  virtual RefCount decRefCount() = 0;
};

enum class AllocatorFlag : int32_t { kRESIZABLE };
using AllocatorFlags = uint32_t;

/// A program's own gives the memory of engines on a GPU, and of their contexts. Plugins are given one too.
class IGpuAllocator : public IVersionedInterface {
 public:
  virtual void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) = 0;
  virtual void* reallocate(void*, uint64_t, uint64_t) { return nullptr; }
  virtual void free(void*) {}
  virtual bool deallocate(void* memory) { return free(memory), true; }
  virtual void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags, cudaStream_t) {
    return allocate(size, alignment, flags);
  }
  virtual bool deallocateAsync(void* memory, cudaStream_t) { return deallocate(memory); }
};

class IGpuAsyncAllocator : public IGpuAllocator {
 public:
  void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags, cudaStream_t stream) override = 0;
  bool deallocateAsync(void* memory, cudaStream_t stream) override = 0;
  void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) override {
    return allocateAsync(size, alignment, flags, nullptr);
  }
  bool deallocate(void* memory) override { return deallocateAsync(memory, nullptr); }
};

class IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

namespace detail {

/// An object that takes an error recorder. As with loggers, the latest one gets every error.
class Reporting : public Owned {
 public:
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
  ILogger* getLogger() const noexcept { return library().logger(); }
  INGOT_REMEMBERED(int32_t, MaxThreads, 1)
};

}  // namespace detail
}  // namespace nvinfer1

static inline nvinfer1::ILogger* getLogger() noexcept { return nvinfer1::detail::library().logger(); }
static inline int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
static inline int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR; }
static inline int32_t getInferLibMinorVersion() noexcept { return NV_TENSORRT_MINOR; }
static inline int32_t getInferLibPatchVersion() noexcept { return NV_TENSORRT_PATCH; }
static inline int32_t getInferLibBuildVersion() noexcept { return NV_TENSORRT_BUILD; }
