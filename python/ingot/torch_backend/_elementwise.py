"""Rules for operators that work on each element. ONNX promotes no types, so each operand is cast as PyTorch would."""

from typing import Any

import sympy
import torch

from ingot.torch_backend._writer import HALVES, Value, Writer, require, rule

_UNARY = ("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Log", "Mish", "Neg")
_UNARY += ("Reciprocal", "Relu", "Sigmoid", "Sin", "Sinh", "Sqrt", "Tan", "Tanh", "HardSwish")  # type: ignore
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}


def _operands(w: Writer, *operands: Any) -> list[str]:
    """In the result's type, or in FP32 if a half would round a number among them, as PyTorch's kernels do."""
    dtype = w.result.dtype
    require(dtype != torch.bool)

    def is_exact(x: Any) -> bool:
        if isinstance(x, int | float):
            return bool(torch.tensor(x, dtype=dtype, device="cpu").item() == x)
        return isinstance(x, Value) and (x.dtype == dtype or x.rank > 0)

    if dtype in HALVES and not all(map(is_exact, operands)):
        dtype = torch.float32
    return [w.cast(each, dtype) for each in operands]


def _compared(w: Writer, *operands: Any) -> list[str]:
    def example(x: Any) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="cpu")
        return (1 if x.is_integer else 1.0) if isinstance(x, sympy.Expr) else x

    require(all(isinstance(each, Value | int | float | sympy.Expr) for each in operands))
    dtype = torch.result_type(*map(example, operands))
    return [w.cast(each, torch.uint8 if dtype == torch.bool else dtype) for each in operands]


def _direct(kind: str, *names: str) -> None:
    rule(*names)(lambda w, *operands: w.op(kind, *_operands(w, *operands)))


def _rounding(kind: str) -> None:
    rule(kind.lower())(lambda w, x: w.op(kind, x) if x.dtype.is_floating_point else x)


def _comparison(name: str, kind: str) -> None:
    rule(f"{name}.Tensor", f"{name}.Scalar")(lambda w, a, b: w.op(kind, *_compared(w, a, b)))


def _logic(kind: str, *overloads: str) -> None:
    @rule(f"logical_{kind.lower()}", *(f"bitwise_{kind.lower()}.{each}" for each in overloads))
    def logic(w: Writer, *operands: Any) -> str:
        return w.op(kind if w.result.dtype == torch.bool else f"Bitwise{kind}", *map(w.cast, operands))


for _kind in _UNARY:
    _direct(_kind, _kind.lower())
for _kind in "Ceil", "Floor", "Round":
    _rounding(_kind)
for _name, _kind in _COMPARISONS.items():
    _comparison(_name, _kind)
for _kind in "And", "Or", "Xor":
    _logic(_kind, "Tensor", "Scalar")
