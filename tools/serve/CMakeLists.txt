find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
# gRPC's own package would find the CMake files of everything that it has already linked.
foreach(library grpc++ grpc gpr ssl crypto z)
  find_library(SERVE_${library}_LIBRARY ${library} REQUIRED)
  list(APPEND found_libraries ${SERVE_${library}_LIBRARY})
endforeach()

# Generated code and Boost.JSON, which are not ours to lint.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/schema/inference.proto ${CMAKE_CURRENT_SOURCE_DIR}/schema/model_config.proto)
set(messages ${generated}/inference.pb.cc ${generated}/model_config.pb.cc)
file(CONFIGURE OUTPUT ${generated}/boost_json.cpp CONTENT "#include <boost/json/src.hpp>\n")
add_custom_command(OUTPUT ${messages} ${generated}/inference.pb.h ${generated}/model_config.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/schema --cpp_out=${generated} ${schemas}
  DEPENDS ${schemas})
add_custom_target(serve_messages DEPENDS ${messages})
add_library(serve_libraries STATIC ${messages} ${generated}/boost_json.cpp)
add_dependencies(serve_libraries serve_messages)
target_include_directories(serve_libraries SYSTEM PUBLIC ${generated} ${BOOST_INCLUDE_DIR})
target_link_libraries(serve_libraries PUBLIC protobuf::libprotobuf)
target_compile_definitions(serve_libraries PUBLIC NDEBUG)  # As gRPC, Abseil and protobuf were built.
target_compile_options(serve_libraries PRIVATE -O1 -w)
set_target_properties(serve_libraries PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

ingot_glob(sources tools/serve)
add_executable(ingot-serve ${sources})
target_link_libraries(ingot-serve PRIVATE ingot_tools serve_libraries absl::log_globals ${found_libraries} rt)
# GCC says this of every private coroutine in a file that a unit includes.
target_compile_options(ingot-serve PRIVATE -Wno-subobject-linkage)
# Each protocol's library is slow to compile, so each is a unit of its own.
set_target_properties(ingot-serve PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  string(REGEX MATCH "serve/(http|grpc)/[^/]+$" is_protocol ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP "of_${CMAKE_MATCH_1}")
endforeach()
