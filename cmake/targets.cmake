# Functions that turn folders into targets. Sources are globbed, so a new file needs no edit here.

function(ingot_glob out folder)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  set(${out} ${found} PARENT_SCOPE)
endfunction()

function(ingot_add_objects target folder)
  ingot_glob(sources ${folder})
  if(NOT sources)
    file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
    set(sources ${CMAKE_CURRENT_BINARY_DIR}/generated/empty.cpp)
  endif()
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PUBLIC ingot_internal)
endfunction()

# The module libingot_<name>.so, and ingot_<name>_objects for its unit tests to link.
function(ingot_add_backend name)
  ingot_add_objects(ingot_${name}_objects backends/${name})
  add_library(ingot_${name} MODULE)
  target_link_libraries(ingot_${name} PRIVATE ingot_${name}_objects ingot)
endfunction()

# Compiles each FlatBuffers schema <folder>/<name>.fbs to the header "format/<name>_generated.h".
function(ingot_generate_schemas target folder)
  file(GLOB schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.fbs)
  set(destination ${CMAKE_BINARY_DIR}/generated/format)
  foreach(schema ${schemas})
    cmake_path(GET schema STEM name)
    add_custom_command(OUTPUT ${destination}/${name}_generated.h
      COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums -o ${destination} ${schema}
      DEPENDS ${schemas})
    target_sources(${target} PRIVATE ${destination}/${name}_generated.h)
  endforeach()
endfunction()

# Defines ingot::cuda::embedded_headers() from the .cuh files in a folder.
function(ingot_embed_headers target folder)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cuh)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake)
  set(source ${CMAKE_BINARY_DIR}/generated/embedded_headers.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${source} -P ${script}
    DEPENDS ${headers} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
