// The ops that are algorithms, on dense host tensors. Floats are worked out in FP64.
#pragma once

#include <ingot/tensor.h>

#include <complex>
#include <span>

#include "ir/ops.h"

namespace ingot::reference {

void run_algorithm(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> outputs);

/// Takes at most `most_steps` in each direction.
void recur(const op::Recurrent& layer, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           std::int64_t most_steps = INT64_MAX);

/// The elements of a Fourier's result, each from its definition.
class Spectrum {
 public:
  Spectrum(const op::Fourier& fourier, const Tensor& signals, Extents shape);
  double operator[](std::int64_t address) const;

 private:
  Tensor signals_;
  Extents shape_;
  std::vector<std::complex<double>> roots_;
};

}  // namespace ingot::reference
