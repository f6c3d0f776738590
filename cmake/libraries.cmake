# The libraries that Ingot is built on, as environment.yml installs them.

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(flatbuffers REQUIRED)
find_package(hwy REQUIRED)
find_package(GTest CONFIG REQUIRED)

set(CMAKE_DISABLE_FIND_PACKAGE_ZLIB ON)  # Protobuf looks for it, but has already linked it.
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
add_library(ingot_onnx_libraries INTERFACE)
target_link_libraries(ingot_onnx_libraries INTERFACE ONNX::onnx protobuf::libprotobuf)

find_library(XXHASH_LIBRARY xxhash REQUIRED)
add_library(xxHash::xxhash INTERFACE IMPORTED)
target_link_libraries(xxHash::xxhash INTERFACE ${XXHASH_LIBRARY})
