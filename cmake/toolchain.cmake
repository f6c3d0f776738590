# Compiler and linker settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINKER_TYPE MOLD)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
# Each target is compiled as one file, which halves a fresh build and makes clang-tidy affordable.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target as one file")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# bin/ and lib/ find each other by a relative path, so a bundle is a plain copy of them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_BUILD_RPATH "$ORIGIN/../lib")

add_compile_options(-O2 -fno-semantic-interposition -fvisibility-inlines-hidden
  -Wall -Wextra -Wno-missing-field-initializers)
add_link_options(LINKER:--as-needed)

if(INGOT_SANITIZE)
  add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=${INGOT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${INGOT_SANITIZE})
endif()
