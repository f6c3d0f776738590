// The family of chain.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cuda/family/own_kernel.h"
#include "cuda/hopper/tensor_map.h"
#include "cuda/hopper/text.h"
#include "cuda/hopper/weights.h"
#include "cuda/hopper/workload.h"

namespace ingot::cuda {
namespace {

struct Chaining {
  int groups = 2;    ///< Warpgroups in a block, each with 64 rows.
  int columns = 64;  ///< Of a chunk of the first result.
  int stages = 2;    ///< Chunks whose weights are in shared memory.
  int inputs = 1;    ///< Tiles of activations there, for each group.
  INGOT_FIELDS("chain", groups, columns, stages, inputs)

  int registers() const { return std::min(248, 512 / groups / 8 * 8); }
};

struct Chain {
  explicit Chain(const Task& pair) : first(product_of(pair)), second(product_of(pair.parts[1])) {
    second.sources[0].slot = static_cast<int>(pair.parts[0].inputs.size()) - 1;
  }

  static bool is_one(const Task& task, const Target& target) {
    if (!task.is_pair()) return false;
    const std::optional<Product> first = as_product(task, target), second = as_product(task.parts[1], target);
    return first && second && is_streamable(*first) && first->columns % 64 == 0 && first->result == second->dtype &&
           second->groups == 1 && second->sources.size() == 1 && second->sources[0].row_stride() &&
           second->sources[0].x.dtype == second->dtype && second->columns <= 256 &&
           first->view.rows == second->view.rows && first->is_conv == second->is_conv;
  }

  std::int64_t depth_bytes() const { return steps_of(first) * row_bytes_for(first); }
  int next_row_bytes(const Chaining& c) const {
    return std::min<int>(128, static_cast<int>(second.bytes_of(c.columns)));
  }
  int next_run() const { return second.run(static_cast<int>(second.packed_columns())); }
  std::int64_t stage_bytes(const Chaining& c) const {
    return c.columns * (depth_bytes() + second.bytes_of(second.packed_columns()));
  }
  std::int64_t shared_bytes(const Chaining& c) const {
    return 1024 + c.stages * stage_bytes(c) + std::int64_t{64} * c.groups * c.inputs * depth_bytes();
  }

