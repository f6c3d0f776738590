// The interpreter against the reference evaluator, over random Nests and layouts.

#include <cstring>

#include "base/platform/platform.h"
#include "cpu/nest/flatten.h"
#include "cpu/nest/interpreter.h"
#include "cpu/nest/schedule.h"
#include "harness.h"
#include "ir/nest_builder.h"
#include "lower/lower.h"

namespace ingot::cpu {
namespace {

Shape any_shape(Dice& dice, std::int64_t rank, std::int64_t most_points) {
  Shape shape;
  for (; rank > 0; --rank) {
    const std::int64_t extent = dice.one_in(40) ? 0 : dice.pick({1, 2, 3, 4, 6, 7, 12, 33, 64, 1100});
    shape.push_back(extent <= most_points ? extent : 1);
    most_points /= std::max<std::int64_t>(shape.back().offset(), 1);
  }
  return shape;
}

/// Writes a Nest of several stages whose loads have scrambled, guarded and data-dependent coordinates.
class RandomNest {
 public:
  explicit RandomNest(Dice& dice)
      : dice_(dice),
        dtype_(dice.pick({DType::f32, DType::f32, DType::f64, DType::i32, DType::i64})),
        shape_(any_shape(dice, dice.between(0, 3), 1500)),
        nest_(shape_),
        variables_(nest_.axes()) {}

  Task make() {
    const std::int64_t room = 3000 / std::max<std::int64_t>(product(shape_).offset(), 1);
    values_.push_back(load());
    for (std::int64_t stage = dice_.between(0, 3); stage > 0; --stage)
      add_stage(any_shape(dice_, dice_.between(1, 2), room));
    store(shape_, nest_.axes());
    task_.nest = nest_.finish();
    return task_;
  }

 private:
  void add_stage(const Shape& extents) {
    const std::vector<Scalar> outside = values_;
    for (const Expr& axis : nest_.begin_stage(extents)) variables_.push_back(axis);
    const Scalar total = nest_.reduce(dice_.pick({Reduction::sum, Reduction::min, Reduction::max}), compute());
    if (dice_.one_in(2)) {
      Shape shape = shape_;
      shape.insert(shape.end(), extents.begin(), extents.end());
      store(shape, variables_);
    }
    nest_.end_stage();
    variables_ = nest_.axes();
    values_ = outside;
    // Bounded, so that later sums stay exact in every order.
    values_.push_back(nest_.apply(Fn::min, {nest_.apply(Fn::max, {total, constant(-9)}), constant(9)}));
  }

  Scalar constant(double value) { return nest_.constant(dtype_, value); }
  Scalar any_value() { return values_[dice_.between(0, std::ssize(values_) - 1)]; }
  Expr any_variable() { return variables_.empty() ? 0 : variables_[dice_.between(0, std::ssize(variables_) - 1)]; }

  Expr any_index() {
    const Expr a = any_variable(), b = any_variable();
    const std::int64_t c = dice_.between(2, 4);
    return dice_.pick<Expr>({a, a, a, a + b - c, a * c + b, a / c, (a - b) % c, min(a, b), max(c - a, 0), a * (b % c)});
  }

  Expr any_guard() {
    return dice_.pick<Expr>({1, 1, 1, less(any_index(), 3), either(equal(any_index(), 1), less(2, any_index()))});
  }

  Scalar load() {
    const Shape shape = any_shape(dice_, dice_.between(0, 3), 2000);
    Coords at;
    Expr guard = any_guard();
    for (const Expr& extent : shape) {
      const bool from_data = !values_.empty() && dice_.one_in(6);
      at.push_back(from_data ? nest_.as_index(nest_.cast(any_value(), DType::i64), extent, any_guard()) : any_index());
      if (!from_data) guard = both(guard, within(at.back(), extent));
    }
    // Floats are read from integers, so that no result depends on rounding.
    const DType stored = dice_.pick({DType::i8, DType::i16, DType::i32, DType::i64, DType::boolean});
    task_.inputs.push_back(any_layout(stored, shape, dice_));
    return nest_.cast(nest_.load(static_cast<int>(task_.inputs.size()) - 1, stored, at, guard), dtype_);
  }

