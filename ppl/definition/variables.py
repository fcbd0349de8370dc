"""Defining a model's random variables, deterministics and potentials."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ppl.context import modelcontext
from ppl.definition import imputation
from ppl.definition.alignment import Labels, axes_of, broadcasting, by_label, in_step, is_xarray
from ppl.definition.autoscale import scale_to_outcome
from ppl.definition.core import Definition
from ppl.definition.entries import UNSET, Computed, Dims, Factor, Free, Observed
from ppl.definition.initvals import check_initval, snapshot_of
from ppl.definition.minibatch import check_total_size
from ppl.definition.weights import as_weights, warn_if_unscaled
from ppl.distributions.base import Distribution
from ppl.distributions.compound.interval import Bounds, typical_values
from ppl.distributions.constraints import constrained
from ppl.distributions.expressions import as_random
from ppl.distributions.leaves import distribution_of, known_value, random_leaves, random_variable
from ppl.distributions.shapes import ObservedShape, now
from ppl.errors import ImputationWarning, about, user_origin, user_stacklevel
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops.trimmed import has_varying_steps, refuse_varying
from ppl_core.tensor import as_tensor

_MODEL_KEYWORDS = ("observed", "dims", "initval", "transform", "default_transform")
_WEIGHTS_NEED_OBSERVATIONS = (
    "`weights` are for the rows of a variable with `observed`; those of a mixture's components "
    "are its `w`"
)


def to_dims(dims: Any) -> Dims | None:
    if dims is None:
        return None
    names = tuple(dims) if isinstance(dims, tuple | list) else (dims,)
    if not all(name is None or isinstance(name, str) for name in names):
        raise TypeError(f"`dims` must be names of dimensions, not {dims!r}; `shape` takes lengths")
    return names


def aligned(
    model: Definition, name: str, value: Any, dims: Dims | None, is_sample: bool = False
) -> Any:
    """Match a labelled value of a variable to its `dims`. Unless it is a sample, it broadcasts."""
    with about(name):
        if dims and is_xarray(value) and not is_sample:
            return broadcasting(value, dims, model.labels_of(dims))
        return in_step(value, dims, model.labels_of(dims), is_sample)


def _with_labelled_parameters(
    dist: Callable[..., Node],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dims: Dims,
    labels: Labels,
) -> Node:
    """Call `dist` on parameters that broadcast by name, which depends on the axes of an event."""
    family = getattr(dist, "__self__", Distribution)
    names = [*inspect.signature(dist).parameters][: len(args)]
    names += [""] * (len(args) - len(names))

    def laid_out(key: str, value: Any, event: int) -> Any:
        core = family.parameters[key].ndim if key in family.parameters else None
        core = event if key in family.shaped_like_values else core
        return broadcasting(value, dims, labels, event, core) if is_xarray(value) else value

    made, failures = [], []
    for event in dict.fromkeys([min(family.support.ndim, len(dims)), *range(len(dims) + 1)]):
        try:
            rv = dist(
                *[laid_out(key, x, event) for key, x in zip(names, args, strict=True)],
                **{key: laid_out(key, x, event) for key, x in kwargs.items()},
            )
        except ValueError as failure:
            failures.append(failure)
            continue
        if distribution_of(as_random(rv)).event_ndim == event:
            return rv
        made.append(rv)
    if not made:
        raise failures[0]
    return made[0]


def define_variable(
    model: Definition,
    dist: Callable[..., Node],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Node:
    """Call a family's `dist` with the shape that `dims` or `observed` imply, and add the result."""
    kwargs = dict(kwargs)
    kwargs.pop("model", None)
    options = {key: kwargs.pop(key) for key in _MODEL_KEYWORDS if key in kwargs}
    total_size = kwargs.pop("total_size", None)
    dims = to_dims(options.get("dims"))
    # A user's family may have a parameter of this name.
    is_weighted = "weights" in kwargs and "weights" not in inspect.signature(dist).parameters
    weights = kwargs.pop("weights") if is_weighted else None
    observed = options.get("observed")
    if weights is not None and observed is None:
        raise TypeError(_WEIGHTS_NEED_OBSERVATIONS)
    if isinstance(bounds := observed, Bounds):
        observed = next((x for x in bounds if is_xarray(x)), bounds.lower)
    labels: Labels = model.labels_of(dims)
    named = [x for x in (*args, *kwargs.values()) if is_xarray(x)]
    axes = dims
    if dims is None and (is_xarray(observed) or named):  # Its widest value then names its axes.
        found = axes_of(observed if is_xarray(observed) else max(named, key=lambda x: x.ndim))
        axes, labels = tuple(found), {dim: x for dim, x in found.items() if x is not None}
    observations = None
    if isinstance(bounds, Bounds):
        options["observed"] = bounds = bounds.map(lambda x: _as_bound(x, axes, labels))
        observations = bounds.ends()[0]
    elif observed is not None:
        observations = as_tensor(in_step(observed, dims, model.labels_of(dims), True))
        options["observed"] = observations
    if dims is not None:
        own, is_sample = [labels.get(dim) for dim in dims], observed is not None
        args = [x if is_xarray(x) else by_label(x, own, is_sample) for x in args]
        kwargs = {k: x if is_xarray(x) else by_label(x, own, is_sample) for k, x in kwargs.items()}
    for x in (*args, *kwargs.values(), observations):
        refuse_varying(x.shape if isinstance(x, Node) else ())
    if total_size is not None:
        check_total_size(total_size, observations)
    unknown = [dim for dim in dims or () if dim not in model.dimensions]
    for dim in filter(None, unknown):
        model.refuse_typo(dim, dims or ())
    if kwargs.get("shape") is None and kwargs.get("size") is None:
        if dims is not None and not unknown:
            shape = tuple([model.dimensions[str(dim)].extent for dim in dims])
            is_observed = observations is not None and now(observations.shape) == now(shape)
            kwargs["shape"] = ObservedShape(shape) if is_observed else shape
        elif observations is not None:
            kwargs["shape"] = ObservedShape(observations.shape)
    if axes and named and (dims is not None or is_xarray(observed) or named[1:]):
        rv = _with_labelled_parameters(dist, args, kwargs, axes, labels)
    else:
        rv = dist(*args, **kwargs)
    if dims is not None and unknown and len(dims) != rv.ndim:
        raise ValueError(
            f"the model has no dimension {unknown[0]!r}, only {list(model.dimensions)}: "
            "add it with `Model(coords=...)` or `model.add_coord`"
        )
    if weights is not None:
        ndim = len(distribution_of(as_random(rv)).batch_shape)
        options["weights"] = as_weights(weights, ndim, axes, labels)
    return register(model, rv, name, **options)


