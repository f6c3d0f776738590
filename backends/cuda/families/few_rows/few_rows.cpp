// The family of few_rows.cuh.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "cuda/emit/bypass.h"
#include "cuda/emit/members.h"
#include "cuda/families/few_rows/prologue.h"
#include "cuda/family/own_kernel.h"
#include "cuda/family/speeds.h"
#include "cuda/hopper/weights.h"
#include "cuda/product/columns.h"

namespace ingot::cuda {
namespace {

constexpr std::string_view kName = "few_rows";
constexpr std::int64_t kMostRows = 16, kRun = 8, kWarps = 8;
constexpr int kThreads = 32 * kWarps;

/// A member's own task is the one that runs on more rows, and this reads the weights as that has packed them.
bool reads_hoppers_weights(const Task& product, const Target& target) {
  const std::optional<Product> planar = as_product(product, target);
  return planar && row_bytes_for(*planar) == 128 && size_of(planar->result) > 1;
}

/// Whether the second product reads the first one's result only at its own coordinates.
bool is_gated(const Task& bypass, int second) {
  const Task &gate = bypass.members[second - 1], &product = bypass.members[second];
  if (!stores_at_its_axes(gate) || gate.nest.axes != product.nest.axes || !is_plain_float(gate.outputs[0].dtype))
    return false;
  const Shape& shape = gate.outputs[0].shape;
  if (shape.back() % kRun != 0) return false;
  return std::ranges::all_of(product.nest.code, [&](const Instruction& load) {
    return load.opcode != Opcode::load || bypass.maker_of(second, load.slot) != second - 1 ||
           is_own_point(product.nest, load.at);
  });
}

/// One of the two kernels of few_rows.cuh.
struct Way {
  std::int64_t blocks = 0, stages = 0, most_rows = 0;
  std::int64_t split = 1;  ///< The blocks of a cluster.
};

struct Layout {
  static std::optional<Layout> of(const Task& bypass, const Target& target) {
    const std::optional<DenseLayer> layer = DenseLayer::of(bypass.main());
    if (!layer || bypass.outputs.size() > 1) return std::nullopt;
    const int last = static_cast<int>(bypass.members.size()) - 1, first = bypass.members[0].anchor ? 0 : 1;
    for (int member = first; member <= last; ++member) {
      const Task& product = bypass.members[member];
      const std::optional<DenseLayer> own = DenseLayer::of(product);
      if (!own || own->print() != layer->print() || own->coding != layer->coding ||
          reads_hoppers_weights(product, target) != reads_hoppers_weights(bypass.main(), target))
        return std::nullopt;
      for (const Instruction& load : product.nest.code) {
        if (first > 0 && load.opcode == Opcode::load && bypass.maker_of(member, load.slot) == 0) return std::nullopt;
      }
    }
    if ((first < last && !is_gated(bypass, last)) || (first > 0 && !can_be_prologue(bypass.members[0])))
      return std::nullopt;

    Layout layout{*layer, first, last + 1 - first};
    layout.choose_ways(target);
    return layout;
  }

  // The rings of the next kernel must fit beside these. Fetching further ahead, into L2, was always slower.
  void choose_ways(const Target& target) {
    constexpr std::int64_t kForThePrologue = 2048, kMostStagedBytes = 32 << 10;
    const auto way = [&](std::int64_t most_blocks, std::int64_t room, std::int64_t most_rows, bool stages_rows) {
      const std::int64_t split = stages_rows ? 1 : split_for(target);
      Way made{std::min(round_up(layer.tiles(), split), most_blocks / split * split), 0, most_rows, split};
      const std::int64_t own_steps = divide_up(divide_up(layer.depth, layer.step()), kWarps * split);
      made.stages =
          std::min(divide_up(layer.tiles(), made.blocks) * split * own_steps,
                   std::max<std::int64_t>(room / divide_up(made.blocks, target.processors) / stage_bytes(), 2));
      while (made.most_rows > 0 &&
             shared_bytes(made, made.most_rows, stages_rows) + kForThePrologue > target.shared_bytes)
        --made.most_rows;
      return made;
    };
    const int half = target.shared_bytes / 2;
    staged = way(2 * std::int64_t{target.processors}, std::min(layer.coding ? 64 << 10 : 96 << 10, half),
                 std::min(kMostRows / 2, kMostStagedBytes / pitch()), true);
    // Expanding codes needs more warps than streaming does.
    held = way(std::int64_t{layer.coding ? 2 : 1} * target.processors,
               half - 1024 - shared_bytes({.split = split_for(target)}, kMostRows, false), kMostRows, false);
  }

