// The flags that only a build uses, and the grammars of their values.
#pragma once

#include "flags.h"

namespace ingotexec {

FlagGroup build_flags();

}  // namespace ingotexec
