// What the log says of quantisation.
#pragma once

#include "format/codec.h"

namespace ingot {

void report_quantisation(const Quantising& quantising);
void warn_of_placeholders(const QuantisationInfo& info);

}  // namespace ingot