_logic("Not", "default")
_direct("Div", "div.Tensor", "div.Scalar")
_direct("Pow", "pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
_direct("Max", "maximum", "clamp_min")
_direct("Min", "minimum", "clamp_max")


def _sum(w: Writer, kind: str, a: Any, b: Any, alpha: Any) -> str:
    if alpha == 1:
        return w.op(kind, *_operands(w, a, b))
    first, second, scale = _operands(w, a, b, alpha)
    return w.op(kind, first, w.op("Mul", second, scale))


@rule("add.Tensor", "add.Scalar")
def _add(w: Writer, a: Any, b: Any, alpha: Any) -> str:
    return _sum(w, "Add", a, b, alpha)


@rule("sub.Tensor", "sub.Scalar")
def _subtract(w: Writer, a: Any, b: Any, alpha: Any) -> str:
    return _sum(w, "Sub", a, b, alpha)


@rule("mul.Tensor", "mul.Scalar")
def _multiply(w: Writer, a: Any, b: Any) -> str:
    return w.op("And", w.cast(a), w.cast(b)) if w.result.dtype == torch.bool else w.op("Mul", *_operands(w, a, b))


@rule("div.Tensor_mode", "div.Scalar_mode")
def _divide(w: Writer, a: Any, b: Any, rounding: str | None) -> str:
    operands = _operands(w, a, b)
    require(rounding is None or not w.result.dtype.is_floating_point)
    return w.floor_divide(*operands) if rounding == "floor" else w.op("Div", *operands)


@rule("fmod.Tensor", "fmod.Scalar")
def _fmod(w: Writer, a: Any, b: Any) -> str:
    return w.op("Mod", w.cast(a), w.cast(b), fmod=1)


@rule("remainder.Tensor", "remainder.Scalar")
def _remainder(w: Writer, a: Any, b: Any) -> str:
    if not w.result.dtype.is_floating_point:
        return w.op("Mod", w.cast(a), w.cast(b))
    rest, divisor = _fmod(w, a, b), w.cast(b)
    has_other_sign = w.op("Less", w.op("Mul", rest, w.op("Sign", divisor)), w.cast(0))
    return w.op("Where", has_other_sign, w.op("Add", rest, divisor), rest)


@rule("ne.Tensor", "ne.Scalar")
def _differs(w: Writer, a: Any, b: Any) -> str:
    return w.op("Not", w.op("Equal", *_compared(w, a, b)))


@rule("isnan")
def _is_nan(w: Writer, x: Value) -> str:
    return w.op("IsNaN", w.cast(x, x.dtype if x.dtype.is_floating_point else torch.float32))


@rule("isinf")
def _is_infinite(w: Writer, x: Value) -> str:
    return w.op("IsInf", w.cast(x, x.dtype if x.dtype.is_floating_point else torch.float32))


@rule("sign")
def _sign(w: Writer, x: Value) -> str:
    """It is 0 for a NaN."""
    operand, zero = _operands(w, x, 0)
    return w.op("Sub", w.cast(w.op("Greater", operand, zero)), w.cast(w.op("Less", operand, zero)))


@rule("where.self")
def _where(w: Writer, condition: Value, a: Any, b: Any) -> str:
    return w.op("Where", w.cast(condition, torch.bool), w.cast(a), w.cast(b))


@rule("clamp", "clamp.Tensor", "hardtanh")
def _clamp(w: Writer, x: Value, low: Any, high: Any) -> str:
    require(w.result.dtype != torch.bool)
    result = w.cast(x) if low is None else w.op("Max", w.cast(x), w.cast(low))
    return result if high is None else w.op("Min", result, w.cast(high))


@rule("rsqrt")
def _reciprocal_root(w: Writer, x: Value) -> str:
    return w.op("Reciprocal", w.op("Sqrt", w.cast(x)))


@rule("silu")
def _silu(w: Writer, x: Value) -> str:
    return w.op("Mul", x, w.op("Sigmoid", x))


@rule("gelu")
def _gelu(w: Writer, x: Value, approximate: str) -> str:
    return w.op("Gelu", x, approximate=approximate)


@rule("hardsigmoid")
def _hard_sigmoid(w: Writer, x: Value) -> str:
    return w.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@rule("leaky_relu")
def _leaky_relu(w: Writer, x: Value, slope: Any) -> str:
    return w.op("LeakyRelu", x, alpha=slope * 1.0)


@rule("elu")
def _elu(w: Writer, x: Value, alpha: Any, scale: Any, input_scale: Any) -> str:
    if input_scale == 1:
        return w.op("Selu", x, alpha=alpha * 1.0, gamma=scale * 1.0)
    require(scale == 1 and alpha * input_scale == 1)
    return w.op("Celu", x, alpha=alpha * 1.0)


@rule("softplus")
def _softplus(w: Writer, x: Value, beta: Any, threshold: Any) -> str:
    operand, factor, limit = _operands(w, x, beta, threshold)
    scaled = w.op("Mul", operand, factor)
    return w.op("Where", w.op("Greater", scaled, limit), operand, w.op("Div", w.op("Softplus", scaled), factor))
