// A Plan is a graph made ready for one target and one profile: steps in order, and the buffers between them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/task.h"

namespace ingot {

/// What compiling needs to know of a device. A stored plan is used only on an equal target.
struct Target {
  std::string backend;   ///< "cpu" or "cuda".
  std::string model;     ///< The GPU's name, or the CPU's instruction set.
  int architecture = 0;  ///< Such as 90 for sm_90.
  int processors = 0;    ///< A GPU's multiprocessors.
  int shared_bytes = 0;  ///< The most shared memory that one block can have.
  INGOT_FIELDS("target", backend, model, architecture, processors, shared_bytes)
  bool operator==(const Target& other) const { return fields() == other.fields(); }

  // These follow from the model, so they are neither stored nor compared.
  int cache_bytes = 0;            ///< Of a GPU's L2.
  int gigabytes_per_second = 0;   ///< The peak bandwidth of its memory.
  int stand_in_architecture = 0;  ///< Of the GPU at hand, if that is only acting as one of `architecture`.
};

/// One way to run a task. Only its back end knows what the names mean.
struct Tactic {
  std::string kernel;
  std::map<std::string, std::int64_t> settings;
  INGOT_FIELDS("tactic", kernel, settings)
  bool operator==(const Tactic&) const = default;
};
/// Such as "wgmma rows=128 columns=64".
std::string text(const Tactic& tactic);

/// Another way to run a routine, for when its problem_size() is from `least` to `most`.
struct Variant {
  Tactic tactic;
  std::string code;
  double least = 0, most = 0;
  INGOT_FIELDS("variant", tactic, code, least, most)
};

/// A task and how to run it. Steps that do the same work share one.
struct Routine {
  Task task;
  Tactic tactic;
  std::string code;               ///< Bytes that the back end made: a cubin, or nothing.
  std::vector<Variant> variants;  ///< The runtime loads each as a routine of its own, so back ends never see them.
  INGOT_FIELDS("routine", task, tactic, code, variants)
};

struct Buffer {
  enum class Kind : std::uint8_t {
    input,     ///< The plan's input `index`: never written, and dense unless it is a Cache's.
    output,    ///< The plan's output `index`: likewise dense, and apart from all others. Later steps may read it.
    constant,  ///< Plan::constants[index].
    scratch,   ///< Lives in the arena from the first step that names it to the last.
    draws,     ///< As op::Draws. It lasts from run to run, and the plan's last step counts the run in it.
  };
  Kind kind = Kind::scratch;
  int index = 0;
  /// Its element type and a shape that gives its size. The operands of a host op are dense in exactly this type.
  Type type;
  INGOT_FIELDS("buffer", kind, index, type)
};

/// An input, and the output that is it with some rows changed or added. The two may be the same memory, since the steps
/// that write the output read only the same element of the input, and no other step reads it.
struct Cache {
  int input = 0, output = 0;
  /// The axis along which both are laid out with room for kCapacity rows, if that is more than they have. -1 if they
  /// are always dense.
  int axis = -1;
  std::int64_t most_rows = 0;  ///< The largest capacity.
  bool only_appends = false;   ///< Whatever the data, the output starts with all of the input.
  INGOT_FIELDS("cache", input, output, axis, most_rows, only_appends)
};

/// The id of the symbol for the capacity of a plan's caches. It is 0 unless they grow in place.
inline constexpr int kCapacity = 1 << 30;

struct Plan;

struct Step {
  /// In Plan::routines; -1 for a step that runs `host_op` instead.
  int routine = -1;
  /// An op that runs_on_host(). The graphs inside an If or Loop are null: `bodies` holds their plans, in order.
  std::optional<Op> host_op;
  std::vector<std::shared_ptr<Plan>> bodies;
  std::vector<int> inputs, outputs;  ///< In Plan::buffers, one for each operand.
  std::vector<std::string> origins;
  bool is_counted = false;  ///< A Loop whose body never stops it, so that no trip need be waited for.
  /// A bypass runs in place of so many of the steps that follow it, if `condition` holds. Otherwise it is left out.
  int bypassed = 0;
  Expr condition = 1;
  bool copies_cache = false;  ///< From its input to its output, so it is left out while those are the same memory.
  INGOT_FIELDS("step", routine, host_op, bodies, inputs, outputs, origins, is_counted, bypassed, condition,
               copies_cache)
};

struct Plan {
  std::vector<Type> inputs, outputs;
  std::vector<Check> checks;
  std::vector<Tensor> constants;  ///< On the host, sharing their memory with the graph's wherever they can.
  std::vector<Buffer> buffers;
  std::vector<Routine> routines;
  std::vector<Step> steps;
  /// The steps that read only constants, if there are any. They run once, at load, and their outputs are the constants
  /// that follow the last of `constants`.
  std::shared_ptr<Plan> setup;
  std::vector<Cache> caches;
  int lanes = 1;  ///< The most steps that may run at once.
  INGOT_FIELDS("plan", inputs, outputs, checks, constants, buffers, routines, steps, setup, caches, lanes)
};

std::string text(const Plan& plan);

}  // namespace ingot
