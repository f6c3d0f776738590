#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/family/host_sizes.h"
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
  const Definitions& definitions;  ///< Of those symbols of the task that have no bindings.
  const Tactic& tactic;
  std::span<const void* const> constants;  ///< As for Executor::load.
  const Allocator& allocator;
  std::vector<std::span<std::byte>>& packed_memory;  ///< To be added to. It becomes Kernel::packed_memory.
};

/// One kind of kernel: which tasks it can run, the text that instantiates it, and how it is launched.
struct Family {
  std::string_view name;  ///< Tactic::kernel.
  /// Empty if it cannot run the task for every value of its symbols.
  std::vector<Candidate> (*candidates)(const Task& task, const Bindings& typical, const Target& target);
  /// CUDA C++ that may include any .cuh of this back end, by its name alone.
  std::string (*source)(const Task& task, const Tactic& tactic, const Target& target);
  std::unique_ptr<Kernel> (*load)(const Loading& loading);
  bool runs_pairs = false;                 ///< The others are never shown one.
  bool BuildOptions::* library = nullptr;  ///< If it needs a library, the option that permits that.
  std::string_view yields_to;              ///< A family that has always been faster wherever both can run.
  /// As in Backend. A family that has this is shown only the bypasses that it has asked for, and the others none.
  Expr (*when_to_bypass)(const Task& bypass, const Target& target) = nullptr;

  std::vector<Candidate> offer(const Task& task, const Bindings& typical, const Target& target) const {
    if (task.is_bypass() != (when_to_bypass != nullptr) || (task.is_bypass() && when_to_bypass(task, target) == 0))
      return {};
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

/// A setting that is usually 1 is written only where it is not.
inline Tactic with_count(Tactic tactic, const char* name, std::int64_t count) {
  if (count > 1) tactic.settings[name] = count;
  return tactic;
}
inline std::int64_t count_in(const Tactic& tactic, const char* name) {
  return tactic.settings.contains(name) ? tactic.settings.at(name) : 1;
}

/// Where a result is too small to keep every multiprocessor busy, so many blocks share each of its sums. They leave
/// their parts in the workspace for a later kernel, which combines them in a fixed order.
inline Tactic in_parts(Tactic tactic, std::int64_t parts) { return with_count(std::move(tactic), "parts", parts); }
inline std::int64_t parts_of(const Tactic& tactic) { return count_in(tactic, "parts"); }

template <HasFields Settings>
Settings from_tactic(const Tactic& tactic) {
  Settings settings;
  for_each_field(settings, [&]<class T>(std::string_view name, T& value) {
    value = static_cast<T>(tactic.settings.at(std::string(name)));
  });
  return settings;
}

}  // namespace ingot::cuda