  Scalar compute() {
    for (std::int64_t count = dice_.between(1, 3); count > 0; --count) {
      const Scalar a = any_value(), b = dice_.one_in(4) ? nest_.cast(nest_.index(any_index() % 5), dtype_) : load();
      values_.push_back(dice_.one_in(4)
                            ? select(any_guard(), a, b)
                            : nest_.apply(dice_.pick({Fn::add, Fn::subtract, Fn::multiply, Fn::max}), {a, b}));
    }
    return values_.back();
  }

  void store(const Shape& shape, const Coords& at) {
    task_.outputs.push_back(any_layout(dtype_, shape, dice_));
    nest_.store(static_cast<int>(task_.outputs.size()) - 1, at, compute(), any_guard());
  }

  Dice& dice_;
  DType dtype_;
  Shape shape_;
  NestBuilder nest_;
  Coords variables_;
  std::vector<Scalar> values_;
  Task task_;
};

Task task_of(const Op& op, const std::vector<Operand>& inputs, const Operand& output) {
  std::vector<Type> types;
  for (const Operand& input : inputs) types.push_back({input.dtype, input.shape});
  const Type result{output.dtype, output.shape};
  return {.nest = lower(op, types, {&result, 1}), .inputs = inputs, .outputs = {output}};
}

Task random_operator(Dice& dice) {
  const Shape shape = any_shape(dice, 4, 6000);
  const auto operand = [&](const Shape& of) { return any_layout(DType::f32, of, dice); };
  const int axis = static_cast<int>(dice.between(0, 3));
  const Ints axes = axis < 3 && dice.one_in(2) ? Ints{axis, 3} : Ints{axis};
  Shape result = shape;
  switch (dice.between(0, 6)) {
    case 0:
      return task_of(op::Softmax{axis, dice.one_in(2)}, {operand(shape)}, operand(shape));
    case 1:
      return task_of(op::Norm{axes, 0.1}, {operand(shape)}, operand(shape));
    case 2:
      for (const std::int64_t reduced : axes) result[reduced] = 1;
      return task_of(op::Reduce{dice.pick({Reduction::sum, Reduction::product, Reduction::max}), axes},
                     {operand(shape)}, operand(result));
    case 3:
      result[axis] = shape[axis] * 2;
      return task_of(op::Concat{axis}, {operand(shape), operand(shape)}, operand(result));
    case 4:
      result[axis] = 5;
      return task_of(op::Gather{axis}, {operand(shape), any_layout(DType::i64, {5}, dice)}, operand(result));
    case 5:
      return task_of(op::Reshape{}, {operand(shape)}, operand({shape[3] * shape[0], shape[2], shape[1]}));
    default:
      for (const int spatial : {2, 3}) result[spatial] = (shape[spatial] + 1) / 2;
      return task_of(
          op::Pool{dice.pick({op::Pool::Mode::max, op::Pool::Mode::average}), {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}},
          {operand(shape)}, operand(result));
  }
}

class Nests : public EachInstructionSet {};
INSTANTIATE_TEST_SUITE_P(Cpu, Nests, testing::ValuesIn(Nests::available()), Nests::name);

TEST_P(Nests, RandomNestsMatchExactly) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    Dice dice(seed);
    const Task task = RandomNest(dice).make();
    ASSERT_TRUE(matches_reference(task, Buffers(task, dice),
                                  {.threads = dice.pick({1, 1, 1, 3}), .relative = 0, .absolute = 0}))
        << "\nseed " << seed;
  }
}

TEST_P(Nests, OperatorsMatchInAnyLayout) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    const Task task = random_operator(dice);
    ASSERT_TRUE(matches_reference(task, Buffers(task, dice), {.absolute = 1e-4})) << "\nseed " << seed;
  }
}

TEST(Nest, OrderedStagesSeeTheirOwnStores) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const Shape shape = any_shape(dice, 2, 5000);
    NestBuilder nest({shape[0]});
    const Expr row = nest.axes()[0], i = nest.begin_stage({shape[1]}, true)[0];
    const Scalar x = nest.load(0, DType::i32, {row, i});
    nest.store(0, {row, i}, x + nest.reload(0, DType::i32, {row, i - 1}, less(0, i)));
    const Coords bin{row, nest.as_index(x + 2, 5)};
    nest.store(1, bin, nest.reload(1, DType::i32, bin) + 1);
    nest.end_stage();
    const Task task{.nest = nest.finish(),
                    .inputs = {any_layout(DType::i32, shape, dice)},
                    .outputs = {any_layout(DType::i32, shape, dice), any_layout(DType::i32, {shape[0], 5}, dice)}};
    ASSERT_TRUE(matches_reference(task, Buffers(task, dice))) << "\nseed " << seed;
  }
}

