// The activation functions that recurrent operators share with the operators of the same names.
#pragma once

#include "ir/builder.h"

namespace ingot::importer {

Value relu(Value x);
Value leaky_relu(Value x, Value slope);
Value thresholded_relu(Value x, double threshold);
Value hard_sigmoid(Value x, double alpha, double beta);
Value elu(Value x, double alpha);
Value softsign(Value x);

}  // namespace ingot::importer
