// Tensors and layers. Each kind of layer is a view of the same settings, under TensorRT's names for them.
#pragma once

#include "plugins.h"

namespace nvinfer1 {

// clang-format off
enum class LayerType : int32_t {
  kCONVOLUTION, kCAST, kACTIVATION, kPOOLING, kLRN, kSCALE, kSOFTMAX, kDECONVOLUTION, kCONCATENATION, kELEMENTWISE,
  kPLUGIN, kUNARY, kPADDING, kSHUFFLE, kREDUCE, kTOPK, kGATHER, kMATRIX_MULTIPLY, kRAGGED_SOFTMAX, kCONSTANT, kIDENTITY,
  kPLUGIN_V2, kSLICE, kSHAPE, kPARAMETRIC_RELU, kRESIZE, kTRIP_LIMIT, kRECURRENCE, kITERATOR, kLOOP_OUTPUT, kSELECT,
  kFILL, kQUANTIZE, kDEQUANTIZE, kCONDITION, kCONDITIONAL_INPUT, kCONDITIONAL_OUTPUT, kSCATTER, kEINSUM, kASSERTION,
  kONE_HOT, kNON_ZERO, kGRID_SAMPLE, kNMS, kREVERSE_SEQUENCE, kNORMALIZATION, kPLUGIN_V3, kSQUEEZE, kUNSQUEEZE,
  kCUMULATIVE, kDYNAMIC_QUANTIZE, kATTENTION_INPUT, kATTENTION_OUTPUT, kROTARY_EMBEDDING, kKVCACHE_UPDATE, kMOE,
  kDIST_COLLECTIVE, kFULLY_CONNECTED = 100, kRNN_V2
};
enum class ActivationType : int32_t {
  kRELU, kSIGMOID, kTANH, kLEAKY_RELU, kELU, kSELU, kSOFTSIGN, kSOFTPLUS, kCLIP, kHARD_SIGMOID, kSCALED_TANH,
  kTHRESHOLDED_RELU, kGELU_ERF, kGELU_TANH
};
enum class ElementWiseOperation : int32_t {
  kSUM, kPROD, kMAX, kMIN, kSUB, kDIV, kPOW, kFLOOR_DIV, kAND, kOR, kXOR, kEQUAL, kGREATER, kLESS
};
enum class UnaryOperation : int32_t {
  kEXP, kLOG, kSQRT, kRECIP, kABS, kNEG, kSIN, kCOS, kTAN, kSINH, kCOSH, kASIN, kACOS, kATAN, kASINH, kACOSH, kATANH,
  kCEIL, kFLOOR, kERF, kNOT, kSIGN, kROUND, kISINF, kISNAN
};
// clang-format on
enum class PoolingType : int32_t { kMAX, kAVERAGE, kMAX_AVERAGE_BLEND };
enum class PaddingMode : int32_t { kEXPLICIT_ROUND_DOWN, kEXPLICIT_ROUND_UP, kSAME_UPPER, kSAME_LOWER };
enum class ScaleMode : int32_t { kUNIFORM, kCHANNEL, kELEMENTWISE };
enum class ReduceOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kAVG, kNONE };
enum class TopKOperation : int32_t { kMAX, kMIN };
enum class MatrixOperation : int32_t { kNONE, kTRANSPOSE, kVECTOR };
enum class GatherMode : int32_t { kDEFAULT, kELEMENT, kND };
enum class ScatterMode : int32_t { kELEMENT, kND };
enum class SampleMode : int32_t { kSTRICT_BOUNDS, kWRAP, kCLAMP, kFILL, kREFLECT, kDEFAULT = 0 };
enum class InterpolationMode : int32_t { kNEAREST, kLINEAR, kCUBIC };
enum class ResizeCoordinateTransformation : int32_t { kALIGN_CORNERS, kASYMMETRIC, kHALF_PIXEL };
enum class ResizeSelector : int32_t { kFORMULA, kUPPER };
enum class ResizeRoundMode : int32_t { kHALF_UP, kHALF_DOWN, kFLOOR, kCEIL };
enum class FillOperation : int32_t { kLINSPACE, kRANDOM_UNIFORM, kRANDOM_NORMAL };
enum class BoundingBoxFormat : int32_t { kCORNER_PAIRS, kCENTER_SIZES };
enum class CumulativeOperation : int32_t { kSUM };
using SliceMode = SampleMode;
using ResizeMode = InterpolationMode;
INGOT_ENUM_MAX(LayerType, kRNN_V2)
INGOT_ENUM_MAX(ActivationType, kGELU_TANH)
INGOT_ENUM_MAX(ElementWiseOperation, kLESS)
INGOT_ENUM_MAX(UnaryOperation, kISNAN)

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

