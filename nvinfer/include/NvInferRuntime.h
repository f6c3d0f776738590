// Ingot's stand-in for the part of TensorRT's C++ interface that runs engines. docs/migrating.md says what differs.
#pragma once

#include "nvinfer/plugins.h"
#include "nvinfer/runtime.h"
