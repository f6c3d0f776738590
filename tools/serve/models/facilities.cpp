#include "serve/models/facilities.h"

#include "common/console.h"

namespace ingot_tools::serve {

void Facilities::note(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& any) {
    const auto* ours = dynamic_cast<const ingot::Error*>(&any);
    if (ours != nullptr && ours->code() == ingot::ErrorCode::device && !device_has_failed.exchange(true))
      print(ingot::Severity::error, any.what());
  }
}

}  // namespace ingot_tools::serve
