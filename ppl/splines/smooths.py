"""Cubic splines that learn how smooth they are."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ppl.context import modelcontext
from ppl.definition.core import Definition
from ppl.definition.data import Data
from ppl.definition.variables import Deterministic
from ppl.distributions import HalfStudentT, Normal, StudentT
from ppl.distributions.domains import positive
from ppl.distributions.leaves import is_known, known_value
from ppl.errors import about
from ppl.splines.arguments import in_days
from ppl.splines.bases import Spline, spline
from ppl.splines.knots import of_the_fit
from ppl.splines.penalty import MODES
from ppl.splines.pieces import Kind, locate
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Extent, Node, ShapeError, constant
from ppl_core.ops.piecewise import combined, horner
from ppl_core.tensor.convert import as_floats, as_tensor, holds_tensor

DEFAULT_DF = 20
_NU = 3
_GRID = 2001


class _Groups(NamedTuple):
    """Each has one element for a smooth with `by`, and none for one without."""

    dims: tuple[str, ...] = ()
    shape: tuple[Extent, ...] = ()
    of_rows: tuple[Node, ...] = ()


def _groups(model: Definition, name: str, by: Any, dim: str | None) -> _Groups:
    if as_tensor(by).dtype == FLOAT:
        raise TypeError(
            "`by` takes groups. For a coefficient that varies with x, write `z * (b + smooth(...))`"
        )
    if dim is None:
        if (codes := known_value(by)) is None:
            raise ValueError("`by` is not data, so `by_dim` must name the dimension of its groups")
        model.add_coord(dim := model.name_for(f"{name}_group"), range(int(codes.max()) + 1))
    if dim not in model.dimensions:
        raise ValueError(f"the model has no dimension {dim!r}, only {list(model.dimensions)}")
    extent = model.dimensions[dim].extent
    return _Groups((dim,), (extent,), (ops.arange(extent)[ops.cast(by, "int64")],))


def _modes(made: Spline) -> Node:
    """Evenly spread rows stand in for those that are unknown."""
    rows = made.piece, made.offset
    if not is_known(made.offset):
        shares = constant((np.arange(_GRID) + 0.5) / _GRID)
        rows = locate(made.knots[0] * (1 - shares) + made.knots[-1] * shares, made.knots, made.kind)
    return of_the_fit(MODES(made.table, made.knots, *rows, attr=made.kind.ends == "cyclic"))


def _fixed_sd(sd: Any, groups: _Groups) -> Node:
    sd = as_floats(sd)
    if sd.ndim > len(groups.shape):
        raise ShapeError("`sd` must be a scalar, or have an element for each group of `by`")
    if (value := known_value(sd)) is not None:
        positive.require("`sd`", value)
    return sd


def _slope(name: str, sigma: Any, groups: _Groups) -> Node:
    """Groups share what they tell of the size of slopes, which a new group needs."""
    if not groups.dims:
        return StudentT(f"{name}_slope", nu=_NU, sigma=sigma)
    spread = HalfStudentT(f"{name}_slope_sd", nu=_NU, sigma=sigma)
    return Normal(f"{name}_slope", 0, spread, dims=groups.dims)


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
    sigma: Any = 2.5,
    sd: Any = None,
    dims: Any = None,
) -> Node:
    """Add a smooth function of `x` as a deterministic. Its mean over the rows of the fit is 0.

    It is a natural cubic spline, or a cyclic one if it has a `period`, with `df` coefficients (20
    by default) and a penalty on its curvature. `{name}_slope` is its trend for a standard deviation
    of `x`, and `{name}_sd` the typical size of the rest. `sigma` is the scale of their priors, in
    the units of the function; a number or a variable as `sd` takes the place of the second.

    With `by`, each of its groups along the dimension `by_dim` has a curve of its own. An array as
    `x` or `by` becomes the `Data` named `{name}_x` or `{name}_by`. See `basis` for the others.
    """
    model: Definition = modelcontext(None)
    groups = _Groups()
    with about(name):
        if not holds_tensor(x):
            x = Data(f"{name}_x", in_days(x), dims=dims)
        df = DEFAULT_DF if df is None and knots is None else df
        kind = Kind(3, "natural" if period is None else "cyclic", extrapolate)
        made = spline(x, kind, df, knots, bounds, period, dropped=1, penalised=True)
        modes = _modes(made)
        if by is not None:
            by = by if isinstance(by, Node) else Data(f"{name}_by", by, dims=dims)
            groups = _groups(model, name, by, by_dim)
        elif by_dim is not None:
            raise ValueError("`by_dim` names the dimension of the groups in `by`, which is missing")
        sd = None if sd is None else _fixed_sd(sd, groups)
    if sd is None:
        sd = HalfStudentT(f"{name}_sd", nu=_NU, sigma=sigma)
    count = modes.static_shape[1] - (period is None)
    own_dims = (*groups.dims, None) if groups.dims else None
    weights = sd[..., None] * Normal(f"{name}_z", shape=(*groups.shape, count), dims=own_dims)
    if period is None:
        slope = _slope(name, sigma, groups)
        weights = ops.concatenate([slope[..., None], weights], weights.ndim - 1)
    table = combined(made.table, ops.matmul(modes, weights.T))
    return Deterministic(name, horner(table, [made.piece, *groups.of_rows], made.offset), dims=dims)
