# The extension modules. They are a project of their own, built against a bundle, because each Python needs its copies.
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

function(add_module name folder library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN ingot ${sources})
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  set_target_properties(${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
endfunction()

add_module(_core extension Ingot::ingot)
add_module(_bindings bindings Ingot::nvinfer)
