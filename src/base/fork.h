#pragma once

#include <mutex>

namespace ingot {

/// Takes the one lock that fork() waits for, so that a child inherits no half-finished change and no lock whose owner
/// is gone. The holder must not take it again, or call the user's code.
[[nodiscard]] std::unique_lock<std::mutex> lock_against_forks();

}  // namespace ingot