class ITensor {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  /// Only of a network's input.
  virtual void setDimensions(const Dims& dimensions) noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;
  /// Counts only for a network's input or output.
  virtual void setType(DataType type) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  /// Of an input or output. The first is used whose rank suits it, and which is not the DLA's.
  virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
  virtual TensorFormats getAllowedFormats() const noexcept = 0;
  virtual void setDimensionName(int32_t index, const char* name) noexcept = 0;
  virtual const char* getDimensionName(int32_t index) const noexcept = 0;
  INGOT_REMEMBERED(TensorLocation, Location, TensorLocation::kDEVICE)
  INGOT_REMEMBERED(bool, BroadcastAcrossBatch, false)
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }

  /// For BuilderFlag::kINT8 and kFP8, in place of what a calibrator finds. The larger magnitude counts.
  bool setDynamicRange(float min, float max) noexcept { return min_ = min, max_ = max, hasRange_ = min <= max; }
  bool dynamicRangeIsSet() const noexcept { return hasRange_; }
  void resetDynamicRange() noexcept { hasRange_ = false; }
  float getDynamicRangeMin() const noexcept { return min_; }
  float getDynamicRangeMax() const noexcept { return max_; }

 protected:
  ~ITensor() = default;

 private:
  float min_ = 0, max_ = 0;
  bool hasRange_ = false;
};

namespace detail {

/// The library allocates these, so members may be added at the end.
struct LayerSettings {
  int32_t operation = 0, secondOperation = 0;  ///< Values of the layer's own enumerations.
  int32_t axis = 0, batchAxes = 0;
  uint32_t axes = 0;
  int64_t count = 0, groups = 1;  ///< `count` is of output maps, of K or of a window.
  float alpha = 0, beta = 0, k = 0;
  bool flag = false;
  DataType type = DataType::kFLOAT;
  Weights kernel{}, bias{}, power{};
  Dims size{-1, {}}, start{-1, {}}, stride{-1, {}}, dilation{-1, {}}, prePadding{-1, {}}, postPadding{-1, {}};
  PaddingMode paddingMode = PaddingMode::kEXPLICIT_ROUND_DOWN;
  Permutation firstTranspose{{0, 1, 2, 3, 4, 5, 6, 7}}, secondTranspose{{0, 1, 2, 3, 4, 5, 6, 7}};
  float scales[Dims::MAX_DIMS] = {};
  int32_t nbScales = 0;
  ResizeCoordinateTransformation transformation = ResizeCoordinateTransformation::kASYMMETRIC;
  ResizeSelector selector = ResizeSelector::kFORMULA;
  ResizeRoundMode rounding = ResizeRoundMode::kFLOOR;
  Dims axisList{-1, {}};
  bool secondFlag = false;
  double first = 0, second = 1;  ///< A fill's alpha and beta. With `flag`, the next two count.
  int64_t firstInteger = 0, secondInteger = 1;
};

}  // namespace detail

class ILayer {
 public:
  virtual LayerType getType() const noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual void setInput(int32_t index, ITensor& tensor) noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  /// kFLOAT keeps the layer in FP32 when the engine is built in FP16. Other types leave the choice to the builder.
  virtual void setPrecision(DataType type) noexcept = 0;
  virtual DataType getPrecision() const noexcept = 0;
  virtual bool precisionIsSet() const noexcept = 0;
  virtual void resetPrecision() noexcept = 0;
  /// The same, except that it makes an identity layer a cast, and chooses the codes of a quantize layer.
  virtual void setOutputType(int32_t index, DataType type) noexcept = 0;
  virtual DataType getOutputType(int32_t index) const noexcept = 0;
  virtual bool outputTypeIsSet(int32_t index) const noexcept = 0;
  virtual void resetOutputType(int32_t index) noexcept = 0;
  virtual void setMetadata(const char* metadata) noexcept = 0;
  virtual const char* getMetadata() const noexcept = 0;
  int32_t getNbRanks() const noexcept { return 1; }
  bool setNbRanks(int32_t n) noexcept { return n == 1 || detail::library().refuse("An engine runs on one device"); }
  /// Ingot's own.
  virtual INetworkDefinition& getNetwork() const noexcept = 0;