  /// A block that cannot hold its share of the rows reads them again for each tile, which costs as much as the weights.
  std::int64_t split_for(const Target& target) const {
    constexpr std::int64_t kHeldDepth = 2048, kLargestCluster = 8;
    const auto wanted = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(divide_up(layer.depth, kHeldDepth)));
    return target.architecture == 90 ? std::min(wanted, kLargestCluster) : 1;
  }

  /// Of the activations in shared memory. It keeps the lanes that read together in different banks.
  std::int64_t pitch() const { return round_up(2 * layer.depth, 128) + (layer.coding ? 16 : 64); }
  std::int64_t stage_bytes() const { return kWarps * products * layer.slot_bytes(); }
  std::int64_t shared_bytes(const Way& way, std::int64_t rows, bool stages_rows) const {
    const std::int64_t parts = kWarps + (way.split > 1 ? way.split : 0);
    return way.stages * stage_bytes() + rows * (2 * parts * products * 64 + (stages_rows ? pitch() : 0));
  }

  DenseLayer layer;
  int first_product, products;
  Way staged, held;
};

Expr when_to_bypass(const Task& bypass, const Target& target) {
  constexpr std::int64_t kLargeLayer = 4 << 20;
  const std::optional<Layout> layout = Layout::of(bypass, target);
  if (!layout) return 0;
  // At one fixed size, the other families have been tuned for a small layer such as a classifier.
  const bool is_small = !layout->layer.coding && layout->layer.depth * layout->layer.columns < kLargeLayer;
  if (is_small && layout->products == 1 && symbols_of(bypass).empty()) return 0;
  return layout->held.most_rows == 0 ? 0 : less_equal(layout->layer.view.rows, layout->held.most_rows);
}

/// The last product, which finds one run of its gate in an array of its own.
Task reading_its_gate(const Task& bypass, int last) {
  Task product = bypass.members[last];
  for (Instruction& load : product.nest.code) {
    if (load.opcode != Opcode::load || bypass.maker_of(last, load.slot) != last - 1) continue;
    Operand& gate = product.inputs[load.slot];
    gate = {DType::f32, {kRun}, {1}};
    load.at = {product.nest.axes.back() % kRun};
  }
  return product;
}

std::string source(const Task& bypass, const Tactic& /*tactic*/, const Target& target) {
  const Layout layout = Layout::of(bypass, target).value();
  const DenseLayer& layer = layout.layer;
  const int last = layout.first_product + layout.products - 1;
  const auto print_product = [&](std::string_view name, int member, const Task& task) {
    return print_member(name, bypass, bypass.wiring[member], task,
                        print_arguments(task) + print_epilogue(task, layer.view, kRun));
  };
  std::string members, functions;
  if (layout.first_product > 0) {
    members += print_prologue(bypass, layout.pitch() / 2, kThreads);
    functions += R"(static DEVICE void prologue(const Arguments& a, void* to, Index first_block, Index blocks) {
  before::run(before::wired(a, to), first_block, blocks);
}
static DEVICE auto activations(const Arguments& a) { return (const u8*)a.workspace; }
static DEVICE int row_bytes(const Arguments& a) { return kPitch; }
)";
  } else {
    functions += R"(static DEVICE auto activations(const Arguments& a) { return (const u8*)(a.in0 + first_row(a)); }
static DEVICE i64 row_bytes(const Arguments& a) { return 2 * i64(row_stride(a)); }
)";
  }
  if (layout.products == 1) {
    members += print_product("product", last, bypass.main());
    functions += R"(using Loaded = product::Epilogue::Loaded;
static DEVICE Loaded load(const Arguments& a, int row, int column) {
  product::Epilogue::prefetch(product::wired(a), column);
  return product::Epilogue::load(product::wired(a), 0, row, column);
}
static DEVICE void finish(const Arguments& a, int row, int column, const Loaded& loaded, float (&sums)[1][8]) {
  product::Epilogue::store(product::wired(a), 0, row, column, loaded, sums[0]);
}
)";
  } else {
    members += print_product("gate", last - 1, without_store(bypass.members[last - 1])) +
               print_product("product", last, reading_its_gate(bypass, last));
    functions += R"(using Loaded = gate::Epilogue::Loaded;
static DEVICE Loaded load(const Arguments& a, int row, int column) { return gate::Epilogue::load(gate::wired(a), 0, row, column); }
static DEVICE void finish(const Arguments& a, int row, int column, const Loaded& loaded, float (&sums)[2][8]) {
  using Gate = gate::Epilogue;
  const auto first = gate::wired(a);
  Vector<float, 8> gated;
  EACH_LANE(8) gated.lanes[lane] = sums[0][lane];
  Gate::finish(first, 0, row, column, loaded, Gate::constants(first, column), Gate::row(first, 0, row), gated.lanes, true);
  const auto second = product::wired(a, gated.lanes);
  product::Epilogue::store(second, 0, row, column, product::Epilogue::load(second, 0, row, column), sums[1]);
}
)";
  }
  const std::string settings =
      print_ints({{"kWarps", kWarps},
                  {"kProducts", layout.products},
                  {"kPitch", layout.pitch()},
                  {"kHopperColumns",
                   reads_hoppers_weights(bypass.main(), target) ? product_of(bypass.main()).packed_columns() : 0}}) +
      print_bools({{"kHasPrologue", layout.first_product > 0}});
  using fmt::arg;
  return print_arguments(bypass) + fmt::format(R"(#include "few_rows.cuh"
#include "team.cuh"
{members}
struct Layer {{
{layer}}};

extern "C" __global__ __launch_bounds__({threads}, {residents}) void staged(const __grid_constant__ Arguments a, const __grid_constant__ Feed feed) {{
  FewRows<Layer, {staged}>::run_staged(a, feed);
}}
extern "C" __global__ __launch_bounds__({threads}, 2) void held(const __grid_constant__ Arguments a, const __grid_constant__ Feed feed) {{
  FewRows<Layer, {held}, {split}>::run_held(a, feed);
}}
extern "C" __global__ __launch_bounds__({threads}) void prepare(const __grid_constant__ Arguments a) {{
  FewRows<Layer, {held}>::prepare(a);
}}
)",
                                               arg("members", members),
                                               arg("layer", layer.print() + settings + functions),
                                               arg("threads", kThreads), arg("residents", layer.coding ? 2 : 3),
                                               arg("staged", layout.staged.stages), arg("held", layout.held.stages),
                                               arg("split", layout.held.split));
}

