// How a kernel that gathers its factors as it reads them walks any Product, as a batch of matrices.
#pragma once

#include "cuda/emit/reader.h"
#include "cuda/family/packing.h"
#include "cuda/product/product.h"

namespace ingot::cuda {

struct Factor {
  /// Whether chunks run along the depth of the product, rather than across rows or columns.
  bool along_depth = true;
  /// The chunk that starts at a point inside the product. `outer` is a row of the left factor or a column of the right.
  std::function<Run(const Expr& batch, const Expr& outer, const Expr& depth)> run;
};

struct Gathering {
  struct Term {
    Expr depth;
    Factor left, right;
    /// For a window that is three pixels wide and moves by one, over lines that keep their `width`: the depth of one
    /// tap. Otherwise 0.
    std::int64_t halo_depth = 0;
    Expr width;
  };
  Task task;  ///< With its constants as they are once packed.
  std::vector<Packing> packings;
  MatrixView view;
  std::vector<Term> terms;  ///< They add up. A convolution's shortcut is a second one.
};

/// The task's anchor is a MatMul or a Conv.
Gathering gathering_of(const Task& task);

}  // namespace ingot::cuda
