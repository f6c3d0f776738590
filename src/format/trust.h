// Which engines this user's Ingot has saved. A plan is code, so only theirs are run as they are.
#pragma once

#include <span>
#include <string>

#include "format/container.h"

namespace ingot {

/// A cryptographic digest of all the sections but the weights, which are data.
std::string fingerprint(std::span<const Section> sections);

/// Remembers a fingerprint in this process and, if it can be written, in the user's cache.
void vouch_for(const std::string& fingerprint);
bool is_vouched_for(const std::string& fingerprint);

}  // namespace ingot
