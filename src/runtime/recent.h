#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace ingot {

/// The few values that were used most recently. Finding one allocates nothing.
template <class Key, class Value, std::size_t kCapacity>
class Recent {
 public:
  /// Null if absent. Valid until the next call.
  Value* find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return &entries_.front().second;
  }

  /// Returns the value that had to make room, or an empty one.
  Value add(Key key, Value value) {
    entries_.emplace(entries_.begin(), std::move(key), std::move(value));
    if (entries_.size() <= kCapacity) return {};
    Value oldest = std::move(entries_.back().second);
    entries_.pop_back();
    return oldest;
  }

 private:
  using Entry = std::pair<Key, Value>;
  std::vector<Entry> entries_;  // The most recent first.
};

}  // namespace ingot
