#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"

namespace ingot::cuda {

class Gpu;
class Module;

/// A tactic and its estimated time, by which rivals are ranked before any is compiled.
struct Candidate {
  Tactic tactic;
  double microseconds = 0;
};

/// All that a family is given to load one step.
struct Loading {
  std::shared_ptr<Gpu> gpu;
  std::shared_ptr<const Module> module;  ///< Its source, compiled. Null if it had none.
  const Task& task;
  const Tactic& tactic;
  std::span<const void* const> constants;            ///< As for Executor::load.
  std::vector<std::span<std::byte>>& packed_memory;  ///< To be added to. It becomes Kernel::packed_memory.
};

/// One kind of kernel: which tasks it can run, the text that instantiates it, and how it is launched.
struct Family {
  std::string_view name;  ///< Tactic::kernel.
  /// Empty if it cannot run the task for every value of its symbols.
  std::vector<Candidate> (*candidates)(const Task& task, const Bindings& typical, const Target& target);
  /// CUDA C++ that may include the headers in kernels/.
  std::string (*source)(const Task& task, const Tactic& tactic, const Target& target);
  std::unique_ptr<Kernel> (*load)(const Loading& loading);
  bool runs_pairs = false;                 ///< The others are never shown one.
  bool BuildOptions::* library = nullptr;  ///< If it needs a library, the option that permits that.

  std::vector<Candidate> offer(const Task& task, const Bindings& typical, const Target& target) const {
    return task.is_pair() && !runs_pairs ? std::vector<Candidate>() : candidates(task, typical, target);
  }
};

/// Family::load for a Kernel that is constructed from a Loading.
template <class K>
std::unique_ptr<Kernel> load_as(const Loading& loading) {
  return std::make_unique<K>(loading);
}

/// A struct of small integers, declared with INGOT_FIELDS, as a tactic and back.
template <HasFields Settings>
Tactic to_tactic(std::string kernel, const Settings& settings) {
  Tactic tactic{std::move(kernel)};
  for_each_field(settings, [&](std::string_view name, auto value) {
    tactic.settings[std::string(name)] = static_cast<std::int64_t>(value);
  });
  return tactic;
}

template <HasFields Settings>
Tactic to_tactic(const Settings& settings) {
  return to_tactic(std::string(Settings::kName), settings);
}

template <HasFields Settings>
Settings from_tactic(const Tactic& tactic) {
  Settings settings;
  for_each_field(settings, [&]<class T>(std::string_view name, T& value) {
    value = static_cast<T>(tactic.settings.at(std::string(name)));
  });
  return settings;
}

extern const Family kNest;            // any Nest; MatMul and Conv as a last resort
extern const Family kWgmma;           // Hopper: MatMul and Conv through TMA
extern const Family kChain;           // Hopper: two products in a row
extern const Family kHalo;            // Hopper: 3x3 Conv over few channels, from one haloed tile
extern const Family kStem;            // Hopper: Conv over an image's own few channels
extern const Family kMma;             // sm_80 and later: any MatMul and Conv
extern const Family kDepthwise;       // sm_80 and later: Conv with one filter for each channel
extern const Family kAttention;       // sm_80 and later
extern const Family kWgmmaAttention;  // Hopper
extern const Family kCublasLt;
extern const Family kCudnn;

}  // namespace ingot::cuda
