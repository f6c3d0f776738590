// What a back end provides. Compiling needs only a Target; running needs an Executor. The interface is private to one
// build of Ingot: a module exports `ingot::Backend* ingot_backend(const char* version)`, which is null for another.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/options.h"
#include "plan/plan.h"

namespace ingot {

/// A back end's own stream or event, such as a CUstream. A null stream is the device's default one.
using Handle = void*;

/// Queues on a stream what `work` queues on the one that it is given.
using Launcher = std::function<void(const std::function<void(Handle)>& work, Handle stream)>;

/// An index that lay outside its axis. A kernel writes both numbers at once.
struct alignas(16) Fault {
  std::int64_t index = 0, extent = -1;
  bool happened() const { return extent >= 0; }
};

/// Where one run of a kernel finds its memory, all of it on the device.
struct Launch {
  std::span<void* const> buffers;  ///< The start of each input's buffer, then each output's. Null for a packed input.
  void* workspace = nullptr;       ///< Undefined on entry. The steps of a plan share it.
  Fault* fault = nullptr;          ///< Set on an index out of range. The host can read it too.
  Handle stream = nullptr;
  int threads = 0;  ///< For the CPU; 0 takes a fair share of the cores.
  /// A hint, set on every other step: start from the end of the tensors, which the step before has left in the cache.
  bool backwards = false;
  /// A hint: the weights() of the next step that has any, wrapping round to the first. Worth fetching into the cache.
  std::span<const std::byte> upcoming;
};

/// A kernel made ready for one set of shapes. One context owns it, so it may keep state between launches.
struct BoundKernel {
  std::size_t workspace_bytes = 0;
  /// Queues the work without allocating or waiting, so that it can be recorded. It does nothing for an empty task.
  std::function<void(const Launch&)> launch;
};

/// A routine loaded on a device for one step. Safe to share between threads. It outlives what it binds.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// True for a constant input of which the kernel keeps its own rearranged copy, so needs no buffer.
  virtual bool packs(int /*input*/) const { return false; }
  /// The device memory of its own that it streams through on every launch.
  virtual std::span<const std::byte> weights() const { return {}; }
  /// `symbols` may be any values within their ranges, and must outlive the result. `threads` is as in Launch.
  virtual BoundKernel bind(const Bindings& symbols, int threads) const = 0;

  /// All the device memory that it made from constants, in an order that its routine alone decides. Only a device with
  /// graphs that callers can capture lists it.
  std::vector<std::span<std::byte>> packed_memory;
};

/// One device. Any thread may call it, between enter() and the release of its result. Everything that it returns keeps
/// alive whatever it needs, and may be released on any thread at any time, even after the driver has shut down.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual const Target& target() const = 0;

  /// Whether the device has been reset since this was opened, so that nothing made by it can be used.
  virtual bool is_lost() const { return false; }
  /// The time that a task's arithmetic or its traffic takes at the device's peak rate, whichever is longer.
  virtual double floor_microseconds(const Task& /*task*/, const Cost& /*cost*/) const { return 0; }

  /// Makes this device the calling thread's, and restores the caller's own when the result is released. Calls nest.
  [[nodiscard]] virtual std::shared_ptr<void> enter() = 0;

  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  /// Host memory that the device can read and write at the same address.
  virtual std::shared_ptr<void> allocate_pinned(std::size_t bytes) = 0;
  /// Whether that is as near to the device as its own.
  virtual bool shares_host_memory() const { return true; }
  /// Queues a copy between any two of this device and the host.
  virtual void copy(void* to, const void* from, std::size_t bytes, Handle stream) = 0;

  virtual std::shared_ptr<void> create_stream() = 0;
  virtual void synchronize(Handle stream) = 0;
  virtual std::shared_ptr<void> create_event(bool timed) = 0;
  virtual void record(Handle event, Handle stream) = 0;
  /// Blocks the host.
  virtual void wait(Handle event) = 0;
  /// Blocks only the stream.
  virtual void wait(Handle event, Handle stream) = 0;
  /// Waits for both.
  virtual double milliseconds(Handle from_event, Handle to_event) = 0;

  /// Records what `work` queues on the stream that it is given, without running it, and returns a function that queues
  /// it all again on any stream: CUDA graphs. Only kernels and copy() may be given that stream. A device with no such
  /// thing returns `work` itself.
  virtual std::function<void(Handle)> capture(std::function<void(Handle)> work) = 0;
  /// In a recording, says that what follows is a step that need wait only for some earlier ones.
  virtual void begin_step(int /*step*/, std::span<const int> /*awaited*/, Handle /*stream*/) {}
  /// For work that is never quite the same twice, under the same rules. It may get cheaper as runs resemble each other.
  virtual Launcher create_launcher() {
    return [](const std::function<void(Handle)>& work, Handle stream) { work(stream); };
  }
  /// Whether the caller is recording `stream` into a graph of their own.
  virtual bool is_capturing(Handle stream) = 0;

  /// Names what this thread queues until end_range(), for profilers. Ranges nest.
  virtual void begin_range(const char* /*name*/) {}
  virtual void end_range() {}

  /// `constants` has the host buffer of each constant input, and null for the others. They outlive the kernel.
  /// The kernel's own device memory is ready on return, and comes from `allocator` unless that is empty.
  virtual std::unique_ptr<Kernel> load(const Routine& routine, std::span<const void* const> constants,
                                       const Allocator& allocator) = 0;
};

