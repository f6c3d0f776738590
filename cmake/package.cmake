# Makes the build folder look like an installed tree to find_package() and pkg-config. Installing is bundling.

include(CMakePackageConfigHelpers)
configure_file(cmake/package/IngotConfig.cmake lib/cmake/Ingot/IngotConfig.cmake COPYONLY)
configure_file(cmake/package/ingot.pc.in lib/pkgconfig/ingot.pc @ONLY)
write_basic_package_version_file(lib/cmake/Ingot/IngotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(GLOB headers CONFIGURE_DEPENDS include/* nvinfer/include/*)
file(REMOVE_RECURSE ${CMAKE_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/include)
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  if(CMAKE_HOST_WIN32)
    file(COPY ${header} DESTINATION ${CMAKE_BINARY_DIR}/include)
  else()
    file(CREATE_LINK ${header} ${CMAKE_BINARY_DIR}/include/${name} SYMBOLIC)
  endif()
endforeach()

install(CODE [[
  execute_process(COMMAND $<TARGET_PROPERTY:ingot,SOURCE_DIR>/dev bundle "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}"
    COMMAND_ERROR_IS_FATAL ANY)]])
