# LoadGen is fetched when it is first needed, so that the other targets build without it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS requirements.txt)
file(STRINGS requirements.txt pin REGEX "==")
string(REGEX MATCH "[0-9.]+" release "${pin}")
set(loadgen ${CMAKE_CURRENT_BINARY_DIR}/mlcommons_loadgen-${release})
add_custom_command(OUTPUT ${loadgen}/loadgen.h
  COMMAND python -m pip download --quiet --no-deps --requirement ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt
  COMMAND ${CMAKE_COMMAND} -E tar xf ${loadgen}.tar.gz
  COMMENT "Fetching LoadGen ${release}")
add_custom_target(loadgen_source DEPENDS ${loadgen}/loadgen.h)

set(parts early_stopping issue_query_controller loadgen logging results test_settings_internal utils version
  generated/version_generated)
list(TRANSFORM parts REPLACE "(.+)" "#include <\\1.cc>\n")
string(JOIN "" parts ${parts})
file(CONFIGURE OUTPUT loadgen.cpp CONTENT "${parts}")
add_library(loadgen STATIC ${CMAKE_CURRENT_BINARY_DIR}/loadgen.cpp)
add_dependencies(loadgen loadgen_source)
target_include_directories(loadgen SYSTEM PUBLIC ${loadgen})
target_compile_options(loadgen PRIVATE -O1 -w)
set_target_properties(loadgen PROPERTIES CXX_STANDARD 14 EXPORT_COMPILE_COMMANDS OFF)  # It is not ours to lint.

ingot_glob(sources tools/mlperf)
add_executable(ingot-mlperf ${sources})
target_link_libraries(ingot-mlperf PRIVATE ingot_tools loadgen)

# The package becomes one file, which runs wherever it is copied.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} prepare/*.py)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(REMOVE_RECURSE ${CMAKE_CURRENT_BINARY_DIR}/script)
foreach(module ${modules})
  configure_file(${module} script/${module} @ONLY)
endforeach()
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND python -m zipapp ${CMAKE_CURRENT_BINARY_DIR}/script
  --main prepare.main:main --python "/usr/bin/env python3" --output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ingot-mlperf-prepare)
