#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "format/container.h"
#include "ingot/tensor.h"

namespace ingot {

/// The elements of a file's tensors, each distinct run of bytes once, known by its checksum.
class Weights {
 public:
  /// Takes the weights among `sections`.
  void add(std::span<const Section> sections);
  std::uint64_t add(const Tensor& tensor);
  /// Shares the section's memory. Throws unless there is one of the right size.
  Tensor tensor(std::uint64_t checksum, DType dtype, Extents shape) const;
  /// In the order in which they were added.
  std::span<const Section> sections() const { return sections_; }

 private:
  std::vector<Section> sections_;
  std::map<std::uint64_t, std::size_t> by_checksum_;
  std::map<std::pair<const void*, std::size_t>, std::uint64_t> by_address_;  // Saves hashing shared tensors twice.
};

}  // namespace ingot
