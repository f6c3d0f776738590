# libnvinfer.so, and the two libraries behind it. They use only Ingot's public API.

ingot_glob(sources nvinfer/src)
add_library(nvinfer SHARED entry.cpp)
target_include_directories(nvinfer INTERFACE include)
set_target_properties(nvinfer PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)

foreach(major 8 10)
  set(target ingot_nvinfer${major})
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target} PRIVATE INGOT_TENSORRT_MAJOR=${major} INGOT_ENTRY=${target}_library)
  target_compile_options(${target} PRIVATE ${INGOT_O1})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  ingot_export_only(${target} ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_libraries(${target} PRIVATE ingot ingot_platform ingot_onnx_libraries fmt::fmt nlohmann_json::nlohmann_json)
  target_link_libraries(nvinfer PRIVATE ${target})
endforeach()
set_target_properties(ingot_nvinfer8 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy need not read them twice.

# Existing build files name these as well.
set(names nvinfer_plugin nvonnxparser nvparsers nvcaffe_parser nvinfer_vc_plugin nvinfer_dispatch nvinfer_lean)
if(WIN32)
  list(APPEND names nvinfer_10 nvinfer_plugin_10 nvonnxparser_10 nvinfer_vc_plugin_10 nvinfer_dispatch_10 nvinfer_lean_10)
endif()
foreach(name ${names})
  ingot_add_name(nvinfer $<TARGET_FILE:nvinfer> ${CMAKE_SHARED_LIBRARY_PREFIX}${name}${CMAKE_SHARED_LIBRARY_SUFFIX})
  if(WIN32)
    ingot_add_name(nvinfer $<TARGET_IMPORT_FILE:nvinfer> ${CMAKE_IMPORT_LIBRARY_PREFIX}${name}${CMAKE_IMPORT_LIBRARY_SUFFIX})
  endif()
endforeach()
