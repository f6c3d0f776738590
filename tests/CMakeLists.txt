# One executable test_<folder> for each folder of unit/, and ingot-gpu-tests from gpu/.

# Tests take far longer to optimise than to run.
ingot_add_precompiled(ingot_test_headers ${INGOT_O0} <gmock/gmock.h> <random> <ir/graph.h>)
target_link_libraries(ingot_test_headers PRIVATE GTest::gmock)

# A static library, so that each executable takes only the helpers it uses.
ingot_add_objects(ingot_test_support_objects tests/support)
target_include_directories(ingot_test_support_objects PUBLIC .)
target_link_libraries(ingot_test_support_objects PUBLIC ingot ingot_core GTest::gmock GTest::gtest_main)
ingot_use_precompiled(ingot_test_support_objects ingot_test_headers)
set_target_properties(ingot_test_support_objects PROPERTIES UNITY_BUILD OFF)
add_library(ingot_test_support STATIC)
target_link_libraries(ingot_test_support PUBLIC ingot_test_support_objects)

set(seconds 600)
if(CMAKE_CROSSCOMPILING)
  set(seconds 3600)
endif()

function(ingot_add_test target folder)
  ingot_glob(sources ${folder})
  if(sources)
    add_executable(${target} ${sources})
    ingot_use_precompiled(${target} ingot_test_headers)
    target_link_libraries(${target} PRIVATE ingot_test_support ${ARGN})
    add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
    set_tests_properties(${target} PROPERTIES TIMEOUT ${seconds} SKIP_REGULAR_EXPRESSION "\\[  PASSED  \\] 0 tests")
  endif()
endfunction()

set(cpu_test_libraries ingot_cpu_objects)
set(cuda_test_libraries ingot_cuda_objects)
set(format_test_libraries flatbuffers::flatbuffers)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder ${folders})
  ingot_add_test(test_${folder} tests/unit/${folder} ${${folder}_test_libraries})
endforeach()

foreach(target test_cuda test_onnx)
  target_compile_definitions(${target} PRIVATE INGOT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
endforeach()

add_library(mock_driver SHARED driver/mock_driver.cpp)
target_include_directories(mock_driver PRIVATE .)
target_link_libraries(mock_driver PRIVATE ingot_internal)
target_include_directories(mock_driver SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
ingot_add_test(test_launches tests/driver/launches mock_driver)
# It lies apart, so that no other program takes it for a driver.
set(apart ${CMAKE_CURRENT_BINARY_DIR}/mock_driver)
if(WIN32)
  set_target_properties(mock_driver PROPERTIES OUTPUT_NAME nvcuda RUNTIME_OUTPUT_DIRECTORY ${apart})
  set_tests_properties(test_launches PROPERTIES WORKING_DIRECTORY ${apart})
else()
  set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${apart})
endif()
add_dependencies(test_launches ingot_cuda)

if(NOT WIN32)  # They fork.
  ingot_add_test(ingot-gpu-tests tests/gpu ingot_cuda_objects)
  target_sources(ingot-gpu-tests PRIVATE conformance/runner/workers.cpp)
endif()
set_source_files_properties(gpu/comparison.cpp PROPERTIES COMPILE_OPTIONS ${INGOT_O1} SKIP_PRECOMPILE_HEADERS ON)  # It visits every element.

ingot_glob(sources tests/conformance/runner)
add_executable(ingot-conformance ${sources})
target_include_directories(ingot-conformance PRIVATE .)
ingot_use_precompiled(ingot-conformance ingot_graph_headers)
target_link_libraries(ingot-conformance PRIVATE ingot ingot_core ingot_internal)

add_subdirectory(nvinfer)
