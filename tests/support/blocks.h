// The building blocks of common networks, spelled as exporters spell them, small enough for the reference evaluator.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace ingot::test {

/// The first axis of every input is the batch: symbol 0.
struct Block {
  std::string name;
  Graph graph;

  std::vector<Tensor> inputs(int batch) const;
};

std::vector<Block> blocks();
/// A dozen operations of the kinds that passes rewrite, joined at random.
Block random_block(unsigned seed);

/// The norm of the difference over the norm of `expected`.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace ingot::test
