// TensorRT keeps each interface in a namespace for its version, which a few programs name.
#pragma once

#include "builder.h"

namespace nvinfer1 {

// NOLINTBEGIN(misc-unused-using-decls)
namespace v_1_0 {
using nvinfer1::IAlgorithmSelector;
using nvinfer1::IDebugListener;
using nvinfer1::IErrorRecorder;
using nvinfer1::IGpuAllocator;
using nvinfer1::IGpuAsyncAllocator;
using nvinfer1::IInt8EntropyCalibrator;
using nvinfer1::IInt8EntropyCalibrator2;
using nvinfer1::IInt8LegacyCalibrator;
using nvinfer1::IInt8MinMaxCalibrator;
using nvinfer1::IOutputAllocator;
using nvinfer1::IPluginCapability;
using nvinfer1::IPluginCreator;
using nvinfer1::IPluginCreatorInterface;
using nvinfer1::IPluginCreatorV3One;
using nvinfer1::IPluginResource;
using nvinfer1::IPluginV3;
using nvinfer1::IPluginV3OneBuild;
using nvinfer1::IPluginV3OneCore;
using nvinfer1::IPluginV3OneRuntime;
using nvinfer1::IProfiler;
using nvinfer1::IProgressMonitor;
using nvinfer1::IStreamReader;
using nvinfer1::IStreamReaderV2;
using nvinfer1::IStreamWriter;
using nvinfer1::TimingCacheKey;
using nvinfer1::TimingCacheValue;
}  // namespace v_1_0
// NOLINTEND(misc-unused-using-decls)

namespace v_2_0 {
using IPluginV3OneBuild = IPluginV3OneBuildV2;
}  // namespace v_2_0

}  // namespace nvinfer1
