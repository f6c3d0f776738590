#pragma once

#include "tables.h"

namespace ingot_tools::harness {

/// BERT's samples: rows of tokens that are padded to one length, with a mask. Samples of like length share a batch,
/// which runs at its longest. A response is a start and an end logit for each of the sample's own tokens.
class Texts final : public Tables {
 public:
  explicit Texts(const Sources& sources);

  std::unique_ptr<Lane> lane(std::size_t device, const Lane::Setup& setup) const override;
  void arrange(const Queue::iterator& first, const Queue::iterator& last) const override;
  std::string description() const override;

  std::int64_t length_of(std::int32_t row) const { return lengths_[row]; }

 private:
  void read_loaded() override;

  const std::vector<std::string>& names_;
  std::size_t mask_;  // Which input it is.
  std::vector<std::int64_t> lengths_;
};

}  // namespace ingot_tools::harness
