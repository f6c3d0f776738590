// What kernel families need of a GPU. All of it expects the GPU to have been entered.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "plan/backend.h"

namespace ingot::cuda {

/// One GPU, through one context.
class Gpu : public std::enable_shared_from_this<Gpu> {
 public:
  /// It must be owned by a shared_ptr. `context` is one that the caller made, or null for the primary one.
  Gpu(int ordinal, CUcontext context);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  const Target& target() const { return target_; }
  /// If it acts as another GPU: how much of a multiprocessor's shared memory its blocks may have between them.
  std::optional<int> shared_percent() const { return shared_percent_; }
  /// As in Executor.
  bool is_lost() const;
  /// Whether it shares the host's memory.
  bool is_integrated() const { return integrated_ != 0; }
  [[nodiscard]] std::shared_ptr<void> enter();
  std::shared_ptr<void> allocate(std::size_t bytes);
  /// A copy of host memory, complete on return.
  std::shared_ptr<void> upload(const void* data, std::size_t bytes, const Allocator& allocator);
  /// The one object of that name, such as a library's handle. It is made again if all its users have let it go.
  std::shared_ptr<void> shared(std::string_view name, const std::function<std::shared_ptr<void>()>& make);
  /// The stream for work done while loading. Executor::load waits for it.
  CUstream loading_stream() const { return loading_stream_; }
  /// Blocks until loading_stream() is idle.
  void finish_loading() const;

  /// Owns a handle of the driver or of a library. `release(handle)` runs with this GPU entered, on whichever thread
  /// lets go last, and not at all once the context is gone.
  template <class T, class Release>
  std::shared_ptr<T> own(T* handle, Release release) {
    return {handle, [gpu = shared_from_this(), release](T* done) { gpu->while_entered([&] { release(done); }); }};
  }

 private:
  /// Lives as long as any of the weights in it.
  struct Slab {
    std::weak_ptr<void> memory;
    std::size_t free;  ///< Bytes, at its start.
  };
  std::shared_ptr<void> allocate_in_slab(std::size_t bytes);

  int integrated_ = 0;
  std::mutex slabs_mutex_, shared_mutex_;
  std::map<std::string_view, std::weak_ptr<void>> shared_;
  std::vector<Slab> slabs_;
  void while_entered(const std::function<void()>& work) const;

  Target target_;
  std::optional<int> shared_percent_;
  CUcontext context_;
  std::optional<std::uint64_t> id_;
  CUstream loading_stream_ = nullptr;
};

/// Describes a GPU without making a context on it.
Target target_of(int ordinal);

struct Grid {
  std::array<unsigned, 3> blocks{1, 1, 1};
  unsigned threads = 0;
  unsigned shared_bytes = 0;    ///< Dynamic.
  unsigned cluster = 1;         ///< Blocks along x.
  bool is_cooperative = false;  ///< All its blocks run at once, so they may wait for each other.
  bool operator==(const Grid&) const = default;
};

/// Throws if a grid cannot have so many.
unsigned grid_extent(std::int64_t blocks);

using Parameter = std::span<const std::byte>;

/// One kernel of a Module, valid while that lives.
class Function {
 public:
  /// On sm_90 and later it may start while the kernel before it is still running, so every kernel calls
  /// wait_for_previous_kernel() before it touches anything but constants. An empty grid does nothing.
  void launch(const Grid& grid, std::span<const Parameter> parameters, Handle stream) const;
  /// How many blocks of this shape the whole GPU runs at once.
  int resident_blocks(const Grid& grid) const;

 private:
  friend class Module;
  CUfunction function_ = nullptr;
  const Gpu* gpu_ = nullptr;
};

/// A loaded cubin, or PTX.
class Module {
 public:
  Module(std::shared_ptr<Gpu> gpu, const std::string& code);
  /// An extern "C" kernel, allowed as much dynamic shared memory as the GPU has.
  Function function(const char* name) const;

 private:
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<CUmod_st> module_;
};

}  // namespace ingot::cuda
