#include "base/npy.h"

#include "fuzz/target.h"

void ingot::test::read(std::span<const std::byte> bytes) { parse_npy(bytes).to(DType::f32); }
