// What an engine is made of: its layers, its profiles, and the HTML page.
#pragma once

#include <span>

#include "ingot/engine.h"
#include "options.h"

namespace ingot_tools::exec {

/// For --dumpLayerInfo, --exportLayerInfo and --dumpOptimizationProfile.
void report_plan(const ingot::Engine& engine, const Options& options);

/// For --exportReport. `steps` is empty if the engine was not run.
void export_page(const ingot::Engine& engine, std::span<const ingot::StepTiming> steps, const Options& options);

}  // namespace ingot_tools::exec
