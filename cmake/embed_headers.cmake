# Script: writes the source file OUTPUT, which holds the text of each file in HEADERS.

list(LENGTH HEADERS count)
set(entries "")
foreach(header ${HEADERS})
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"ingot_cuh(${text})ingot_cuh\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"cuda/device/embedded_headers.h\"

#include <array>

std::span<const ingot::cuda::EmbeddedHeader> ingot::cuda::embedded_headers() {
  static constexpr std::array<EmbeddedHeader, ${count}> kHeaders{{
${entries}}};
  return kHeaders;
}
")
