# These see only what users see. They run on a GPU if there is one, and otherwise with host pointers.

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
if(CMAKE_CROSSCOMPILING)
  list(APPEND sources no_cuda_runtime.cpp)
else()
  find_library(CUDART_LIBRARY cudart_static PATH_SUFFIXES targets/x86_64-linux/lib targets/sbsa-linux/lib REQUIRED)
endif()

foreach(target test_nvinfer test_nvinfer8)
  add_executable(${target} ${sources})
  target_compile_options(${target} PRIVATE ${INGOT_O0})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE nvinfer ingot ingot_onnx_libraries GTest::gmock GTest::gtest_main
    ${CUDART_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Linux>:rt>)
  add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
endforeach()
target_compile_definitions(test_nvinfer8 PRIVATE INGOT_TENSORRT_MAJOR=8)
set_target_properties(test_nvinfer8 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(clip_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/clip_plugin.cpp)
target_link_libraries(clip_plugin PRIVATE ingot)
