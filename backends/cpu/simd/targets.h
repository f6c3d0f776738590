// The instruction sets for which the files in this folder are compiled. Include it before any of Highway's headers.
// SVE is not among them: tiles are arrays of vectors, which SVE's types cannot be.
#pragma once

#define HWY_DISABLED_TARGETS ~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR)
