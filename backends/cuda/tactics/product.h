// Any MatMul or Conv, restated as a batch of matrix products whose factors are gathered as they are read.
#pragma once

#include "cuda/emit/body.h"
#include "cuda/emit/reader.h"
#include "cuda/tactics/packing.h"

namespace ingot::cuda {

struct Factor {
  /// Whether chunks run along the depth of the product, rather than across rows or columns.
  bool along_depth = true;
  /// The chunk that starts at a point inside the product. `outer` is a row of the left factor or a column of the right.
  std::function<Run(const Expr& batch, const Expr& outer, const Expr& depth)> run;
};

struct MatrixProduct {
  struct Term {
    Expr depth;
    Factor left, right;
  };
  Task task;  ///< With its constants as they are once packed.
  std::vector<Packing> packings;
  MatrixView view;
  std::vector<Term> terms;  ///< They add up. A convolution's shortcut is a second one.
};

/// The task's anchor is a MatMul or a Conv. `view` alone serves any kernel that computes it as matrices.
MatrixProduct as_matrix_product(const Task& task);

}  // namespace ingot::cuda
