#pragma once

#include <initializer_list>
#include <memory>

#include "ir/nest.h"

namespace ingot {

class NestBuilder;

/// A value in a Nest under construction. `dtype` may be any type: integer results are wrapped to it, and floats are
/// rounded to it only by a cast.
struct Scalar {
  NestBuilder* builder = nullptr;
  int id = -1;
  DType dtype = DType::f32;
};

/// Writes a Nest. Equal instructions are shared while they are visible, constants are folded, comparisons of indices
/// become Exprs so that ranges can decide them, and finish() drops whatever no store needs.
class NestBuilder {
 public:
  /// An axis of extent 1 is still a variable in the Nest, but its coordinate in axes() and begin_stage() is 0.
  explicit NestBuilder(const Shape& extents);
  NestBuilder(const NestBuilder&) = delete;
  NestBuilder& operator=(const NestBuilder&) = delete;
  ~NestBuilder();

  const Coords& axes() const;
  /// What is written until end_stage() runs for each point of these inner axes. Stages do not nest.
  Coords begin_stage(const Shape& extents, bool ordered = false);
  void end_stage();

  Scalar constant(DType dtype, Number value);
  /// `value` converted to `dtype`; floats keep the precision of their compute type.
  Scalar constant(DType dtype, double value);
  Scalar index(const Expr& value);
  /// A condition as a boolean.
  Scalar condition(const Expr& value);
  Scalar load(int slot, DType dtype, const Coords& at, const Expr& guard = 1);
  Scalar reload(int slot, DType dtype, const Coords& at, const Expr& guard = 1);
  Scalar apply(Fn fn, std::span<const Scalar> args);
  Scalar apply(Fn fn, std::initializer_list<Scalar> args);
  Scalar cast(Scalar value, DType to);
  /// Turns data into a coordinate in [0, extent).
  Expr as_index(Scalar value, const Expr& extent, const Expr& guard = 1);
  /// The same for data in which negative numbers count from the end.
  Expr as_wrapped_index(Scalar value, const Expr& extent);
  Scalar anchor(DType dtype);
  /// Usable after end_stage().
  Scalar reduce(Reduction reduction, Scalar value);
  void store(int slot, const Coords& at, Scalar value, const Expr& guard = 1);

  /// Adds an instruction whose args and Exprs already belong to this Nest, with the same sharing and folding.
  Scalar emit(Instruction instruction);

  Nest finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
Scalar operator/(Scalar a, Scalar b);
Scalar operator+(Scalar a, double b);
Scalar operator-(Scalar a, double b);
Scalar operator*(Scalar a, double b);
Scalar operator/(Scalar a, double b);
Scalar operator-(Scalar a);
Scalar select(Scalar condition, Scalar if_true, Scalar if_false);
Scalar select(const Expr& condition, Scalar if_true, Scalar if_false);

}  // namespace ingot