 protected:
  ~ILayer() = default;
  virtual const detail::LayerSettings& settings() const noexcept = 0;
  /// For a change, after which the shapes that depend on the layer are worked out again.
  virtual detail::LayerSettings& edit() noexcept = 0;
  /// An equation or a message.
  virtual const char* text() const noexcept = 0;
  virtual void setText(const char* text) noexcept = 0;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INGOT_SETTING(Type, Name, member)                                                     \
  Type get##Name() const noexcept { return static_cast<Type>(settings().member); }            \
  bool set##Name(Type value) noexcept {                                                       \
    return edit().member = static_cast<decltype(detail::LayerSettings::member)>(value), true; \
  }
#define INGOT_SETTING_2D(Name, member)                                                           \
  DimsHW get##Name() const noexcept { return {settings().member.d[0], settings().member.d[1]}; } \
  void set##Name(DimsHW value) noexcept { edit().member = value; }
// A setting that an input may take the place of. Whichever was given last counts.
#define INGOT_SETTING_OR_INPUT(Type, Name, member, input, ...)                              \
  Type get##Name() const noexcept {                                                         \
    return getInput(input) != nullptr ? __VA_ARGS__ : static_cast<Type>(settings().member); \
  }                                                                                         \
  void set##Name(Type value) noexcept {                                                     \
    edit().member = value;                                                                  \
    dropInput(input);                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace detail {

class WindowLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, StrideNd, stride)
  INGOT_SETTING(Dims, PrePadding, prePadding)
  INGOT_SETTING(Dims, PostPadding, postPadding)
  INGOT_SETTING(PaddingMode, PaddingMode, paddingMode)
  INGOT_SETTING_2D(Stride, stride)
  Dims getPaddingNd() const noexcept { return getPrePadding(); }
  void setPaddingNd(const Dims& padding) noexcept { setPrePadding(padding), setPostPadding(padding); }
  DimsHW getPadding() const noexcept { return {getPrePadding().d[0], getPrePadding().d[1]}; }
  void setPadding(DimsHW padding) noexcept { setPaddingNd(padding); }
};

class FilterLayer : public WindowLayer {
 public:
  INGOT_SETTING(Dims, KernelSizeNd, size)
  INGOT_SETTING(Dims, DilationNd, dilation)
  INGOT_SETTING(Dims::Extent, NbOutputMaps, count)
  INGOT_SETTING(Dims::Extent, NbGroups, groups)
  INGOT_SETTING(Weights, KernelWeights, kernel)
  INGOT_SETTING(Weights, BiasWeights, bias)
  INGOT_SETTING_2D(KernelSize, size)
  INGOT_SETTING_2D(Dilation, dilation)
};

class LayerWithOptionalInputs : public ILayer {
 protected:
  virtual void dropInput(int32_t index) noexcept = 0;
};

class QuantizationLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, axis)
  INGOT_SETTING(DataType, ToType, type)
  INGOT_SETTING(Dims, BlockShape, size)  ///< The scales' shape must give the same blocks.
};

}  // namespace detail

class IConvolutionLayer : public detail::FilterLayer {};
class IDeconvolutionLayer : public detail::FilterLayer {};
class IQuantizeLayer : public detail::QuantizationLayer {};
class IDequantizeLayer : public detail::QuantizationLayer {};
class IIdentityLayer : public ILayer {};
class IShapeLayer : public ILayer {};
class ISelectLayer : public ILayer {};
class IParametricReLULayer : public ILayer {};
class IRaggedSoftMaxLayer : public ILayer {};
class ISqueezeLayer : public ILayer {};
class IUnsqueezeLayer : public ILayer {};

class IEinsumLayer : public ILayer {
 public:
  const char* getEquation() const noexcept { return text(); }
  bool setEquation(const char* equation) noexcept { return setText(equation), true; }
};

/// Its condition must follow from shapes alone.
class IAssertionLayer : public ILayer {
 public:
  const char* getMessage() const noexcept { return text(); }
  void setMessage(const char* message) noexcept { setText(message); }
};

class INonZeroLayer : public ILayer {
 public:
  INGOT_SETTING(DataType, IndicesType, type)
};

class INMSLayer : public ILayer {
 public:
  INGOT_SETTING(BoundingBoxFormat, BoundingBoxFormat, operation)
  INGOT_SETTING(int32_t, TopKBoxLimit, count)
  INGOT_SETTING(DataType, IndicesType, type)
};

class IReverseSequenceLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, BatchAxis, batchAxes)
  INGOT_SETTING(int32_t, SequenceAxis, axis)
};

class ICumulativeLayer : public ILayer {
 public:
  INGOT_SETTING(CumulativeOperation, Operation, operation)
  INGOT_SETTING(bool, Exclusive, flag)
  INGOT_SETTING(bool, Reverse, secondFlag)
};

