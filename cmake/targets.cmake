# Functions that turn folders into targets. Sources are globbed, so a new file needs no edit here.

function(ingot_glob out folder)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  list(FILTER found EXCLUDE REGEX /src/base/platform/)  # It has a file for each system.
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

# For a library that only Ingot's own use, and that has no export macros.
function(ingot_export_everything target)
  if(MSVC)
    set_target_properties(${target} PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)
  elseif(MINGW)
    target_link_options(${target} PRIVATE LINKER:--export-all-symbols,--exclude-libs,ALL)
  else()
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions $<$<CXX_COMPILER_ID:GNU>:LINKER:--no-undefined>)
  endif()
endfunction()

# A DLL exports what its macros mark, and an ELF library what this script lists.
function(ingot_export_only target script)
  if(NOT WIN32)
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
  endif()
endfunction()

# Gives a built file another name, by a link where links need no privilege.
function(ingot_add_name target file name)
  if(WIN32)
    set(command copy ${file})
  else()
    set(command create_symlink $<PATH:GET_FILENAME,${file}>)
  endif()
  add_custom_command(TARGET ${target} POST_BUILD COMMAND ${CMAKE_COMMAND} -E ${command} $<PATH:GET_PARENT_PATH,${file}>/${name})
endfunction()

# The module libingot_<name>.so, and ingot_<name>_objects for its unit tests to link.
function(ingot_add_backend name)
  ingot_add_objects(ingot_${name}_objects backends/${name})
  add_library(ingot_${name} MODULE)
  target_link_libraries(ingot_${name} PRIVATE ingot_${name}_objects ingot_core)
endfunction()

# Compiles a target at an optimisation level, with the standard library, fmt and any further headers precompiled.
# <chrono> is left out because it would add a second to every file.
function(ingot_precompile target level)
  if(INGOT_SANITIZE AND NOT INGOT_SANITIZE MATCHES fuzzer)  # Instrumented code takes long to optimise.
    set(level -O0)
  endif()
  target_compile_options(${target} PRIVATE ${level} $<$<NOT:$<BOOL:${WIN32}>>:-fPIC>)
  set_target_properties(${target} PROPERTIES INGOT_LEVEL ${level})
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <cmath> <cstring> <deque> <filesystem> <functional> <map> <memory> <numeric> <optional> <set>
    <span> <string> <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
endfunction()

# Precompiled headers for several targets to share.
function(ingot_add_precompiled name level)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/empty.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_BINARY_DIR}/generated/empty.cpp)
  target_link_libraries(${name} PRIVATE ingot_internal)
  ingot_precompile(${name} ${level} ${ARGN})
endfunction()

function(ingot_use_precompiled target name)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:${name},INGOT_LEVEL> $<$<NOT:$<BOOL:${WIN32}>>:-fPIC>)
  target_precompile_headers(${target} REUSE_FROM ${name})
endfunction()

# Defines ingot::cuda::embedded_headers() from the .cuh files under a folder. Kernels include them by name alone.
function(ingot_embed_headers target folder)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cuh)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake)
  set(source ${CMAKE_BINARY_DIR}/generated/embedded_headers.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${source} -P ${script}
    DEPENDS ${headers} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
