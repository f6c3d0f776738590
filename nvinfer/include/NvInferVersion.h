// The release of TensorRT whose interface Ingot claims. Compile with -DINGOT_TENSORRT_MAJOR=8 or 11 for another.
// Build scripts search this file's text, so each name is defined here once, as a plain number.
#pragma once

#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 8
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 0

#include "nvinfer/version.h"
