// Everything that a program needs to build and run engines.
#pragma once

#include "ingot/device.h"
#include "ingot/engine.h"
#include "ingot/error.h"
#include "ingot/generator.h"
#include "ingot/log.h"
#include "ingot/model.h"
#include "ingot/options.h"
#include "ingot/quantisation.h"
#include "ingot/tensor.h"
