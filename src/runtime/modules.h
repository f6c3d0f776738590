// The back ends are modules beside libingot. Each is opened when first needed, and it and its devices then stay for the
// life of the process, so that nothing depends on the order of static destructors.
#pragma once

#include "ingot/device.h"
#include "plan/backend.h"

namespace ingot {

/// Throws ErrorCode::device if the module is missing or cannot be loaded.
const Backend& backend_for(Device::Kind kind);
/// Within the caller's own CUDA context, if `stream` or for the default stream the thread is in one.
Executor& executor_for(Device device, Handle stream = nullptr);

}  // namespace ingot