class FewRowsKernel final : public OwnKernel {
 public:
  explicit FewRowsKernel(const Loading& loading)
      : OwnKernel(loading),
        layout_(Layout::of(loading.task, loading.gpu->target()).value()),
        staged_(function("staged")),
        held_(function("held")),
        prepare_(function("prepare")),
        rows_(formula(layout_.layer.view.rows)) {
    for (int i = 0; i < layout_.products; ++i) load_weights(loading, layout_.first_product + i);
  }

  bool packs(int input) const override { return std::ranges::count(packed_inputs_, input) > 0; }
  std::span<const std::byte> weights() const override {
    return hoppers_.empty() ? std::span<const std::byte>() : hoppers_[0].bytes();
  }

 private:
  /// The values, scales and zero points of a product. Those that are not packed come with each launch.
  struct Stored {
    std::array<const void*, 3> packed{};
    std::int64_t input = -1, offset = 0;
  };
  /// As in few_rows.cuh.
  using Feed = std::array<std::array<const void*, 3>, 2>;

  void load_weights(const Loading& loading, int member) {
    const Task& task = loading.task.members[member];
    const Ints& wires = loading.task.wiring[member];
    std::vector<const void*> constants(task.inputs.size());
    for (int slot = 1; slot < task.anchor_inputs; ++slot) constants[slot] = loading.constants[wires[slot]];
    const Loading own{loading.gpu,       loading.module,       task, loading.definitions, loading.tactic, constants,
                      loading.allocator, loading.packed_memory};

    Stored& stored = stored_.emplace_back();
    if (reads_hoppers_weights(task, loading.gpu->target())) {
      const Product product = product_of(task);
      stored.packed[0] = hoppers_.emplace_back(own, product, taps_in_order(product), 32, kRun, 128).bytes().data();
      packed_inputs_.push_back(wires[1]);
      return;
    }
    std::vector<Packing> packings = layout_.layer.packings(task);
    const Operand& given = task.inputs[1];
    const int depth_axis = static_cast<int>(given.shape.size()) - 2;
    const Operand wanted = layout_.layer.coding ? given : packed_along(given, task.operand_type, depth_axis, kRun);
    if (given.dtype == wanted.dtype && given.strides == wanted.strides && given.offset % kRun == 0) {
      stored.input = wires[1];
      stored.offset = given.offset.offset() * static_cast<std::int64_t>(size_of(given.dtype));
    } else {
      packings.push_back({1, given, wanted});
    }
    const PackedInputs& packed = packed_.emplace_back(own, packings);
    for (const Packing& packing : packings) {
      stored.packed[packing.input - 1] = packed.at(packing.input);
      packed_inputs_.push_back(wires[packing.input]);
    }
  }