/// How a heavy operation multiplies, as in Task.
struct Arithmetic {
  DType dtype = DType::f32;
  bool tf32 = false;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// The type in which the operands of a heavy operation must be stored, if `wanted` is the one asked for.
  virtual DType operand_type(DType wanted, const Target& target) const = 0;
  /// Whether there is a fused kernel for this Attention, with operands whose last axis is contiguous.
  virtual bool fuses_attention(const Graph& graph, const Node& node, Arithmetic arithmetic,
                               const Target& target) const = 0;
  /// Whether its Attention can round its result to codes, as an epilogue.
  virtual bool attention_makes_codes() const { return false; }
  /// Whether it multiplies an Attention's queries and keys as 8-bit codes, beside values of `dtype`.
  virtual bool scores_codes(DType /*dtype*/, const Target& /*target*/) const { return false; }
  /// Whether these two convolutions run faster as one Conv with a shortcut.
  virtual bool fuses_shortcut(const Graph& graph, const Node& main, const Node& shortcut, Arithmetic arithmetic,
                              const Target& target) const = 0;

  /// Whether a product with operands of `dtype` can make the Moments of its result, and another apply them.
  virtual bool defers_norms(DType /*dtype*/, const Target& /*target*/) const { return false; }
  /// Whether its products skip a task's spare rows, and each Attention that it fuses may be packed.
  virtual bool skips_padding() const { return false; }
  /// Whether it has a kernel for a PackedProduct of this depth, with activations of `dtype`.
  virtual bool multiplies_packed(const op::Coding& /*coding*/, std::int64_t /*depth*/, DType /*dtype*/) const {
    return false;
  }
  /// The condition on sizes under which it has a kernel for this bypass, and that beats running its members.
  virtual Expr when_to_bypass(const Task& /*bypass*/, const Target& /*target*/) const { return 0; }
  /// Whether it has a kernel for a task whose meaning is a Softmax.
  virtual bool knows_softmax() const { return false; }
  /// Whether sampling an image at positions that depend on data is worth a copy of it with its channels last.
  virtual bool looks_up_rows() const { return false; }
  /// A guess at the microseconds that the best tactic takes. Infinite if there is no telling, or for a pair that has no
  /// tactic.
  virtual double estimate(const Task& /*task*/, const Bindings& /*typical*/, const Target& /*target*/) const {
    return std::numeric_limits<double>::infinity();
  }

  /// The ways to run a task, each right for all values of its symbols that it may run with, and the best guess at
  /// `typical` first. Never empty. `effort` is BuildOptions::effort. Those that need a library are offered only if it
  /// is present.
  virtual std::vector<Tactic> tactics(const Task& task, const Bindings& typical, int effort,
                                      const Target& target) const = 0;
  /// False for a tactic that needs a library which the options rule out.
  virtual bool is_permitted(const Tactic& /*tactic*/, const BuildOptions& /*options*/) const { return true; }
  /// Makes Routine::code. Safe to call from many threads.
  virtual std::string compile(const Task& task, const Tactic& tactic, const Target& target) const = 0;

  /// Those that can be used.
  virtual int device_count() const = 0;
  /// Whether the machine has such a device, even if it cannot be used: open() then says why.
  virtual bool is_present() const { return device_count() > 0; }
  /// Throws ErrorCode::device, saying what is missing, if there is no such device.
  virtual std::shared_ptr<Executor> open(int ordinal) const = 0;
  /// The device within a context that the caller made, if `stream` belongs to one, and otherwise null. The default
  /// stream belongs to the thread's current context. The result stays for the life of the process.
  virtual Executor* guest_executor(int /*ordinal*/, Handle /*stream*/) const { return nullptr; }
  /// Lines for people: the driver, devices and libraries found, what is wrong, and the fix.
  virtual std::vector<std::string> diagnose() const = 0;
};

}  // namespace ingot
