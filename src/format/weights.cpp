#include "format/weights.h"

#include <cstring>

#include "base/fail.h"
#include "base/memory.h"

namespace ingot {

void Weights::add(std::span<const Section> sections) {
  for (const Section& section : sections) {
    if (section.kind != Section::Kind::weights || !by_checksum_.emplace(section.checksum, sections_.size()).second) {
      continue;
    }
    by_address_[{section.contents.bytes.data(), section.contents.bytes.size()}] = section.checksum;
    sections_.push_back(section);
  }
}

std::uint64_t Weights::add(const Tensor& tensor) {
  const std::span bytes(static_cast<const std::byte*>(tensor.data()), tensor.bytes());
  if (const auto known = by_address_.find({bytes.data(), bytes.size()}); known != by_address_.end())
    return known->second;

  const Section section{Section::Kind::weights, hash_bytes(bytes), {bytes, std::make_shared<Tensor>(tensor)}};
  add({&section, 1});
  const std::span<const std::byte> stored = sections_[by_checksum_.at(section.checksum)].contents.bytes;
  const bool same = stored.size() == bytes.size() && (bytes.empty() || stored.data() == bytes.data() ||
                                                      std::memcmp(stored.data(), bytes.data(), bytes.size()) == 0);
  if (!same)
    fail(ErrorCode::unsupported, "two different weights have the same checksum, so the engine cannot be saved");
  return section.checksum;
}

Tensor Weights::tensor(std::uint64_t checksum, DType dtype, Extents shape) const {
  const auto found = by_checksum_.find(checksum);
  if (found == by_checksum_.end()) fail(ErrorCode::invalid_engine, "the elements of a constant are missing");
  const auto& [bytes, owner] = sections_[found->second].contents;
  if (bytes.size() != bytes_of(dtype, shape)) fail(ErrorCode::invalid_engine, "a constant has the wrong size");
  return Tensor::borrow(const_cast<std::byte*>(bytes.data()), dtype, std::move(shape), Device::cpu(), owner);
}

}  // namespace ingot