  Product first, second;
};

/// At most what the table of an epilogue's constants takes.
std::int64_t table_bytes(const Task& part, std::int64_t columns, int run) {
  std::int64_t entry = 16;
  for (const Instruction& load : part.nest.code) {
    if (load.opcode != Opcode::load) continue;
    const Operand& operand = part.inputs[load.slot];
    if (operand.constant && product(operand.shape) != 1)
      entry += std::max<std::int64_t>(run * size_of(operand.dtype), 16);
  }
  return entry * (columns / run);
}

double estimate(const Task& task, const Chain& chain, const Chaining& c, const Bindings& typical,
                const Target& target) {
  const Workload first = workload_of(task.parts[0], chain.first, typical),
                 second = workload_of(task.parts[1], chain.second, typical);
  const std::int64_t whole_chunks = first.columns / c.columns;
  const auto chunks = static_cast<double>(whole_chunks), next = static_cast<double>(chain.second.packed_columns());
  const double turns = std::ceil(static_cast<double>(first.rows) / (64.0 * c.groups) / target.processors);
  // In cycles, for one chunk of one group. Groups fill each other's waits.
  const double multiply =
      static_cast<double>(chain.depth_bytes()) / 32 * std::max(c.columns / 2.0, 16 + c.columns / 4.0) +
      static_cast<double>(chain.second.bytes_of(c.columns)) / 64 * next;
  const double epilogue =
      (c.columns * (2 + first.epilogue_instructions) + next * (2 + second.epilogue_instructions) / chunks) / 2;
  const double streaming = c.stages < chunks ? static_cast<double>(chain.stage_bytes(c)) / kIngestBytesPerCycle : 0;
  const double alone = multiply + 2 * epilogue + (first.epilogue_reads ? 800 : 300) + (c.stages <= 2 ? streaming : 0);
  const double chunk = std::max({c.groups * multiply, c.groups * epilogue, alone, streaming});
  const double refill = c.inputs == 1 && turns > 1 ? 800 : 0;
  const double scattering = c.columns < 128 && chunks > 1 ? 1.05 : 1;  // Memory is slower in shorter runs.
  return 1.6 + blend(turns * (chunks * chunk + refill) / kCyclesPerMicrosecond,
                     scattering * memory_microseconds(cost_of(task, typical).bytes));
}

std::vector<Candidate> candidates(const Task& task, const Bindings& typical, const Target& target) {
  if (!Chain::is_one(task, target)) return {};
  const Chain chain(task);
  const std::int64_t rows = chain.first.view.rows.evaluate(typical);
  const std::int64_t fixed_bytes = 512 + table_bytes(task.parts[0], chain.first.columns, chain.first.run(64)) +
                                   table_bytes(task.parts[1], chain.second.packed_columns(), chain.next_run());
  constexpr std::int64_t kMostStaticBytes = 48 << 10;
  if (fixed_bytes > kMostStaticBytes) return {};
  std::vector<Candidate> all;
  for (const int groups : {1, 2, 3, 4}) {
    for (const int columns : {64, 128}) {
      const int chunks = static_cast<int>(chain.first.columns / columns);
      Chaining c{groups, columns, std::min(chunks, 2)};
      const auto fits = [&](const Chaining& tried) {
        return chain.shared_bytes(tried) + fixed_bytes <= target.shared_bytes;
      };
      if (chain.first.columns % columns != 0 || !fits(c) ||
          columns / 2 + chain.second.bytes_of(columns) / 8 + chain.second.packed_columns() / 2 + 40 > c.registers()) {
        continue;
      }
      const auto grow = [&](int& count, int most) {
        while (count < most) {
          if (++count; !fits(c)) return static_cast<void>(--count);
        }
      };
      const bool persists = rows > std::int64_t{64} * groups * target.processors;
      grow(c.inputs, persists ? 2 : 1);
      grow(c.stages, std::min(chunks, 8));
      grow(c.inputs, persists ? 3 : 1);
      all.push_back({to_tactic(c), estimate(task, chain, c, typical, target)});
    }
  }
  return all;
}

/// The first tensor that the epilogue reads row for row, if its rows are dense.
std::string print_residual(const Task& task, const MatrixView& view) {
  const Expr row = Expr::variable(0, view.rows), column = Expr::variable(1, view.columns);
  for (const Instruction& load : task.nest.code) {
    if (load.opcode == Opcode::as_index) break;
    if (load.opcode != Opcode::load || load.guard != 1 || task.inputs[load.slot].constant) continue;
    const Operand& operand = task.inputs[load.slot];
    const auto size = static_cast<std::int64_t>(size_of(operand.dtype));
    const Expr start = operand.offset + row * view.columns;
    if (operand.address(load.at).substitute(task.nest.axes, view.at(0, row, column)) != start + column ||
        start * size % 16 != 0 || view.columns * size % 16 != 0) {
      continue;
    }
    return fmt::format(
        "  static constexpr int kResidualRowBytes = {};\n"
        "  static DEVICE const void* residual(const Arguments& a, Index i0) {{ return a.in{} + {}; }}\n",
        print(view.columns * size), load.slot, print(start));
  }
  return "  static constexpr int kResidualRowBytes = 0;\n";
}

std::string source(const Task& task, const Tactic& tactic, const Target& /*target*/) {
  const Chain chain(task);
  const auto c = from_tactic<Chaining>(tactic);
  const int row_bytes = row_bytes_for(chain.first), next = static_cast<int>(chain.second.packed_columns());
  const std::array channels{chain.first.sources.front().channels(), chain.first.sources.back().channels()};
  const std::string members = print_ints({{"kSteps", steps_of(chain.first)},
                                          {"kMainSteps", steps_of(chain.first.sources[0], row_bytes)},
                                          {"kGroups", c.groups},
                                          {"kStages", c.stages},
                                          {"kInputs", c.inputs},
                                          {"kRegisters", c.registers()}});
  return print_settings(task, chain.first, c.columns, chain.first.run(c.columns), row_bytes, channels) +
         print_residual(task.parts[0], chain.first.view) + indented(members) + "  struct Next {\n" +
         indented(indented(print_ints({{"kColumns", next}, {"kRowBytes", chain.next_row_bytes(c)}}))) +
         print_mma(chain.second.dtype, next, chain.next_run(), true) + "  };\n};\n" +
         print_epilogue(part_of(task, 1), chain.second.view, chain.next_run(), "NextEpilogue") +
         fmt::format(R"(
#include "chain.cuh"

extern "C" __global__ __launch_bounds__({}, 1) void run(const __grid_constant__ Arguments a,
                                                        const __grid_constant__ ProductFeed feed) {{
  chain<Settings, Epilogue, NextEpilogue>(a, feed);
}}
)",
                     128 * c.groups);
}

/// The second product meets the first one's columns in the order in which its threads hold them.
std::vector<Tap> taps_of_second(const Chain& chain) {
  const std::int64_t size = chain.second.bytes_of(1);
  std::vector<Tap> taps(chain.first.columns);
  for (std::int64_t channel = 0; channel < std::ssize(taps); ++channel)
    taps[place_of(channel, chain.first.run(64), 4 / size)].channel = channel;
  return taps;
}

class ChainKernel final : public OwnKernel {
 public:
  explicit ChainKernel(const Loading& loading)
      : OwnKernel(loading),
        function_(function("run")),
        chain_(loading.task),
        chaining_(from_tactic<Chaining>(loading.tactic)),
        processors_(loading.gpu->target().processors),
        rows_(formula(chain_.first.view.rows)),
        shared_bytes_(chain_.shared_bytes(chaining_)),
        weights_(loading, chain_.first, taps_in_order(chain_.first), chaining_.columns,
                 chain_.first.run(chaining_.columns), row_bytes_for(chain_.first)),
        next_weights_(loading, chain_.second, std::array{taps_of_second(chain_)}, 0, chain_.next_run(),
                      chain_.next_row_bytes(chaining_)) {
    for (const Source& source : chain_.first.sources) {
      sources_.push_back(TensorMapForm::rows(formulas(), source, row_bytes_for(chain_.first), 64));
    }
  }

