# The extension module. It is a project of its own, built against a bundle, because each Python needs its own copy.
cmake_minimum_required(VERSION 3.28)
project(IngotPython LANGUAGES CXX)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)

find_package(Ingot REQUIRED)
find_package(Python 3.10 COMPONENTS Interpreter Development.Module REQUIRED OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind REQUIRED)

# Debian's Python.h includes a file from beside its own folder, where a compiler with its own sysroot does not look.
add_compile_options(-idirafter${Python_INCLUDE_DIRS}/..)

file(GLOB sources CONFIGURE_DEPENDS extension/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN ingot ${sources})
target_link_libraries(_core PRIVATE Ingot::ingot)
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
