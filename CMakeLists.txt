cmake_minimum_required(VERSION 3.28)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(Ingot VERSION ${version} LANGUAGES CXX)

set(INGOT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

set(THREADS_PREFER_PTHREAD_FLAG ON)  # Otherwise the flags change, and everything is rebuilt, on a second configuring.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(flatbuffers REQUIRED)
set(CMAKE_DISABLE_FIND_PACKAGE_ZLIB ON)  # Protobuf looks for it, but has already linked it.
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_library(SODIUM_LIBRARY sodium REQUIRED)
find_path(CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES targets/x86_64-linux/include REQUIRED)

# What code inside the project sees. Tools and examples see the public headers alone.
add_library(ingot_internal INTERFACE)
target_include_directories(ingot_internal INTERFACE include src backends ${CMAKE_BINARY_DIR}/generated)
target_compile_definitions(ingot_internal INTERFACE INGOT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ingot_internal INTERFACE fmt::fmt ${XXHASH_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# libingot_core.so: the compiler and the runtime, which only Ingot's own libraries use.
add_library(ingot_core SHARED)
target_link_options(ingot_core PRIVATE LINKER:-Bsymbolic-functions $<$<CXX_COMPILER_ID:GNU>:LINKER:--no-undefined>)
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
target_link_options(ingot PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(ingot PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)

target_link_libraries(ingot_plan PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(ingot_onnx PUBLIC ONNX::onnx protobuf::libprotobuf)
ingot_precompile(ingot_onnx -O1 <onnx/onnx_pb.h> <ir/builder.h>)
target_link_libraries(ingot_format PUBLIC flatbuffers::flatbuffers ${SODIUM_LIBRARY})

# Most code runs once for each node of a model, so it is optimised lightly, which compiles much faster.
ingot_add_precompiled(ingot_graph_headers -O1 <ir/graph.h>)
foreach(folder ir lower passes plugin plan schedule compile runtime tune verify format api calibrate generate)
  ingot_use_precompiled(ingot_${folder} ingot_graph_headers)
endforeach()

add_subdirectory(tests/fuzz)
if(INGOT_SANITIZE MATCHES fuzzer)
  return()
endif()

# The back ends are modules, so that libingot loads without their dependencies.
find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
ingot_add_backend(cpu)
target_link_libraries(ingot_cpu_objects PUBLIC DNNL::dnnl hwy::hwy)
target_compile_options(ingot_cpu_objects PRIVATE -fopenmp-simd)
ingot_precompile(ingot_cpu_objects -O2 <ir/graph.h>)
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
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(nvinfer)
add_subdirectory(provider)

add_subdirectory(tools/common)
add_subdirectory(tools/exec)
add_subdirectory(tools/mlperf)
add_subdirectory(tools/serve)

add_executable(run_model examples/run_model.cpp)
target_link_libraries(run_model PRIVATE ingot)

add_executable(ingot-nvinfer-overhead bench/nvinfer_overhead.cpp)
target_link_libraries(ingot-nvinfer-overhead PRIVATE ingot nvinfer)

add_executable(ingot-load bench/load.cpp)
target_link_libraries(ingot-load PRIVATE Threads::Threads)

add_executable(ingot-shapes bench/shapes.cpp)
target_link_libraries(ingot-shapes PRIVATE ingot)

include(cmake/package.cmake)

enable_testing()
add_subdirectory(tests)
