# Compiler and linker settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
# Each target is compiled as one file, which halves a fresh build and makes clang-tidy affordable.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(WIN32)
  # A program finds the DLLs that lie beside it.
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  set(CMAKE_SHARED_MODULE_PREFIX "")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
else()
  # bin/ and lib/ find each other by a relative path, so a bundle is a plain copy of them.
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
  set(CMAKE_BUILD_RPATH "$ORIGIN/../lib")
  add_link_options(LINKER:--as-needed)
endif()
if(CMAKE_HOST_LINUX AND NOT CMAKE_CROSSCOMPILING)
  set(CMAKE_LINKER_TYPE MOLD)
endif()

# The levels of optimisation, which targets choose among.
if(MSVC)
  set(INGOT_O0 /Od)
  set(INGOT_O1 /O2)
  set(INGOT_O2 /O2)
  set(INGOT_O3 /O2)
  add_compile_options(/bigobj /permissive- /utf-8 /Zc:preprocessor /W3)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
  add_link_options(/STACK:8388608)  # As on Linux, which the limits on nesting assume.
else()
  foreach(level 0 1 2 3)
    set(INGOT_O${level} -O${level})
  endforeach()
  add_compile_options(-O2 -fno-semantic-interposition -fvisibility-inlines-hidden
    -Wall -Wextra -Wno-missing-field-initializers)
endif()

if(MINGW)
  # GCC spills AVX registers as if Windows aligned the stack for them.
  add_compile_options(-Wa,-mbig-obj,-muse-unaligned-vector-move -fno-keep-inline-dllexport)
  add_link_options(LINKER:--stack,8388608)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Folded constants and the reference evaluator round each step, as they do on x86.
  add_compile_options(-ffp-contract=off -Wno-psabi)
endif()

if(INGOT_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=${INGOT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${INGOT_SANITIZE})
endif()