class IFillLayer : public detail::LayerWithOptionalInputs {
 public:
  INGOT_SETTING_OR_INPUT(Dims, Dimensions, size, 0, Dims{-1, {}})
  INGOT_SETTING(FillOperation, Operation, operation)
  INGOT_SETTING(DataType, ToType, type)
  bool isAlphaBetaInt64() const noexcept { return settings().flag; }
  double getAlpha() const noexcept { return getInput(1) != nullptr ? -1 : settings().first; }
  double getBeta() const noexcept { return getInput(2) != nullptr ? -1 : settings().second; }
  int64_t getAlphaInt64() const noexcept { return getInput(1) != nullptr ? -1 : settings().firstInteger; }
  int64_t getBetaInt64() const noexcept { return getInput(2) != nullptr ? -1 : settings().secondInteger; }
  void setAlpha(double alpha) noexcept { inPlaceOf(1, false).first = alpha; }
  void setBeta(double beta) noexcept { inPlaceOf(2, false).second = beta; }
  void setAlphaInt64(int64_t alpha) noexcept { inPlaceOf(1, true).firstInteger = alpha; }
  void setBetaInt64(int64_t beta) noexcept { inPlaceOf(2, true).secondInteger = beta; }

 private:
  detail::LayerSettings& inPlaceOf(int32_t input, bool areIntegers) noexcept {
    dropInput(input);
    edit().flag = areIntegers;
    return edit();
  }
};

class IPoolingLayer : public detail::WindowLayer {
 public:
  INGOT_SETTING(PoolingType, PoolingType, operation)
  INGOT_SETTING(Dims, WindowSizeNd, size)
  INGOT_SETTING(float, BlendFactor, alpha)
  INGOT_SETTING(bool, AverageCountExcludesPadding, flag)
  INGOT_SETTING_2D(WindowSize, size)
};

class IFullyConnectedLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, NbOutputChannels, count)
  INGOT_SETTING(Weights, KernelWeights, kernel)
  INGOT_SETTING(Weights, BiasWeights, bias)
};

class IActivationLayer : public ILayer {
 public:
  INGOT_SETTING(ActivationType, ActivationType, operation)
  INGOT_SETTING(float, Alpha, alpha)
  INGOT_SETTING(float, Beta, beta)
};

class ILRNLayer : public ILayer {
 public:
  INGOT_SETTING(Dims::Extent, WindowSize, count)
  INGOT_SETTING(float, Alpha, alpha)
  INGOT_SETTING(float, Beta, beta)
  INGOT_SETTING(float, K, k)
};

class IScaleLayer : public ILayer {
 public:
  INGOT_SETTING(ScaleMode, Mode, operation)
  INGOT_SETTING(Weights, Shift, bias)
  INGOT_SETTING(Weights, Scale, kernel)
  INGOT_SETTING(Weights, Power, power)
  INGOT_SETTING(int32_t, ChannelAxis, axis)
};

class ISoftMaxLayer : public ILayer {
 public:
  INGOT_SETTING(uint32_t, Axes, axes)
};

class IConcatenationLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, axis)
};

class IOneHotLayer : public ILayer {
 public:
  INGOT_SETTING(int32_t, Axis, axis)
};

class IElementWiseLayer : public ILayer {
 public:
  INGOT_SETTING(ElementWiseOperation, Operation, operation)
};

class IUnaryLayer : public ILayer {
 public:
  INGOT_SETTING(UnaryOperation, Operation, operation)
};

class ICastLayer : public ILayer {
 public:
  INGOT_SETTING(DataType, ToType, type)
};

class IConstantLayer : public ILayer {
 public:
  INGOT_SETTING(Weights, Weights, kernel)
  INGOT_SETTING(Dims, Dimensions, size)
};

class IPaddingLayer : public ILayer {
 public:
  INGOT_SETTING(Dims, PrePaddingNd, prePadding)
  INGOT_SETTING(Dims, PostPaddingNd, postPadding)
  INGOT_SETTING_2D(PrePadding, prePadding)
  INGOT_SETTING_2D(PostPadding, postPadding)
};

class IShuffleLayer : public detail::LayerWithOptionalInputs {
 public:
  INGOT_SETTING(Permutation, FirstTranspose, firstTranspose)
  INGOT_SETTING_OR_INPUT(Dims, ReshapeDimensions, size, 1, Dims{-1, {}})
  INGOT_SETTING(Permutation, SecondTranspose, secondTranspose)
  INGOT_SETTING(bool, ZeroIsPlaceholder, flag)
};

