"""The forms of a parameter's domain and of a variable's transform."""

from __future__ import annotations

from typing import Any

from ppl.distributions import domains, transforms
from ppl.distributions.compound import maps
from ppl.distributions.constraints import UNSET
from ppl.distributions.domains import Component, Domain, Range
from ppl.distributions.leaves import random_variable
from ppl.distributions.multivariate import matrices, spatial
from ppl.distributions.statespace import covariances, parts
from ppl.distributions.transforms.base import Chain, Interval, Transform
from ppl.storage import forms
from ppl.storage.forms import (
    ARRAY,
    COUNT,
    FLAG,
    NODE,
    NUMBER,
    TEXT,
    WHOLE,
    Form,
    attributes,
    listed,
    optional,
    record,
)
from ppl.storage.functions import FUNCTION, Call, StoredFunction, parameters_of
from ppl.storage.values import NotStorableError
from ppl_core.graph.node import Node
from ppl_core.graph.variables import variable
from ppl_core.tensor import as_tensor


class StoredTransform(Transform):
    """A transform of a user's own class, as the graphs of its three methods."""

    def __init__(self, name: str, ndim_supp: int, *methods: StoredFunction) -> None:
        self.name, self.ndim_supp, self._methods = name, ndim_supp, methods

    def forward(self, value: Node, *inputs: Any) -> Node:
        return self._methods[0](value, *inputs[2:])

    def backward(self, value: Node, *inputs: Any) -> Node:
        return self._methods[1](value, *inputs[2:])

    def log_jac_det(self, value: Node, *inputs: Any) -> Node:
        return self._methods[2](value, *inputs[2:])


class _Bounds:
    """The `bounds_fn` of an `Interval`."""

    def __init__(self, function: StoredFunction) -> None:
        self.function = function

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*inputs[2:])


def _on_variable(form: Form, split: Any) -> Form:
    """A form whose functions are traced on the writer's distribution, at the writer's `value`."""
    return form._replace(write=lambda writer, x: form.write(writer, split(writer, x)))


def _bounds_call(writer: Any, interval: Interval) -> tuple[Any, ...]:
    given: Any = interval.bounds_fn
    if isinstance(given, _Bounds):
        return (given.function,)
    arguments, cores = parameters_of(writer.distribution)
    return (Call(given, lambda *xs: tuple(given(None, None, *xs)), arguments, cores),)


def _method_calls(writer: Any, transform: Any) -> tuple[Any, ...]:
    ndim = getattr(transform, "ndim_supp", 0) or 0
    if isinstance(transform, StoredTransform):
        return transform.name, ndim, *transform._methods
    distribution, value = writer.distribution, writer.transformed
    inputs = distribution.transform_inputs
    if isinstance(transform, Transform) and (
        transform.region(*inputs) is not None or transform.for_sampling() is not transform
    ):
        raise NotStorableError(
            f"its transform `{type(transform).__name__}` is more than three formulas: derive it "
            "from `Transform` itself, with `forward`, `backward` and `log_jac_det`"
        )
    arguments, cores = parameters_of(distribution)
    batch_ndim = value.ndim - min(max(ndim, distribution.event_ndim), value.ndim)
    free = variable(None, as_tensor(transform.forward(value, *inputs)).shape)

    def call(method: Any, x: Node) -> Call:
        core = max(x.ndim - batch_ndim, 0)
        return Call(
            method, lambda x, *xs: method(x, None, None, *xs), [x, *arguments], [core, *cores]
        )

    methods = (transform.forward, value), (transform.backward, free), (transform.log_jac_det, free)
    return transform.name, ndim, *[call(*pair) for pair in methods]


def _write_chain(writer: Any, steps: list[Transform]) -> list[Any]:
    """Each step applies to what the one before it gives."""
    stored, value = [], writer.transformed
    for step in steps:
        stored.append(_TRANSFORM.write(writer, step))
        image = step.forward(writer.transformed, *writer.distribution.transform_inputs)
        writer.transformed = variable(None, as_tensor(image).shape)
    writer.transformed = value
    return stored


def _rows(kind: type) -> tuple[type, Form]:
    return kind, record(attributes("n"), kind, n=COUNT)


