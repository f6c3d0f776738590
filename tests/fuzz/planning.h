#pragma once

#include "compile/compile.h"
#include "support/fake_device.h"

namespace ingot::test {

inline void plan_for_fake_device(const Graph& graph, const Profile& profile, Precision precision) {
  const FakeDevice device;
  make_plan(graph, symbol_profile(graph, profile), {.device = Device::cpu(), .precision = precision}, device,
            device.target());
}

}  // namespace ingot::test
