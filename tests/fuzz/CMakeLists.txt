# One libFuzzer executable for each file here. Other builds only compile them, so that they keep up with the code.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(grammar build_flags console flags grammar io_types options)
list(TRANSFORM grammar REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/tools/exec/\\1.cpp")

foreach(source ${sources})
  cmake_path(GET source STEM name)
  if(INGOT_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${source} ../support/fake_device.cpp $<$<STREQUAL:${name},flags>:${grammar}>)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${source})
  endif()
  ingot_use_precompiled(fuzz_${name} ingot_graph_headers)
  target_include_directories(fuzz_${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(fuzz_${name} PRIVATE ingot ingot_core ingot_internal)
endforeach()
