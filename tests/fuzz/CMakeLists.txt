# One libFuzzer executable for each file here. Other builds only compile them, so that they keep up with the code.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(engine_sources ../support/fake_device.cpp)
set(onnx_sources ../support/fake_device.cpp)
set(flags_sources common/command_line common/console common/values exec/build_flags exec/flags exec/grammar exec/io_types
  exec/options exec/quantisation)
list(TRANSFORM flags_sources REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/tools/\\1.cpp")

foreach(source ${sources})
  cmake_path(GET source STEM name)
  if(INGOT_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${source} ${${name}_sources})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${source})
  endif()
  target_compile_options(fuzz_${name} PRIVATE -O1)
  target_include_directories(fuzz_${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(fuzz_${name} PRIVATE ingot ingot_core ingot_internal)
endforeach()
