ingot_glob(sources tools/exec)
add_executable(ingotexec ${sources})
target_link_libraries(ingotexec PRIVATE ingot_tools nlohmann_json::nlohmann_json)

# The report's page, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.html)
file(READ report.html page)
file(CONFIGURE OUTPUT generated/report.html.inc CONTENT [[R"page(@page@)page"]] @ONLY)
target_include_directories(ingotexec PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

ingot_add_name(ingotexec $<TARGET_FILE:ingotexec> trtexec${CMAKE_EXECUTABLE_SUFFIX})
