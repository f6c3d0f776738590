# Each library and program has a hidden copy, since the loader searches the folders of whichever one calls it.

add_library(ingot_platform STATIC $<IF:$<BOOL:${WIN32}>,windows.cpp,linux.cpp>)
target_include_directories(ingot_platform PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ingot_platform PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ingot_platform PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(WIN32)
  target_link_libraries(ingot_platform PUBLIC advapi32 ole32 shell32 synchronization uuid)
  # With this manifest a program's arguments, variables and paths are UTF-8.
  set(manifest ${CMAKE_CURRENT_SOURCE_DIR}/$<IF:$<CXX_COMPILER_ID:MSVC>,program.manifest,program.rc>)
  target_sources(ingot_platform INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${manifest}>)
endif()
