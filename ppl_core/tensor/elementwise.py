"""Functions of each element, on anything that can be a tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import BOOL, FLOAT, INT, Node
from ppl_core.tensor.convert import TensorLike, as_dtype, as_floats, as_tensor, current_value
from ppl_core.tensor.labels import holds_keys, vocabulary_of


def _named(function: Callable[..., Node], name: str) -> Callable[..., Node]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of each element."
    return function


def unary(op: Callable[[Node], Node], name: str) -> Callable[[TensorLike], Node]:
    def function(x: TensorLike) -> Node:
        return op(as_tensor(x))

    return _named(function, name)


def binary(op: Callable[[Node, Node], Node], name: str) -> Callable[[TensorLike, TensorLike], Node]:
    def function(x: TensorLike, y: TensorLike) -> Node:
        return op(as_tensor(x), as_tensor(y))

    return _named(function, name)


def comparable(x: TensorLike, y: TensorLike, is_ordering: bool = False) -> tuple[Node, Node]:
    """Read the sides of a comparison, which may be labels."""
    if holds_keys(x):
        return x, vocabulary_of(x).operand(y, is_ordering)  # type: ignore[union-attr]
    return comparable(y, x, is_ordering)[::-1] if holds_keys(y) else (as_tensor(x), as_tensor(y))


def _comparison(op: Callable[[Node, Node], Node], name: str) -> Callable[..., Node]:
    def function(x: TensorLike, y: TensorLike) -> Node:
        return op(*comparable(x, y, op not in (ops.equal, ops.not_equal)))

    return _named(function, name)


def _variadic(op: Callable[[Node, Node], Node], name: str) -> Callable[..., Node]:
    def function(x: TensorLike, *others: TensorLike) -> Node:
        return functools.reduce(op, map(as_tensor, others), as_tensor(x))

    return _named(function, name)


def _rounding(op: Callable[[Node], Node], name: str) -> Callable[[TensorLike], Node]:
    return unary(lambda x: op(x) if x.dtype == FLOAT else x, name)


def _logical(op: Callable[[Node, Node], Node], name: str) -> Callable[..., Node]:
    return binary(lambda x, y: op(ops.cast(x, BOOL), ops.cast(y, BOOL)), name)


add = _variadic(ops.add, "add")
multiply = _variadic(ops.multiply, "multiply")
subtract = binary(ops.subtract, "subtract")
divide = binary(ops.divide, "divide")
floor_divide = binary(ops.floor_divide, "floor_divide")
mod = binary(ops.mod, "mod")
maximum = _variadic(ops.maximum, "maximum")
minimum = _variadic(ops.minimum, "minimum")
negative = unary(ops.negative, "negative")
abs = unary(ops.absolute, "abs")
sign = unary(ops.sign, "sign")

equal = _comparison(ops.equal, "equal")
not_equal = _comparison(ops.not_equal, "not_equal")
less = _comparison(ops.less, "less")
less_equal = _comparison(ops.less_equal, "less_equal")
greater = _comparison(ops.greater, "greater")
greater_equal = _comparison(ops.greater_equal, "greater_equal")
isnan = unary(ops.isnan, "isnan")
isfinite = unary(ops.isfinite, "isfinite")
isinf = unary(lambda x: ops.equal(ops.absolute(x), math.inf), "isinf")
isposinf = unary(lambda x: ops.equal(x, math.inf), "isposinf")
isneginf = unary(lambda x: ops.equal(x, -math.inf), "isneginf")

bitwise_and = binary(ops.bit_and, "bitwise_and")
bitwise_or = binary(ops.bit_or, "bitwise_or")
bitwise_xor = binary(ops.bit_xor, "bitwise_xor")
invert = unary(ops.bit_not, "invert")
logical_and = _logical(ops.bit_and, "logical_and")
logical_or = _logical(ops.bit_or, "logical_or")
logical_xor = _logical(ops.bit_xor, "logical_xor")
logical_not = unary(lambda x: ops.bit_not(ops.cast(x, BOOL)), "logical_not")

floor = _rounding(ops.floor, "floor")
ceil = _rounding(ops.ceil, "ceil")
trunc = _rounding(ops.trunc, "trunc")
rint = _rounding(ops.rint, "rint")

sqrt = unary(ops.sqrt, "sqrt")
square = unary(lambda x: power(x, 2), "square")
cbrt = unary(lambda x: ops.sign(x) * ops.power(ops.absolute(x), 1 / 3), "cbrt")
reciprocal = unary(lambda x: 1.0 / x, "reciprocal")
hypot = binary(lambda x, y: ops.sqrt(square(ops.as_float(x)) + square(ops.as_float(y))), "hypot")
exp = unary(ops.exp, "exp")
exp2 = unary(ops.exp2, "exp2")
expm1 = unary(ops.expm1, "expm1")
log = unary(ops.log, "log")
log2 = unary(ops.log2, "log2")
log10 = unary(ops.log10, "log10")
log1p = unary(ops.log1p, "log1p")
sin = unary(ops.sin, "sin")
cos = unary(ops.cos, "cos")
tan = unary(ops.tan, "tan")
sinh = unary(ops.sinh, "sinh")
cosh = unary(ops.cosh, "cosh")
tanh = unary(ops.tanh, "tanh")
arcsin = unary(ops.arcsin, "arcsin")
arccos = unary(ops.arccos, "arccos")
arctan = unary(ops.arctan, "arctan")
arctan2 = binary(ops.arctan2, "arctan2")
arcsinh = unary(ops.arcsinh, "arcsinh")
arccosh = unary(ops.arccosh, "arccosh")
arctanh = unary(ops.arctanh, "arctanh")
deg2rad = unary(lambda x: x * (math.pi / 180), "deg2rad")
rad2deg = unary(lambda x: x * (180 / math.pi), "rad2deg")

sigmoid = unary(ops.sigmoid, "sigmoid")
softplus = unary(ops.softplus, "softplus")
log_sigmoid = unary(lambda x: -ops.softplus(-x), "log_sigmoid")
logit = unary(lambda p: ops.log(p) - ops.log1p(-p), "logit")
logaddexp = _variadic(ops.logaddexp, "logaddexp")
xlogy = binary(ops.xlogy, "xlogy")
xlog1py = binary(lambda x, y: ops.mul0(x, ops.log1p(y)), "xlog1py")
stop_gradient = unary(ops.stop_gradient, "stop_gradient")
identity = unary(lambda x: x, "identity")


def log1mexp(x: TensorLike, *, negative_input: bool = True) -> Node:
    """log(1 - exp(x)), for x <= 0."""
    return ops.log1mexp(as_tensor(x) if negative_input else -as_tensor(x))


def logdiffexp(a: TensorLike, b: TensorLike) -> Node:
    """log(exp(a) - exp(b)), for a >= b."""
    a, b = as_floats(a), as_floats(b)
    return ops.where(ops.equal(b, -math.inf), a, a + ops.log1mexp(b - a))


def power(base: TensorLike, exponent: TensorLike) -> Node:
    """Integers give integers, unless the exponent is known to be negative somewhere."""
    base, exponent = as_tensor(base), as_tensor(exponent)
    if base.dtype != FLOAT and exponent.dtype == INT:
        known = current_value(exponent)
        if known is not None and np.any(known < 0):
            base = ops.as_float(base)
    return ops.power(base, exponent)


def switch(condition: TensorLike, if_true: TensorLike, if_false: TensorLike) -> Node:
    """Choose element by element. What is not chosen adds nothing to a gradient, even if NaN."""
    return ops.where(as_tensor(condition), as_tensor(if_true), as_tensor(if_false))


def select(conditions: Any, choices: Any, default: TensorLike = 0) -> Node:
    """Take, for each element, the choice whose condition is the first to hold."""
    result = as_tensor(default)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = switch(condition, choice, result)
    return result


def clip(x: TensorLike, min: TensorLike = None, max: TensorLike = None) -> Node:
    """As in PyTensor, what is below `min` becomes `min` even if that is above `max`."""
    x = as_tensor(x)
    capped = x if max is None else minimum(x, max)
    return capped if min is None else switch(x < as_tensor(min), min, capped)


def cast(x: TensorLike, dtype: Any) -> Node:
    """Change the kind of number. Every float is 64 bits wide, and so is every integer."""
    return ops.cast(as_tensor(x), as_dtype(dtype))


def round(x: TensorLike, mode: str | int | None = None, *, decimals: int = 0) -> Node:
    """Round to the nearest value; ties go to the even one, or as `mode="half_away_from_zero"`.

    A number in second place is `decimals`, as Python and NumPy have it.
    """
    x = as_tensor(x)
    if isinstance(mode, int | np.integer):
        return round(x, decimals=int(mode))
    if mode not in (None, "half_to_even", "half_away_from_zero"):
        raise ValueError(f"`mode` must be 'half_to_even' or 'half_away_from_zero', got {mode!r}")
    if decimals:
        return ops.cast(round(x * 10.0**decimals, mode) / 10.0**decimals, x.dtype)
    if mode != "half_away_from_zero" or x.dtype != FLOAT:
        return rint(x)
    return ops.where(ops.equal(abs(x - trunc(x)), 0.5), trunc(x) + sign(x), rint(x))


def isclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Node:
    a, b = as_floats(a), as_floats(b)
    close = (abs(a - b) <= atol + rtol * abs(b)) & isfinite(b) | ops.equal(a, b)
    return close | isnan(a) & isnan(b) if equal_nan else close


def nan_to_num(
    x: TensorLike, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Node:
    x, largest = as_tensor(x), np.finfo(FLOAT).max
    if x.dtype != FLOAT:
        return x
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return select([isnan(x), isposinf(x), isneginf(x)], fills, x)


def heaviside(x: TensorLike, at_zero: TensorLike) -> Node:
    x = as_floats(x)
    return switch(ops.equal(x, 0.0), at_zero, 0.5 + 0.5 * sign(x))


def sinc(x: TensorLike) -> Node:
    angle = math.pi * as_floats(x)
    return ops.where(ops.equal(angle, 0.0), 1.0, ops.sin(angle) / angle)
