// Quantisation's settings and results, as plain values.
#pragma once

#include <exception>
#include <functional>

#include "arrays.h"

namespace ingot::python {

/// `settings` must outlive the result. What their samples raise is put in `raised`, and cancels the build.
Quantisation quantisation_of(const nb::dict& settings, const std::function<std::vector<TensorInfo>()>& read_inputs,
                             std::exception_ptr& raised);

nb::tuple tuple_of(const QuantisationInfo& info);

}  // namespace ingot::python
