// Runs tasks on the CPU back end and on the reference evaluator, with the same seeded data.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "plan/backend.h"

namespace ingot::cpu {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  double real(double low, double high);
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(std::size_t size);

 private:
  std::mt19937_64 engine_;
};

Operand dense(DType dtype, const Shape& shape);
/// `order` lists the axes from the outermost in memory.
Operand laid_out(DType dtype, const Shape& shape, const Ints& order);
/// In any order of axes, perhaps with gaps, reversed axes and an offset.
Operand any_layout(DType dtype, const Shape& shape, Dice& dice);

/// The memory of a task's inputs and then its outputs, filled with small random values.
class Buffers {
 public:
  Buffers(const Task& task, Dice& dice, const Bindings& symbols = {});
  Buffers copy() const;

  void set(int buffer, std::int64_t element, Number value);
  const Tensor& tensor(std::size_t buffer) const { return tensors_[buffer]; }
  std::vector<void*> pointers() const;

 private:
  std::vector<Tensor> tensors_;
};

struct Trial {
  std::string kernel = "nest";
  Bindings symbols;
  int threads = 1;
  double relative = 1e-5, absolute = 1e-5;
};

/// Returns whether the fault flag stayed clear.
bool run_on_cpu(const Task& task, const Buffers& buffers, const Trial& trial);
/// Compares the fault flags, and every element of the output buffers, written or not.
testing::AssertionResult matches_reference(const Task& task, const Buffers& buffers, const Trial& trial = {});

/// Runs each test once for every instruction set that the kernels are built for and this CPU has.
class EachInstructionSet : public testing::TestWithParam<std::int64_t> {
 public:
  static std::vector<std::int64_t> available();
  static std::string name(const testing::TestParamInfo<std::int64_t>& info);

 protected:
  void SetUp() override;
  void TearDown() override;
};

/// These kernels, and oneDNN's if the build has it.
inline std::set<std::string> with_onednn(std::set<std::string> kernels) {
  if (INGOT_ONEDNN) kernels.insert("onednn");
  return kernels;
}

}  // namespace ingot::cpu
