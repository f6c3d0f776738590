// The instruction sets for which the files in this folder are compiled. Include it before any of Highway's headers.
#pragma once

#define HWY_DISABLED_TARGETS ~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR)
