# Cross-compiles for 64-bit Arm Linux, with compilers.yml's programs on the path.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-conda-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
# GNU ld wants to see the libraries that Ingot's own depend on.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-rpath-link,${CMAKE_FIND_ROOT_PATH}/lib")
