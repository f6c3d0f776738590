#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/export.h"

namespace ingot {

/// Where a tensor lives or an engine runs.
struct INGOT_API Device {
  enum class Kind { cpu, cuda };
  Kind kind = Kind::cpu;
  int ordinal = 0;

  static Device cpu() { return {}; }
  static Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  /// Reads "cpu", "cuda", "cuda:N" or a GPU's number.
  static Device parse(std::string_view text);
  /// The device named by INGOT_DEVICE; failing that the first GPU, and the CPU where there is none. A GPU whose
  /// driver is at fault still counts, so that using it says what to mend.
  static Device best();
  /// How many GPUs can be used. It starts none of them.
  static int gpu_count();

  /// The form that parse() reads.
  std::string name() const;
  /// The hardware's own name, such as "NVIDIA H100 80GB HBM3".
  std::string model() const;
  /// Whether it works in the host's own memory, as a Jetson's GPU does. Tensor::pinned() can then be borrowed as the
  /// device's, in place of a copy.
  bool shares_host_memory() const;
  bool operator==(const Device&) const = default;
};

/// Lines for people: the driver, devices and libraries that were found, what is wrong, and the fix.
INGOT_API std::vector<std::string> diagnose();

/// A point in a stream's work. Cheap to copy.
class INGOT_API Event {
 public:
  /// Blocks until the stream has reached this point.
  void wait() const;
  /// Waits for both events, which must belong to one device.
  double milliseconds_since(const Event& earlier) const;

  struct State;

 private:
  friend class Stream;
  std::shared_ptr<State> state_;
};

/// An ordered queue of work on one device. Cheap to copy. On the CPU, work is done as it is queued.
class INGOT_API Stream {
 public:
  explicit Stream(Device device);
  /// Refers to the caller's own cudaStream_t, which need only live while work is being queued on it.
  static Stream borrow(Device device, void* handle);

  Device device() const;
  void* handle() const;
  Event record() const;
  /// Makes later work on this stream wait for `event`, without blocking the caller.
  void wait(const Event& event) const;
  void synchronize() const;

  struct State;

 private:
  friend class Context;
  Stream() = default;
  std::shared_ptr<State> state_;
};

}  // namespace ingot
