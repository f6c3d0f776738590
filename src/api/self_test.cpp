#include "ingot/self_test.h"

#include "runtime/modules.h"
#include "verify/family_checks.h"

namespace ingot {

std::vector<FamilyCheck> self_test(Device device) {
  return check_families(backend_for(device.kind), executor_for(device));
}

}  // namespace ingot
