"""Python's operators on nodes, and the methods of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ppl_core import ops, tensor
from ppl_core.graph.extents import current
from ppl_core.graph.node import Extent, Length, Node
from ppl_core.graph.walk import describe


def _method(name: str) -> Callable[..., Node]:
    """Make a method of the tensor function `name`."""

    find = attrgetter(name)  # at each call, so that no module is imported before it is needed

    def method(self: Any, *args: Any, **options: Any) -> Node:
        return find(tensor)(self, *args, **options)

    method.__doc__ = f"`{name}` of this tensor."
    return method


def _operator(name: str) -> Callable[[Any, Any], Node]:
    def operator(self: Any, other: Any) -> Node:
        if getattr(type(other), "__array_ufunc__", True) is None:  # It asks to go first.
            return NotImplemented
        return getattr(tensor, name)(self, other)

    return operator


def _reflected(name: str) -> Callable[[Any, Any], Node]:
    return lambda self, other: getattr(tensor, name)(other, self)


def _sequence(arguments: tuple[Any, ...]) -> Any:
    """Accept both `f(2, 3)` and `f((2, 3))`."""
    if len(arguments) != 1:
        return arguments
    (only,) = arguments
    return only if isinstance(only, list | tuple) or getattr(only, "ndim", 0) > 0 else arguments


class TensorType(NamedTuple):
    """What is fixed about a tensor. A length that follows data or an input is None."""

    dtype: str
    shape: tuple[int | None, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


class SymbolicTensor:
    """Stands in an array for a tensor with axes, so that nothing mistakes it for one number."""

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("this kind of array cannot be compared with a tensor: put the tensor first")

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no truth value: for `x in array`, write `isin(x, array)`")


class _UfuncHook:
    """NumPy asks the class for its hook. Masked arrays ask the instance, and give way to None."""

    def __get__(self, instance: object, owner: type) -> Callable[..., Any] | None:
        return None if instance is not None else self._call

    @staticmethod
    def _call(_: Node, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return tensor.dispatch.call_ufunc(ufunc, method, *inputs, **options)


class _Methods(Node):
    """`==` and `!=` compare elements, but sets, dicts and lists still find a node by identity."""

    __slots__ = ()

    # Arrays and tables on the left of an operator give way to a higher priority.
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("mod"), _reflected("mod")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor"), _reflected("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __pos__ = _method("negative"), _method("identity")
    __abs__, __invert__ = _method("abs"), _method("invert")
    __floor__, __ceil__, __trunc__ = _method("floor"), _method("ceil"), _method("trunc")
    __round__ = _method("round")
    __getitem__ = _method("indexing.getitem")

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return tensor.comparison.compare(self, other, True)

    def __ne__(self, other: object) -> Any:
        return tensor.comparison.compare(self, other, False)

    def __divmod__(self, other: Any) -> tuple[Node, Node]:
        return self // other, self % other

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a tensor cannot be changed in place: write `x = x[index].set(value)`")

    def __bool__(self) -> bool:
        raise TypeError(
            "a tensor has no truth value while a model is being built: use "
            "`switch(condition, a, b)` for `if`, `&`, `|` and `~` for `and`, `or` and `not`, "
            "`isin(x, [a, b])` for `x in (a, b)`, "
            "and `maximum` and `minimum` for `max` and `min`"
        )

    def __len__(self: Any) -> int:
        if not self.shape or not isinstance(self.shape[0], int):
            raise TypeError("`len` needs a first axis of fixed length: use `x.shape[0]`")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[Node]:
        length = current(self.shape[0]) if self.shape else None
        if length is None:
            raise TypeError(f"cannot iterate over {self!r}: it has no first axis of known length")
        fixed = tensor.specify_shape(self, (length, *self.shape[1:]))  # longer data must raise
        return (fixed[i] for i in range(length))

    def __contains__(self, value: Any) -> NoReturn:
        raise TypeError("`in` cannot look into a tensor: use `(x == value).any()`")

    def _constant_value(self: Any) -> np.ndarray:
        if not self.is_data:
            raise TypeError(
                f"{describe(self)} is symbolic, so it cannot become a number "
                "or an array: use the functions of `ppl.math` on it, or `.eval()` for a value"
            )
        return self.eval()

    def __float__(self) -> float:
        return float(self._constant_value())

    def __int__(self) -> int:
        return int(self._constant_value())

    def __index__(self) -> int:
        return self._constant_value().__index__()

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.is_data or (dtype is not None and dtype != np.object_):
            return np.asarray(self._constant_value(), dtype)
        # An array of one object tells `scipy.sparse` to leave `@` to us.
        box = np.empty((), object)
        box[()] = SymbolicTensor() if self.shape else self
        return box

    __array_ufunc__ = _UfuncHook()

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return tensor.dispatch.call_function(function, args, options)

    def eval(self: Any, inputs_to_values: Mapping[Any, Any] | None = None) -> np.ndarray:
        """Compute the value in NumPy, from the current data and values for tensors or names."""
        return tensor.values.value_of(self, inputs_to_values)

    @property
    def T(self) -> Node:
        return self.transpose()

    @property
    def mT(self) -> Node:
        return self.swapaxes(-1, -2)

    @property
    def size(self) -> Extent:
        size = tensor.size(self)
        return Length(size) if isinstance(size, int) else size

    @property
    def type(self: Any) -> TensorType:
        return TensorType(self.dtype, tuple(n if isinstance(n, int) else None for n in self.shape))

    @property
    def broadcastable(self: Any) -> tuple[bool, ...]:
        return tuple(n == 1 for n in self.shape)

    def reshape(self, *shape: Any, ndim: int | None = None) -> Node:
        return tensor.reshape(self, _sequence(shape))

    def transpose(self, *axes: Any) -> Node:
        return tensor.transpose(self, None if axes in ((), (None,)) else _sequence(axes))

    def dimshuffle(self, *pattern: Any) -> Node:
        return tensor.dimshuffle(self, _sequence(pattern))

    def clip(self, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Node:
        return tensor.clip(self, **{"min": a_min, "max": a_max, **bounds})

    def norm(self, L: Any = 2, axis: Any = None, keepdims: bool = False) -> Node:
        """The L-norm of the elements along `axis`. For norms of matrices, see `linalg.norm`."""
        return tensor.linalg.entrywise_norm(self, L, axis, keepdims)

    def sel(self: Any, indexers: Mapping[str, Any] | None = None, /, **labels: Any) -> Node:
        """Pick by label along named dimensions. Several arrays of labels pair up row by row."""
        return self.select_labels({**(indexers or {}), **labels})

    def copy(self: Any, name: str | None = None) -> Node:
        return self if name is None else ops.label(self, name)

    get_value, set_value = _method("values.get_value"), _method("values.set_value")
    astype = _method("cast")
    set, inc = _method("set_subtensor"), _method("inc_subtensor")
    flatten, ravel = _method("flatten"), _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    repeat, take, nonzero = _method("repeat"), _method("take"), _method("nonzero")
    diagonal, trace, dot = _method("diagonal"), _method("trace"), _method("dot")
    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std, ptp = _method("var"), _method("std"), _method("ptp")
    max, min, any, all = _method("max"), _method("min"), _method("any"), _method("all")
    argmax, argmin = _method("argmax"), _method("argmin")
    cumsum, cumprod = _method("cumsum"), _method("cumprod")
    sort, argsort, searchsorted = _method("sort"), _method("argsort"), _method("searchsorted")
    floor, ceil, trunc = _method("floor"), _method("ceil"), _method("trunc")
    round, choose = _method("round"), _method("choose")
    zeros_like, ones_like = _method("zeros_like"), _method("ones_like")
    # NumPy calls these on each element of an array of objects.
    exp, expm1, sqrt = _method("exp"), _method("expm1"), _method("sqrt")
    log, log1p, log2, log10 = _method("log"), _method("log1p"), _method("log2"), _method("log10")
    sin, cos, tan = _method("sin"), _method("cos"), _method("tan")
    sinh, cosh, tanh = _method("sinh"), _method("cosh"), _method("tanh")
    arcsin, arccos, arctan = _method("arcsin"), _method("arccos"), _method("arctan")
    arcsinh, arccosh, arctanh = _method("arcsinh"), _method("arccosh"), _method("arctanh")
    deg2rad, rad2deg, exp2 = _method("deg2rad"), _method("rad2deg"), _method("exp2")


def install() -> None:
    """Give nodes these methods. The graph lies below them, and cannot define them itself."""
    for name, value in vars(_Methods).items():
        if name not in ("__module__", "__doc__", "__slots__"):
            setattr(Node, name, value)