  std::span<const std::byte> weights() const override { return weights_.bytes(); }
  bool packs(int input) const override {
    return chain_.first.has_weights_in(input) || chain_.second.has_weights_in(input);
  }

 private:
  void run(const Queue& queue) const override {
    const std::int64_t tiles = divide_up(rows_within_limit(queue.sizes[rows_]), std::int64_t{64} * chaining_.groups);
    if (tiles == 0) return;
    ProductFeed feed{.weights = weights_.bytes().data(),
                     .next_weights = next_weights_.bytes().data(),
                     .neighbours = Neighbours(queue.launch)};
    for (std::size_t i = 0; i < sources_.size(); ++i)
      feed.sources[i] = sources_[i].encode(queue.sizes, queue.launch.buffers);
    const unsigned blocks = std::min<std::int64_t>(tiles, processors_), threads = 128 * chaining_.groups;
    queue.add(function_, {{blocks, 1, 1}, threads, shared_bytes_}, feed);
  }

  Function function_;
  Chain chain_;
  Chaining chaining_;
  int processors_;
  Formula rows_;
  unsigned shared_bytes_;
  PackedWeights weights_, next_weights_;
  std::vector<TensorMapForm> sources_;
};

}  // namespace

extern const Family kChain{Chaining::kName, candidates, source, load_as<ChainKernel>, true};

}  // namespace ingot::cuda
