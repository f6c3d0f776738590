cmake_minimum_required(VERSION 3.28)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(Ingot VERSION ${version} LANGUAGES CXX)

set(INGOT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}" "Linux x86_64" is_x86_linux)
option(INGOT_ONEDNN "Give the CPU back end oneDNN's kernels too" ${is_x86_linux})
option(INGOT_EXTRAS "Build ingot-serve, ingot-mlperf, the provider and the benchmarks, which need Linux" ${is_x86_linux})
if(WIN32)
  enable_language(RC)
endif()

set(THREADS_PREFER_PTHREAD_FLAG ON)  # Otherwise the flags change, and everything is rebuilt, on a second configuring.
find_package(Threads REQUIRED)
if(INGOT_PORT_SOURCES)
  include(tools/port/libraries.cmake)
else()
  include(cmake/libraries.cmake)
endif()
find_library(SODIUM_LIBRARY NAMES sodium libsodium REQUIRED)
find_path(SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_path(CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include REQUIRED)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)
add_subdirectory(src/base/platform)

# What code inside the project sees. Tools and examples see the public headers alone.
add_library(ingot_internal INTERFACE)
target_include_directories(ingot_internal INTERFACE include src backends ${CMAKE_BINARY_DIR}/generated)
target_compile_definitions(ingot_internal INTERFACE INGOT_VERSION="${PROJECT_VERSION}" INGOT_BUILDING)
target_link_libraries(ingot_internal INTERFACE fmt::fmt xxHash::xxhash ingot_platform)

# libingot_core.so: the compiler and the runtime, which only Ingot's own libraries use.
add_library(ingot_core SHARED)
ingot_export_everything(ingot_core)
foreach(folder base sym ir lower reference passes plugin onnx plan schedule compile runtime tune verify format)
  ingot_add_objects(ingot_${folder} src/${folder})
  target_link_libraries(ingot_core PRIVATE ingot_${folder})
endforeach()

# libingot.so: the public API. The core needs some of it too, so those files, which have no state, are in both.
ingot_add_objects(ingot_api src/api)
target_sources(ingot_api PRIVATE src/base/device.cpp src/base/number.cpp src/base/tensor.cpp)
ingot_add_objects(ingot_calibrate src/calibrate)
ingot_add_objects(ingot_generate src/generate)
add_library(ingot SHARED)
target_include_directories(ingot INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ingot PRIVATE ingot_api ingot_calibrate ingot_generate ingot_core)
ingot_export_only(ingot ${PROJECT_SOURCE_DIR}/cmake/exports.map)

target_link_libraries(ingot_plan PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(ingot_onnx PUBLIC ingot_onnx_libraries)
ingot_precompile(ingot_onnx ${INGOT_O1} <onnx/onnx_pb.h> <ir/builder.h>)
target_link_libraries(ingot_format PUBLIC flatbuffers::flatbuffers ${SODIUM_LIBRARY})
target_include_directories(ingot_format SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})

# Most code runs once for each node of a model, so it is optimised lightly, which compiles much faster.
ingot_add_precompiled(ingot_graph_headers ${INGOT_O1} <ir/graph.h>)
foreach(folder ir lower passes plugin plan schedule compile runtime tune verify format api calibrate generate)
  ingot_use_precompiled(ingot_${folder} ingot_graph_headers)
endforeach()

if(INGOT_EXTRAS)
  add_subdirectory(tests/fuzz)
endif()
if(INGOT_SANITIZE MATCHES fuzzer)
  return()
endif()

# The back ends are modules, so that libingot loads without their dependencies.
ingot_add_backend(cpu)
target_link_libraries(ingot_cpu_objects PUBLIC hwy::hwy)
target_compile_definitions(ingot_cpu_objects PUBLIC INGOT_ONEDNN=$<BOOL:${INGOT_ONEDNN}>)
if(INGOT_ONEDNN)
  find_package(dnnl REQUIRED)
  target_link_libraries(ingot_cpu_objects PUBLIC DNNL::dnnl)
else()
  set_source_files_properties(backends/cpu/heavy/onednn.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
target_compile_options(ingot_cpu_objects PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-fopenmp-simd>)
ingot_precompile(ingot_cpu_objects ${INGOT_O2} <ir/graph.h>)
ingot_glob(sources backends/cpu/simd)  # Each includes itself once for every instruction set.
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(INGOT_SANITIZE)  # Intrinsics need the optimiser, and one instruction set is slow enough to instrument.
  set_source_files_properties(${sources} PROPERTIES
    COMPILE_OPTIONS "-O1;-DHWY_COMPILE_ONLY_STATIC" SKIP_PRECOMPILE_HEADERS ON)
endif()

ingot_add_backend(cuda)
target_include_directories(ingot_cuda_objects SYSTEM PUBLIC ${CUDA_INCLUDE_DIR})
ingot_embed_headers(ingot_cuda_objects backends/cuda)
ingot_use_precompiled(ingot_cuda_objects ingot_graph_headers)
# Each family of kernels has the same private names, so is a unit of its own.
set_target_properties(ingot_cuda_objects PROPERTIES UNITY_BUILD_MODE GROUP)
ingot_glob(sources backends/cuda)
foreach(source ${sources})
  string(REGEX MATCH "families/([a-z0-9_]+)/" is_family ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP "of_${CMAKE_MATCH_1}")
endforeach()

# These loop over whole weights or activations.
set_source_files_properties(src/calibrate/histogram.cpp src/passes/target/deferred_norms.cpp
  src/passes/quantise/narrow_weights.cpp backends/cuda/hopper/weights.cpp backends/cuda/family/packing.cpp
  src/ir/sparsity.cpp backends/cuda/families/sparse/sparse_weights.cpp
  PROPERTIES COMPILE_OPTIONS ${INGOT_O3} SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(nvinfer)
add_subdirectory(tools/common)
add_subdirectory(tools/exec)

add_executable(run_model examples/run_model.cpp)
target_link_libraries(run_model PRIVATE ingot)

if(INGOT_EXTRAS)
  add_subdirectory(provider)
  add_subdirectory(tools/mlperf)
  add_subdirectory(tools/serve)

  add_executable(ingot-nvinfer-overhead bench/nvinfer_overhead.cpp)
  target_link_libraries(ingot-nvinfer-overhead PRIVATE ingot nvinfer)

  add_executable(ingot-load bench/load.cpp)
  target_link_libraries(ingot-load PRIVATE Threads::Threads)

  add_executable(ingot-shapes bench/shapes.cpp)
  target_link_libraries(ingot-shapes PRIVATE ingot)
endif()

include(cmake/package.cmake)

enable_testing()
add_subdirectory(tests)
