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

  void add(Key key, Value value) {
    if (entries_.size() == kCapacity) entries_.pop_back();
    entries_.emplace(entries_.begin(), std::move(key), std::move(value));
  }

 private:
  using Entry = std::pair<Key, Value>;
  std::vector<Entry> entries_;  // The most recent first.
};

}  // namespace ingot
