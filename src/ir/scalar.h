// What each scalar function means: the definition that constant folding uses and that back ends must match.
#pragma once

#include <optional>
#include <span>

#include "ir/nest.h"

namespace ingot {

/// Whether `fn` takes operands of `dtype`. Those of select are its last two.
bool accepts(Fn fn, DType dtype);
/// The type of `fn`, which is not a cast, on operands of these types. Throws ErrorCode::invalid_model on a mismatch.
DType result_type(Fn fn, std::span<const DType> operands);

/// `fn` of operands of type `from`, rounded or wrapped to `to`.
Number apply(Fn fn, DType from, DType to, std::span<const Number> args);
/// The same on integers and booleans that are known as Exprs, if the result is one too. A symbolic value is taken to
/// fit in an i32.
std::optional<Expr> apply(Fn fn, DType from, DType to, std::span<const Expr> args);

/// The function that combines two values.
Fn function_of(Reduction reduction);
/// The result over no elements.
Number identity_of(Reduction reduction, DType dtype);

/// A Number that holds `value` in `dtype`, and the reverse.
Number to_number(double value, DType dtype);
double to_double(Number value, DType dtype);

}  // namespace ingot