  bool prepares(std::int64_t rows) const { return layout_.first_product > 0 && rows > layout_.staged.most_rows; }

  std::size_t workspace_bytes(const Sizes& sizes) const override {
    return prepares(sizes[rows_]) ? sizes[rows_] * layout_.pitch() : 0;
  }

  void run(const Queue& queue) const override {
    const std::int64_t rows = queue.sizes[rows_];
    if (rows == 0) return;
    Feed feed{};
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const auto& [packed, input, offset] = stored_[i];
      feed[i] = packed;
      if (input >= 0) feed[i][0] = static_cast<const std::byte*>(queue.launch.buffers[input]) + offset;
    }
    if (prepares(rows)) queue.add(prepare_, {{grid_extent(rows), 1, 1}, kThreads});
    const bool stages_rows = rows <= layout_.staged.most_rows;
    const Way& way = stages_rows ? layout_.staged : layout_.held;
    const auto shared_bytes = static_cast<unsigned>(layout_.shared_bytes(way, rows, stages_rows));
    queue.add(stages_rows ? staged_ : held_,
              {{grid_extent(way.blocks), 1, 1}, kThreads, shared_bytes, static_cast<unsigned>(way.split)}, feed);
  }

  Layout layout_;
  Function staged_, held_, prepare_;
  Formula rows_;
  std::vector<Stored> stored_;
  std::vector<PackedWeights> hoppers_;
  std::vector<PackedInputs> packed_;
  Ints packed_inputs_;
};

}  // namespace

extern const Family kFewRows{
    .name = kName,
    .candidates = [](const auto&...) { return std::vector<Candidate>{{{std::string(kName)}}}; },
    .source = source,
    .load = load_as<FewRowsKernel>,
    .when_to_bypass = when_to_bypass};

}  // namespace ingot::cuda
