# One executable test_<folder> for each folder of unit/, and ingot-gpu-tests from gpu/.

# A static library, so that each executable takes only the helpers it uses.
ingot_add_objects(ingot_test_support_objects tests/support)
target_include_directories(ingot_test_support_objects PUBLIC .)
target_link_libraries(ingot_test_support_objects PUBLIC ingot GTest::gmock GTest::gtest_main)
add_library(ingot_test_support STATIC)
target_link_libraries(ingot_test_support PUBLIC ingot_test_support_objects)

function(ingot_add_test target folder)
  ingot_glob(sources ${folder})
  if(sources)
    add_executable(${target} ${sources})
    target_compile_options(${target} PRIVATE -O0)  # Tests take far longer to optimise than to run.
    target_link_libraries(${target} PRIVATE ingot_test_support ${ARGN})
    add_test(NAME ${target} COMMAND ${target} --gtest_brief=1)
    set_tests_properties(${target} PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "\\[  PASSED  \\] 0 tests")
  endif()
endfunction()

set(cpu_test_libraries ingot_cpu_objects)
set(cuda_test_libraries ingot_cuda_objects)
set(format_test_libraries flatbuffers::flatbuffers)
set(onnx_test_libraries ONNX::onnx)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder ${folders})
  ingot_add_test(test_${folder} tests/unit/${folder} ${${folder}_test_libraries})
endforeach()

ingot_add_test(ingot-gpu-tests tests/gpu ingot_cuda_objects)

ingot_glob(sources tests/conformance/runner)
add_executable(ingot-conformance ${sources})
target_include_directories(ingot-conformance PRIVATE .)
target_compile_options(ingot-conformance PRIVATE -O1)
target_link_libraries(ingot-conformance PRIVATE ingot ingot_internal)