_STEPS = listed(forms.later("transform", lambda: _TRANSFORM))._replace(write=_write_chain)
_BOUND = optional(NODE)
_TRANSFORMS: dict[str, tuple[Any, Form]] = {
    "default": (UNSET, forms.constant(UNSET)),
    "log": (transforms.LogTransform, forms.constant(transforms.log)),
    "logodds": (transforms.LogOddsTransform, forms.constant(transforms.logodds)),
    "log_exp_m1": (transforms.LogExpM1, forms.constant(transforms.log_exp_m1)),
    "simplex": (transforms.SimplexTransform, forms.constant(transforms.simplex)),
    "sum_to_1": (transforms.SumTo1, forms.constant(transforms.sum_to_1)),
    "circular": (
        transforms.CircularTransform,
        record(
            attributes("lower", "upper"), transforms.CircularTransform, lower=NUMBER, upper=NUMBER
        ),
    ),
    "ordered": (
        transforms.Ordered,
        record(
            attributes("positive", "ascending"), transforms.Ordered, positive=FLAG, ascending=FLAG
        ),
    ),
    "zero_sum": (
        transforms.ZeroSumTransform,
        record(attributes("zerosum_axes"), transforms.ZeroSumTransform, axes=listed(WHOLE)),
    ),
    "cholesky_cov_packed": _rows(transforms.CholeskyCovPacked),
    "cholesky_cov": _rows(transforms.CholeskyCovTransform),
    "cholesky_corr": _rows(transforms.CholeskyCorrTransform),
    "chain": (Chain, record(attributes("transform_list"), Chain, steps=_STEPS)),
    "interval": (
        Interval,
        record(attributes("lower", "upper"), Interval, lower=_BOUND, upper=_BOUND),
    ),
}
_TRANSFORM_NAMES = {id(key): name for name, (key, _) in _TRANSFORMS.items()}


def _kind_of_transform(transform: Any) -> str:
    if type(transform) is Interval and transform.bounds_fn is not None:
        return "interval_function"
    return _TRANSFORM_NAMES.get(
        id(transform if transform is UNSET else type(transform)), "formulas"
    )


_TRANSFORM: Form = forms.union(
    _kind_of_transform,
    {name: form for name, (_, form) in _TRANSFORMS.items()}
    | {
        "interval_function": _on_variable(
            record(tuple, lambda f: Interval(bounds_fn=_Bounds(f)), bounds=FUNCTION), _bounds_call
        ),
        "formulas": _on_variable(
            record(
                tuple,
                StoredTransform,
                name=TEXT,
                ndim=COUNT,
                forward=FUNCTION,
                backward=FUNCTION,
                log_jac_det=FUNCTION,
            ),
            _method_calls,
        ),
    },
)
TRANSFORM = optional(_TRANSFORM)


def write_transform(writer: Any, transform: Any, distribution: Any) -> Any:
    if transform is None or transform is UNSET:
        return TRANSFORM.write(writer, transform)
    outer = writer.distribution, writer.transformed
    writer.distribution, writer.transformed = distribution, random_variable(distribution)
    stored = TRANSFORM.write(writer, transform)
    writer.distribution, writer.transformed = outer
    return stored


_SQUARES = {
    "symmetric": matrices.symmetric,
    "positive_definite": matrices.positive_definite,
    "triangular": matrices.triangular,
    "cholesky_factor": matrices.cholesky_factor,
}
SQUARE = forms.named(**_SQUARES)
_NAMED = {
    **_SQUARES,
    "semidefinite": covariances.semidefinite,
    "semidefinite_by_time": covariances.semidefinite_by_time,
    "stationary": parts.stationary,
    "simplex": domains.simplex,
    "nonzero": maps.nonzero,
}


def _anything(description: str, ndim: int, integer: bool, infinite: bool) -> Domain:
    domain = Domain(description, ndim=ndim, integer=integer)
    domain.allows_infinity = infinite
    return domain


def _split_any(domain: Domain) -> list[Any]:
    if domain.test is not None or domain.transform() is not None:
        raise NotStorableError(f"the domain {domain.description!r} is tested by Python code")
    return attributes("description", "ndim", "integer", "allows_infinity")(domain)


def _range(lower: Any, upper: Any, *options: Any) -> Range:
    names = ("closed", "ndim", "integer", "allows_infinity", "transform")
    return Range(lower, upper, **dict(zip(names, options, strict=True)))


_RANGE = record(
    attributes("lower", "upper", "closed", "ndim", "integer", "allows_infinity", "own_transform"),
    _range,
    lower=_BOUND,
    upper=_BOUND,
    closed=forms.one_of("both", "lower", "upper", "neither"),
    ndim=COUNT,
    integer=FLAG,
    infinite=FLAG,
    transform=optional(forms.later("transform", lambda: _TRANSFORM)),
)
_ANY = record(_split_any, _anything, description=TEXT, ndim=COUNT, integer=FLAG, infinite=FLAG)
DOMAIN = forms.by_class(
    {
        **{name: (domain, forms.constant(domain)) for name, domain in _NAMED.items()},
        "range": (Range, _RANGE),
        "any": (Domain, _ANY),
        "component": (Component, record(attributes("ndim"), Component, ndim=COUNT)),
        "equal": (spatial.Unchanged, record(attributes("matrix"), spatial.Unchanged, to=ARRAY)),
    }
)
