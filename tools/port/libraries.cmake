# Takes the place of cmake/libraries.cmake in a cross build: the same targets, from what fetch_sources gathered.

function(ingot_add_libraries sources)
  set(CMAKE_BUILD_TYPE None)  # Otherwise ONNX and Highway choose one for the whole project.
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  # Several of Ingot's libraries hold a copy, and must not see each other's.
  string(APPEND CMAKE_CXX_FLAGS " -w -DNDEBUG -fvisibility=hidden")
  foreach(option protobuf_BUILD_TESTS protobuf_BUILD_PROTOC_BINARIES protobuf_INSTALL protobuf_WITH_ZLIB ONNX_INSTALL
      HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS INSTALL_GTEST)
    set(${option} OFF CACHE BOOL "")
  endforeach()
  set(ONNX_USE_LITE_PROTO ON CACHE BOOL "")
  set(ONNX_USE_UNITY_BUILD ON CACHE BOOL "")
  find_program(ONNX_CUSTOM_PROTOC_EXECUTABLE protoc PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)  # Debian's, as its source is.
  foreach(name protobuf onnx highway googletest)
    add_subdirectory(${sources}/${name} libraries/${name} EXCLUDE_FROM_ALL SYSTEM)
  endforeach()
  # Only these run for long.
  target_compile_options(libprotobuf-lite PRIVATE -O1)
  target_compile_options(onnx_proto PRIVATE -O1)
endfunction()
ingot_add_libraries(${INGOT_PORT_SOURCES})

add_library(ingot_onnx_libraries INTERFACE)
target_link_libraries(ingot_onnx_libraries INTERFACE onnx)
add_library(hwy::hwy ALIAS hwy)

foreach(name fmt::fmt nlohmann_json::nlohmann_json flatbuffers::flatbuffers xxHash::xxhash)
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${INGOT_PORT_SOURCES}/include)
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
target_compile_definitions(flatbuffers::flatbuffers INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
target_compile_definitions(xxHash::xxhash INTERFACE XXH_INLINE_ALL)
