// Ingot's stand-in for TensorRT's C++ interface. docs/migrating.md says what differs.
#pragma once

#include "NvInferRuntime.h"
#include "nvinfer/builder.h"
#include "nvinfer/versioned.h"