class ISliceLayer : public detail::LayerWithOptionalInputs {
 public:
  INGOT_SETTING_OR_INPUT(Dims, Start, start, 1, Dims{-1, {}})
  INGOT_SETTING_OR_INPUT(Dims, Size, size, 2, Dims{-1, {}})
  INGOT_SETTING_OR_INPUT(Dims, Stride, stride, 3, Dims{-1, {}})
  INGOT_SETTING_OR_INPUT(Dims, Axes, axisList, 5, Dims{-1, {}})
  INGOT_SETTING(SampleMode, Mode, operation)
};

class IReduceLayer : public ILayer {
 public:
  INGOT_SETTING(ReduceOperation, Operation, operation)
  INGOT_SETTING(uint32_t, ReduceAxes, axes)
  INGOT_SETTING(bool, KeepDimensions, flag)
};

class ITopKLayer : public detail::LayerWithOptionalInputs {
 public:
  INGOT_SETTING(TopKOperation, Operation, operation)
  INGOT_SETTING_OR_INPUT(int32_t, K, count, 1, -1)
  INGOT_SETTING(DataType, IndicesType, type)
  INGOT_SETTING(uint32_t, ReduceAxes, axes)
};

class IGatherLayer : public ILayer {
 public:
  INGOT_SETTING(GatherMode, Mode, operation)
  INGOT_SETTING(int32_t, GatherAxis, axis)
  INGOT_SETTING(int32_t, NbElementWiseDims, batchAxes)
};

class IScatterLayer : public ILayer {
 public:
  INGOT_SETTING(ScatterMode, Mode, operation)
  INGOT_SETTING(int32_t, Axis, axis)
};

class IMatrixMultiplyLayer : public ILayer {
 public:
  MatrixOperation getOperation(int32_t index) const noexcept {
    return static_cast<MatrixOperation>(index == 0 ? settings().operation : settings().secondOperation);
  }
  void setOperation(int32_t index, MatrixOperation op) noexcept {
    (index == 0 ? edit().operation : edit().secondOperation) = static_cast<int32_t>(op);
  }
};

class IResizeLayer : public ILayer {
 public:
  INGOT_SETTING(InterpolationMode, ResizeMode, operation)
  INGOT_SETTING(ResizeCoordinateTransformation, CoordinateTransformation, transformation)
  INGOT_SETTING(ResizeSelector, SelectorForSinglePixel, selector)
  INGOT_SETTING(ResizeRoundMode, NearestRounding, rounding)
  INGOT_SETTING(float, CubicCoeff, alpha)
  INGOT_SETTING(bool, ExcludeOutside, flag)
  Dims getOutputDimensions() const noexcept { return settings().size; }
  void setOutputDimensions(const Dims& dimensions) noexcept { edit().size = dimensions, edit().nbScales = 0; }
  void setScales(const float* scales, int32_t nbScales) noexcept {
    for (int32_t i = 0; i < nbScales && i < Dims::MAX_DIMS; ++i) {
      edit().scales[i] = scales[i];
      edit().nbScales = i + 1;
    }
  }
  int32_t getScales(int32_t size, float* scales) const noexcept {
    if (settings().nbScales == 0 || getInput(1) != nullptr) return -1;
    for (int32_t i = 0; scales != nullptr && size == settings().nbScales && i < size; ++i)
      scales[i] = settings().scales[i];
    return settings().nbScales;
  }
  void setAlignCorners(bool align) noexcept {
    setCoordinateTransformation(align ? ResizeCoordinateTransformation::kALIGN_CORNERS
                                      : ResizeCoordinateTransformation::kASYMMETRIC);
  }
};

class IGridSampleLayer : public ILayer {
 public:
  INGOT_SETTING(InterpolationMode, InterpolationMode, operation)
  INGOT_SETTING(bool, AlignCorners, flag)
  SampleMode getSampleMode() const noexcept { return static_cast<SampleMode>(settings().secondOperation); }
  bool setSampleMode(SampleMode mode) noexcept {
    if (mode == SampleMode::kSTRICT_BOUNDS || mode == SampleMode::kWRAP) return false;
    edit().secondOperation = static_cast<int32_t>(mode);
    return true;
  }
};

class INormalizationLayer : public ILayer {
 public:
  INGOT_SETTING(float, Epsilon, alpha)
  INGOT_SETTING(uint32_t, Axes, axes)
  INGOT_SETTING(Dims::Extent, NbGroups, groups)
  INGOT_SETTING(DataType, ComputePrecision, type)
  bool isV2() const noexcept { return settings().flag; }
};

class IPluginV2Layer : public ILayer {
 public:
  virtual IPluginV2& getPlugin() noexcept = 0;
};

class IPluginV3Layer : public ILayer {
 public:
  virtual IPluginV3& getPlugin() noexcept = 0;
};

}  // namespace nvinfer1
