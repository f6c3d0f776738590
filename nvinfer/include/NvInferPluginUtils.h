// The parameters of the stock detection plugins, which programs that carry their own copies of those plugins share.
#pragma once

#include "NvInferRuntime.h"

namespace nvinfer1 {
namespace plugin {

enum class CodeTypeSSD : int32_t { CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER };

struct PriorBoxParameters {
  float *minSize, *maxSize, *aspectRatios;
  int32_t numMinSize, numMaxSize, numAspectRatios;
  bool flip, clip;
  float variance[4];
  int32_t imgH, imgW;
  float stepH, stepW, offset;
};

struct RPROIParams {
  int32_t poolingH, poolingW, featureStride, preNmsTop, nmsMaxOut, anchorsRatioCount, anchorsScaleCount;
  float iouThreshold, minBoxSize, spatialScale;
};

struct GridAnchorParameters {
  float minSize, maxSize, *aspectRatios;
  int32_t numAspectRatios, H, W;
  float variance[4];
};

struct DetectionOutputParameters {
  bool shareLocation, varianceEncodedInTarget;
  int32_t backgroundLabelId, numClasses, topK, keepTopK;
  float confidenceThreshold, nmsThreshold;
  CodeTypeSSD codeType;
  int32_t inputOrder[3];
  bool confSigmoid, isNormalized, isBatchAgnostic = true;
};

struct softmaxTree {
  int32_t *leaf, n, *parent, *child, *group;
  char** name;
  int32_t groups, *groupSize, *groupOffset;
};

struct RegionParameters {
  int32_t num, coords, classes;
  softmaxTree* smTree;
};

struct NMSParameters {
  bool shareLocation;
  int32_t backgroundLabelId, numClasses, topK, keepTopK;
  float scoreThreshold, iouThreshold;
  bool isNormalized;
};

}  // namespace plugin
}  // namespace nvinfer1
