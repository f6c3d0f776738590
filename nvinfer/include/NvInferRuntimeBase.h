#pragma once

#include "NvInferRuntime.h"