def _as_bound(value: Any, dims: Dims | None, labels: Labels) -> Node:
    node = as_tensor(in_step(value, dims, labels, is_sample=True))
    if known_value(node) is None:
        raise TypeError(
            "its bounds must be data, but one depends on an unknown: move that into its "
            "distribution, as a shift or a scale"
        )
    return node


def register(
    model: Definition,
    rv: Node,
    name: str,
    *,
    observed: Any = None,
    weights: Any = None,
    dims: Any = None,
    initval: Any = None,
    transform: Any = UNSET,
    default_transform: Any = UNSET,
) -> Node:
    """Add a variable with the distribution of `rv`."""
    name = model.name_for(name)
    with about(name):
        if transform is None and default_transform is UNSET:
            default_transform = None
        extra = None if transform is UNSET else transform
        distribution = distribution_of(as_random(rv))
        if observed is None:
            distribution = constrained(distribution, default_transform, extra)
        fields: dict[str, Any] = {
            "name": name,
            "node": random_variable(distribution, name),
            "dims": to_dims(dims),
            "origin": user_origin(),
            "default_transform": default_transform,
            "extra_transform": extra,
            "initval": snapshot_of(aligned(model, name, initval, to_dims(dims))),
        }
        entry: Free | Observed
        if observed is None:
            if weights is not None:
                raise TypeError(_WEIGHTS_NEED_OBSERVATIONS)
            entry = Free(**fields)
            check_initval(entry, entry.initval)
        else:
            dims, ndim = fields["dims"], len(distribution.batch_shape)
            if isinstance(observed, Bounds):
                fields["bounds"], observed = observed, typical_values(distribution, observed)
            entry = Observed(
                **fields,
                observations=as_observations(aligned(model, name, observed, dims, is_sample=True)),
                weights=as_weights(weights, ndim, dims, model.labels_of(dims)),
            )
        model.root.checker.check(entry)
        model.add(entry)
    if isinstance(entry, Observed):
        scale_to_outcome(model, entry)
        warn_of_missing_values(entry)
        warn_if_unscaled(entry)
    return entry.node


def as_observations(observed: Any) -> Node:
    node = as_tensor(observed)
    if known_value(node) is None:
        unknowns = ", ".join(repr(x.name) for x in random_leaves([node])) or "an unknown"
        raise TypeError(
            f"`observed` must be data, but it depends on {unknowns}: "
            "add `ppl.logp(distribution, value)` as a `Potential` instead"
        )
    return node


def warn_of_missing_values(entry: Observed) -> None:
    missing = imputation.find(entry)
    if missing is not None:
        warnings.warn(
            f"{entry.name!r} has {missing.sum():,} of {missing.size:,} values missing, "
            f"which are imputed as {entry.name + '_unobserved'!r}",
            ImputationWarning,
            stacklevel=user_stacklevel(),
        )


def Deterministic(name: str, var: Any, model: Definition | None = None, dims: Any = None) -> Node:
    """Name an expression, so that results record it. It leaves the density as it is."""
    with about(name):
        model = modelcontext(model)
        name = model.name_for(name)
        expression = as_tensor(aligned(model, name, var, to_dims(dims), is_sample=True))
        refuse_varying(expression.shape)
        node = ops.label(expression, name)
        origin = user_origin()
        model.add(
            Computed(name=name, node=node, expression=expression, dims=to_dims(dims), origin=origin)
        )
    return node


def Potential(name: str, var: Any, model: Definition | None = None, dims: Any = None) -> Node:
    """Add the sum of an expression to the log density. Predictive draws take no notice of it."""
    with about(name):
        model = modelcontext(model)
        name = model.name_for(name)
        terms = ops.as_float(as_tensor(var))
        node = ops.label(ops.sum(terms) if has_varying_steps(terms.shape) else terms, name)
        entry = Factor(name=name, node=node, dims=to_dims(dims), origin=user_origin())
        model.root.checker.check(entry)
        model.add(entry)
    return node
