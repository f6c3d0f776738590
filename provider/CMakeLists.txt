# libingot_onnxruntime.so, an execution provider that ONNX Runtime loads as a plugin. It uses only Ingot's public API,
# and only ONNX Runtime's headers.

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime/core/session REQUIRED)
ingot_glob(sources provider)
add_library(ingot_onnxruntime SHARED ${sources})
target_include_directories(ingot_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(ingot_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_compile_options(ingot_onnxruntime PRIVATE -O1 -fvisibility=hidden)
target_link_libraries(ingot_onnxruntime PRIVATE ingot ONNX::onnx protobuf::libprotobuf fmt::fmt flatbuffers::flatbuffers)
set_target_properties(ingot_onnxruntime PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
