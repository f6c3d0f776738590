# Makes the build folder look like an installed tree to find_package() and pkg-config. Installing is bundling.

include(CMakePackageConfigHelpers)
configure_file(cmake/package/IngotConfig.cmake lib/cmake/Ingot/IngotConfig.cmake COPYONLY)
configure_file(cmake/package/ingot.pc.in lib/pkgconfig/ingot.pc @ONLY)
write_basic_package_version_file(lib/cmake/Ingot/IngotConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${CMAKE_BINARY_DIR}/include SYMBOLIC)

install(CODE [[
  execute_process(COMMAND $<TARGET_PROPERTY:ingot,SOURCE_DIR>/dev bundle "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}"
    COMMAND_ERROR_IS_FATAL ANY)]])
