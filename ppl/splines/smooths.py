"""Cubic splines that learn how smooth they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.context import modelcontext
from ppl.definition.autoscale import await_outcome
from ppl.definition.coords import are_positions
from ppl.definition.core import Definition
from ppl.definition.data import Data
from ppl.definition.variables import Deterministic, aligned, to_dims
from ppl.distributions import HalfStudentT, Normal, StudentT
from ppl.distributions.domains import positive
from ppl.distributions.leaves import is_known, known_value
from ppl.errors import about
from ppl.splines.bases import Spline, spline
from ppl.splines.knots import of_the_fit
from ppl.splines.penalty import MODES
from ppl.splines.pieces import Kind, locate
from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node, ShapeError, constant
from ppl_core.ops.piecewise import combined, horner
from ppl_core.tensor.convert import are_labels, as_floats, holds_tensor
from ppl_core.tensor.labels import source_of, vocabulary_of

DEFAULT_DF = 20
_NU = 5
"""With heavier tails, a log link overflows in most runs of prior draws."""
_GRID = 2001


def _labels_of(by: Node) -> np.ndarray:
    if vocabulary_of(by) is not None:
        return source_of(by).attr.vocabulary.labels
    codes = known_value(by)
    if codes is None or not are_positions(groups := np.unique(codes.astype(INT))):
        raise ValueError(
            "integers in `by` are positions, and these are not data that has each from 0 up: name "
            "their dimension as `by_dim`, or make them labels with `pandas.Categorical`"
        )
    return groups


def _group_dim(model: Definition, name: str, by: Node, dim: str | None) -> str:
    if by.dtype == FLOAT and vocabulary_of(by) is None:
        raise TypeError(
            "`by` takes groups. For a coefficient that varies with x, write `z * (b + smooth(...))`"
        )
    if dim is None:
        model.add_coord(dim := model.name_for(f"{name}_group"), _labels_of(by))
    if dim not in model.dimensions:
        raise ValueError(f"the model has no dimension {dim!r}, only {list(model.dimensions)}")
    return dim


def _positions(z: Node, by: Node) -> Node:
    """Return each row's place along the first axis of `z`."""
    codes = by if vocabulary_of(by) is None else z.locate(0, by)
    return ops.wrap_index(ops.cast(codes, INT), z.shape[0])


def _modes(made: Spline) -> Node:
    """Evenly spread rows stand in for those that are unknown."""
    rows = made.piece, made.offset
    if not is_known(made.offset):
        shares = constant((np.arange(_GRID) + 0.5) / _GRID)
        rows = locate(made.knots[0] * (1 - shares) + made.knots[-1] * shares, made.knots, made.kind)
    return of_the_fit(MODES(made.table, made.knots, *rows, attr=made.kind.ends == "cyclic"))


def _given_sd(sd: Any, groups: list[str]) -> Node:
    sd = as_floats(sd)
    if sd.ndim > len(groups):
        raise ShapeError("`sd` must be a scalar, or have an element for each group of `by`")
    if (value := known_value(sd)) is not None:
        positive.require("`sd`", value)
    return sd


def smooth(
    name: str,
    x: Any,
    df: int | None = None,
    *,
    knots: Any = None,
    period: Any = None,
    bounds: Any = None,
    extrapolate: str = "linear",
    by: Any = None,
    by_dim: str | None = None,
    sigma: Any = None,
    sd: Any = None,
    dims: Any = None,
) -> Node:
    """Add a smooth function of `x` as a deterministic. Its mean over the rows of the fit is 0.

    It is a natural cubic spline, or a cyclic one if it has a `period`, with `df` coefficients (20
    by default) and a penalty on its curvature. `{name}_slope` is its trend for a standard deviation
    of `x`, and `{name}_sd` the typical size of the rest. `sigma` is the scale of their priors, in
    the units of the function: by default the standard deviation of the outcome whose location it
    adds to, and 1 behind a link. A number or a variable as `sd` takes the place of the second.

    With `by`, each of its groups along the dimension `by_dim` has a curve of its own. An array as
    `x` or `by` becomes the `Data` named `{name}_x` or `{name}_by`. See `basis` for the others.
    """
    model: Definition = modelcontext(None)
    groups: list[str] = []
    with about(name):
        if not holds_tensor(x):
            x = aligned(model, name, x, to_dims(dims), is_sample=True)
            x = Data(f"{name}_x", x if are_labels(x) else as_floats(x), dims=dims)
        df = DEFAULT_DF if df is None and knots is None else df
        kind = Kind(3, "natural" if period is None else "cyclic", extrapolate)
        made = spline(x, kind, df, knots, bounds, period, dropped=1, penalised=True)
        modes = _modes(made)
        if by is not None:
            by = by if isinstance(by, Node) else Data(f"{name}_by", by, dims=dims)
            groups = [_group_dim(model, name, by, by_dim)]
        elif by_dim is not None:
            raise ValueError("`by_dim` names the dimension of the groups in `by`, which is missing")
        sd = None if sd is None else _given_sd(sd, groups)
    prior, scaled = {"nu": _NU, "sigma": 1.0 if sigma is None else sigma}, []
    if sd is None:
        scaled.append(sd := HalfStudentT(f"{name}_sd", **prior))
    shape = [*[model.dimensions[dim].extent for dim in groups], modes.shape[1] - (period is None)]
    z = Normal(f"{name}_z", shape=shape, dims=[*groups, None] if groups else None)
    weights = sd[..., None] * z
    if period is None:
        if groups:  # They share what they tell of the size of slopes, which a new group needs.
            scaled.append(spread := HalfStudentT(f"{name}_slope_sd", **prior))
            slope = Normal(f"{name}_slope", 0, spread, dims=groups)
        else:
            scaled.append(slope := StudentT(f"{name}_slope", **prior))
        weights = ops.concatenate([slope[..., None], weights], z.ndim - 1)
    table = combined(made.table, ops.matmul(modes, weights.T))
    with about(name):
        indices = [made.piece] if by is None else [made.piece, _positions(z, by)]
    curve = Deterministic(name, horner(table, indices, made.offset), dims=dims)
    if sigma is None:
        await_outcome(model, curve, scaled)
    return curve
