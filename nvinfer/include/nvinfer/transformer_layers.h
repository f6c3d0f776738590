// The layers that are made for transformers.
#pragma once

#include "layers.h"

namespace nvinfer1 {

enum class AttentionNormalizationOp : int32_t { kNONE, kSOFTMAX };
enum class KVCacheMode : int32_t { kLINEAR };
enum class MoEActType : int32_t { kNONE, kSILU };
enum class CollectiveOperation : int32_t { kALL_REDUCE, kALL_GATHER, kBROADCAST, kREDUCE, kREDUCE_SCATTER };
INGOT_ENUM_MAX(MoEActType, kSILU)
INGOT_ENUM_MAX(CollectiveOperation, kREDUCE_SCATTER)

/// One layer, which stands for its boundaries too. Its scores are not scaled.
class IAttention : public ILayer {
 public:
  IAttention* getAttention() noexcept { return this; }
  INGOT_SETTING(AttentionNormalizationOp, NormalizationOperation, operation)
  INGOT_SETTING(bool, Causal, flag)
  INGOT_SETTING(bool, Decomposable, secondFlag)
  INGOT_SETTING(DataType, NormalizationQuantizeToType, type)
  bool setMask(ITensor& mask) noexcept { return setInput(3, mask), true; }
  ITensor* getMask() const noexcept { return getInput(3); }
  /// The normalised scores stay in floats.
  bool setNormalizationQuantizeScale(ITensor& scale) noexcept { return setInput(4, scale), true; }
  ITensor* getNormalizationQuantizeScale() const noexcept { return getInput(4); }
};
using IAttentionBoundaryLayer = IAttention;
using IAttentionInputLayer = IAttention;
using IAttentionOutputLayer = IAttention;

/// Input 3, if it is given, holds positions.
class IRotaryEmbeddingLayer : public ILayer {
 public:
  INGOT_SETTING(bool, Interleaved, flag)
  INGOT_SETTING(int32_t, RotaryEmbeddingDim, count)
};

class IKVCacheUpdateLayer : public ILayer {
 public:
  INGOT_SETTING(KVCacheMode, CacheMode, operation)
};

// ---- A network that has one of these does not build.

class IDistCollectiveLayer : public ILayer {};

class IDynamicQuantizeLayer : public detail::QuantizationLayer {
 public:
  INGOT_SETTING(DataType, ScaleType, operation)
  INGOT_SETTING(int32_t, BlockSize, count)
};

class IMoELayer : public ILayer {
 public:
  INGOT_SETTING(MoEActType, ActivationType, operation)
  INGOT_SETTING(DataType, QuantizationToType, type)
  INGOT_SETTING(Dims, QuantizationBlockShape, size)
  INGOT_SETTING(DataType, DynQOutputScaleType, secondOperation)
  INGOT_SETTING(float, SwigluParamLimit, k)
  INGOT_SETTING(float, SwigluParamAlpha, alpha)
  INGOT_SETTING(float, SwigluParamBeta, beta)
  void setSwigluParams(float, float, float) noexcept {}
  void setGatedWeights(ITensor&, ITensor&, ITensor&, MoEActType) noexcept {}
  void setGatedBiases(ITensor&, ITensor&, ITensor&) noexcept {}
  void setQuantizationStatic(ITensor&, DataType) noexcept {}
  void setQuantizationDynamicDblQ(ITensor&, DataType, const Dims&, DataType) noexcept {}
};

}  // namespace nvinfer1
