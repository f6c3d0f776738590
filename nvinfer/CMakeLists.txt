# libnvinfer.so, and the two libraries behind it. They use only Ingot's public API.

ingot_glob(sources nvinfer/src)
add_library(nvinfer SHARED entry.cpp)
target_include_directories(nvinfer INTERFACE include)

foreach(major 8 10)
  set(target ingot_nvinfer${major})
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target} PRIVATE INGOT_TENSORRT_MAJOR=${major} INGOT_ENTRY=${target}_library)
  target_compile_options(${target} PRIVATE -O1 -fvisibility=hidden)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_libraries(${target} PRIVATE ingot ONNX::onnx protobuf::libprotobuf fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  target_link_libraries(nvinfer PRIVATE ${target})
endforeach()
set_target_properties(ingot_nvinfer8 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy need not read them twice.

# Existing build files name these as well.
foreach(name nvinfer_plugin nvonnxparser nvparsers nvcaffe_parser nvinfer_vc_plugin nvinfer_dispatch nvinfer_lean)
  add_custom_command(TARGET nvinfer POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libnvinfer.so ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${name}.so)
endforeach()