TEST(Nest, OneTaskServesEveryValueOfItsSymbols) {
  const Shape shape{Expr::symbol(0), Expr::symbol(1)};
  const Task task = task_of(op::Softmax{1}, {dense(DType::f32, shape)}, dense(DType::f32, shape));
  Dice dice(1);
  for (const Bindings& symbols :
       std::vector<Bindings>{{{0, 0}, {1, 4}}, {{0, 4}, {1, 0}}, {{0, 1}, {1, 1}}, {{0, 3}, {1, 2500}}}) {
    EXPECT_TRUE(matches_reference(task, Buffers(task, dice, symbols), {.symbols = symbols}));
  }
}

TEST(Nest, SumsDoNotDependOnTheNumberOfThreads) {
  for (const int axis : {0, 1}) {
    const Task task = task_of(op::Reduce{Reduction::sum, {axis}}, {dense(DType::f32, {100, 3000})},
                              dense(DType::f32, axis == 0 ? Shape{1, 3000} : Shape{100, 1}));
    Dice dice(1);
    const Buffers one(task, dice), many = one.copy();
    run_on_cpu(task, one, {.threads = 1});
    run_on_cpu(task, many, {.threads = 3});
    EXPECT_EQ(std::memcmp(one.tensor(1).data(), many.tensor(1).data(), one.tensor(1).bytes()), 0);
  }
}

TEST(Nest, AddressesReachPastFourBillionElements) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 32) + 5, kBytes = kStride + 64;
  const std::shared_ptr<void> pages = platform::allocate_pages(kBytes);
  void* huge = pages.get();
  if (huge == nullptr) GTEST_SKIP() << "It needs 4 GiB of addresses";
  std::memcpy(huge, "near", 4);
  std::memcpy(static_cast<char*>(huge) + kStride, "far!", 4);
  char copied[9] = {};
  const BoundKernel kernel =
      bind_nest(task_of(op::Reshape{}, {{DType::u8, {2, 4}, {kStride, 1}}}, dense(DType::u8, {8})), {}, 1);
  std::vector<std::byte> workspace(kernel.workspace_bytes);
  kernel.launch({std::vector<void*>{huge, copied}, workspace.data()});
  EXPECT_STREQ(copied, "nearfar!");
}

/// The extent of the loop that gives blocks their columns, or zero.
std::int64_t column_extent(const std::vector<Loop>& loops) {
  for (const Loop& loop : loops) {
    if (loop.role == Role::columns) return extent_of(loop.variable);
  }
  return 0;
}

TEST(Schedule, LanesFollowTheContiguousAxis) {
  const auto schedule_of = [](const Task& task) { return choose_schedule(flatten(task, {})); };
  const Operand rows = dense(DType::f32, {4, 50, 768});
  const Schedule last = schedule_of(task_of(op::Softmax{2}, {rows}, rows));
  EXPECT_EQ(column_extent(last.parallel), 0);
  EXPECT_EQ(column_extent(last.stages.back()), 768);
  EXPECT_EQ(column_extent(schedule_of(task_of(op::Softmax{1}, {rows}, rows)).parallel), 768);

  const auto channels_last = [](const Shape& shape) { return laid_out(DType::f32, shape, {0, 2, 3, 1}); };
  const op::Pool pool{op::Pool::Mode::max, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}};
  EXPECT_EQ(
      column_extent(
          schedule_of(task_of(pool, {channels_last({1, 64, 112, 112})}, channels_last({1, 64, 56, 56}))).parallel),
      64);
  const Operand image = channels_last({2, 3, 10, 10});
  EXPECT_EQ(column_extent(schedule_of(task_of(op::Map{Fn::exp}, {image}, image)).parallel), 600);
}

}  // namespace
}  // namespace ingot::cpu
