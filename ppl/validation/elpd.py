"""Log predictive densities as the installed ArviZ's `ELPDData`, which its `compare` takes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.model.core import Model
from ppl.results import container
from ppl.validation.rows import Table

_CLASSES = {"loo": "ELPDDataLOO", "loo_kfold": "ELPDDataLOOKFold", "lfo_cv": "ELPDDataLFO"}
_POINTWISE_P = {"loo": "p_loo_i", "loo_kfold": "p_kfold_i", "lfo_cv": "p_lfo_i"}


def by_row(model: Model, table: Table, values: np.ndarray, folds: np.ndarray | None = None) -> Any:
    """Label a value for each row: as the variable is, unless there are several or it has gaps."""
    import xarray

    rows, *others = table.variables
    labels, coords = model.labels_of(rows.dims), dict[str, Any]()
    if others:
        dims, shape = ["observation"], (table.count,)
        names = np.repeat([x.name for x in table.variables], np.diff(table.starts))
        coords = {"variable": (dims, names)}
    elif rows.seen.all():
        dims = [dim or f"{rows.name}_dim_{axis}" for axis, dim in enumerate(rows.dims)]
        shape = rows.seen.shape  # type: ignore[assignment]
        coords = {dim: labels.get(dim, np.arange(n)) for dim, n in zip(dims, shape, strict=True)}
    else:
        dims, shape = [f"{rows.name}_observed_dim_0"], (table.count,)
        for axis, (dim, index) in enumerate(zip(rows.dims, np.nonzero(rows.seen), strict=True)):
            key = dims[0] if rows.seen.ndim == 1 else dim or f"{rows.name}_dim_{axis}"
            coords[key] = dims, labels[dim][index] if dim and dim in labels else index
    if folds is not None:
        coords["fold" if "fold" not in dims else "fold_"] = dims, folds.reshape(shape)
    return xarray.DataArray(values.reshape(shape), coords, dims)


def elpd_data(
    kind: str, elpd_i: Any, lpd: np.ndarray, mcse: float, fields: Mapping[str, Any]
) -> Any:
    """`fields` has the rest, as ArviZ 1 names it: `n_samples`, `warning`, and those of `kind`."""
    values = elpd_i.values
    p_i = elpd_i.copy(data=lpd.reshape(values.shape) - values)
    found = {
        "elpd": float(values.sum()),
        "se": math.sqrt(values.size * values.var()),
        "p": float(p_i.values.sum()),
        "n_data_points": values.size,
        "scale": "log",
        "good_k": None,
        "elpd_i": elpd_i,
        _POINTWISE_P[kind]: p_i,
        **fields,
    }
    if not container.uses_trees():
        import arviz

        # It knows only LOO and WAIC, and prints the first three.
        first = {"elpd_loo": found["elpd"], "se": found["se"], "p_loo": found["p"]}
        found = first | found | {"loo_i": elpd_i, "mcse": mcse}
        cells = np.fromiter(found.values(), object, len(found))
        return arviz.ELPDData(data=cells, index=list(found))

    from arviz_stats import utils

    container_class = getattr(utils, _CLASSES[kind], utils.ELPDData)  # one for all, at first
    known = {field.name for field in dataclasses.fields(container_class)}
    result = container_class(**{k: x for k, x in (found | {"kind": kind}).items() if k in known})
    result.mcse = mcse
    return result
