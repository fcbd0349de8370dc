"""Defining a model's random variables, deterministics and potentials."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ppl.distributions.constraints import constrained
from ppl.distributions.density import as_random
from ppl.distributions.leaves import distribution_of, known_value, random_leaves, random_variable
from ppl.distributions.shapes import ObservedShape, now, to_shape
from ppl.errors import ImputationWarning, about, user_origin, user_stacklevel
from ppl.model import gaps
from ppl.model.alignment import check_labels, in_order
from ppl.model.context import modelcontext
from ppl.model.core import Model
from ppl.model.entries import UNSET, Computed, Dims, Factor, Free, Observed
from ppl.model.points import check_initval, snapshot_of
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.tensor import as_tensor

_MODEL_KEYWORDS = ("observed", "dims", "initval", "transform", "default_transform")


def to_dims(dims: Any) -> Dims | None:
    if dims is None:
        return None
    names = tuple(dims) if isinstance(dims, tuple | list) else (dims,)
    if not all(name is None or isinstance(name, str) for name in names):
        raise TypeError(f"`dims` must be names of dimensions, not {dims!r}; `shape` takes lengths")
    return names


def aligned(model: Model, name: str, value: Any, dims: Dims | None) -> Any:
    """Put the named axes of labelled data in the order of `dims`, and check its labels."""
    value = in_order(value, dims)
    check_labels(name, value, dims, model.labels_of(dims))
    return value


def define_variable(
    dist: Callable[..., Node], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Node:
    """Call a family's `dist` with the shape that `dims` or `observed` imply, and add the result."""
    kwargs = dict(kwargs)
    model = modelcontext(kwargs.pop("model", None))
    options = {key: kwargs.pop(key) for key in _MODEL_KEYWORDS if key in kwargs}
    total_size = kwargs.pop("total_size", None)
    dims = to_dims(options.get("dims"))
    if dims is not None:
        args = [aligned(model, name, x, dims) for x in args]
        kwargs = {key: aligned(model, name, x, dims) for key, x in kwargs.items()}
    if options.get("observed") is not None:
        options["observed"] = as_tensor(aligned(model, name, options["observed"], dims))
    observations = options.get("observed")
    if total_size is not None:
        _check_total_size(total_size, observations)
    unknown = [dim for dim in dims or () if dim not in model.dimensions]
    if kwargs.get("shape") is None and kwargs.get("size") is None:
        if dims is not None and not unknown:
            shape = tuple([model.dimensions[str(dim)].extent for dim in dims])
            is_observed = observations is not None and now(observations.shape) == now(shape)
            kwargs["shape"] = ObservedShape(shape) if is_observed else shape
        elif observations is not None:
            kwargs["shape"] = ObservedShape(observations.shape)
    rv = dist(*args, **kwargs)
    if dims is not None and unknown and len(dims) != rv.ndim:
        raise ValueError(
            f"the model has no dimension {unknown[0]!r}, only {list(model.dimensions)}: "
            "add it with `Model(coords=...)` or `model.add_coord`"
        )
    return register(model, rv, name, **options)


def _check_total_size(total_size: Any, observations: Node | None) -> None:
    """Accept a `total_size` that scales nothing, as with a `Minibatch`, which holds all rows."""
    totals = now(to_shape(total_size))
    if observations is None or now(observations.shape)[: len(totals)] != totals:
        raise NotImplementedError(
            "ppl fits all the rows, so `total_size` must be the size of the observations: "
            "to weight a likelihood, add a multiple of `ppl.logp` as a `Potential`"
        )


def register(
    model: Model,
    rv: Node,
    name: str,
    *,
    observed: Any = None,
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
            "initval": snapshot_of(initval),
        }
        entry: Free | Observed
        if observed is None:
            entry = Free(**fields)
            check_initval(entry, entry.initval)
        else:
            entry = Observed(**fields, observations=as_observations(observed))
        model.root.checker.check(entry)
        model.add(entry)
    if isinstance(entry, Observed):
        warn_of_gaps(entry)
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


def warn_of_gaps(entry: Observed) -> None:
    missing = gaps.find(entry)
    if missing is not None:
        warnings.warn(
            f"{entry.name!r} has {missing.sum():,} of {missing.size:,} values missing, "
            f"which are imputed as {entry.name + '_unobserved'!r}",
            ImputationWarning,
            stacklevel=user_stacklevel(),
        )


def Deterministic(name: str, var: Any, model: Model | None = None, dims: Any = None) -> Node:
    """Name an expression, so that results record it. It leaves the density as it is."""
    with about(name):
        model = modelcontext(model)
        name, expression = model.name_for(name), as_tensor(var)
        node = ops.label(expression, name)
        origin = user_origin()
        model.add(
            Computed(name=name, node=node, expression=expression, dims=to_dims(dims), origin=origin)
        )
    return node


def Potential(name: str, var: Any, model: Model | None = None, dims: Any = None) -> Node:
    """Add the sum of an expression to the log density. Predictive draws take no notice of it."""
    with about(name):
        model = modelcontext(model)
        name = model.name_for(name)
        node = ops.label(ops.as_float(as_tensor(var)), name)
        entry = Factor(name=name, node=node, dims=to_dims(dims), origin=user_origin())
        model.root.checker.check(entry)
        model.add(entry)
    return node
