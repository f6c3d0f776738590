#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "sym/expr.h"

namespace ingot {

/// What files call each kind of atom.
inline constexpr std::array<std::pair<Atom::Kind, std::string_view>, 8> kAtomNames{{
    {Atom::Kind::symbol, "symbol"},
    {Atom::Kind::variable, "variable"},
    {Atom::Kind::divide, "divide"},
    {Atom::Kind::modulo, "modulo"},
    {Atom::Kind::min, "min"},
    {Atom::Kind::max, "max"},
    {Atom::Kind::nonnegative, "nonnegative"},
    {Atom::Kind::zero, "zero"},
}};

}  // namespace ingot
