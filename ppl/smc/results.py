"""Tempered particles as an ArviZ result, with the modes' weights and the evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.results import container
from ppl.results.bridging import MIN_OVERLAP, bridge, variance_of_sum
from ppl.results.diagnostics import Columns
from ppl.results.fit import Layout, data_digests
from ppl.smc.population import Possible
from samplers.smc.tempering import Tempered

_MOST_ELEMENTS = 20
_NEGLIGIBLE = 100
"""In the log. Far lower ratios would only slow the search for a bridge."""


def _mean_and_error(by_chain: np.ndarray, least_error: Any) -> tuple[np.ndarray, np.ndarray]:
    """A few chains may agree by chance, so the error is at least that of independent particles."""
    spread = by_chain.std(axis=0, ddof=1) if by_chain[1:].size else 0
    return by_chain.mean(axis=0), np.maximum(spread / len(by_chain) ** 0.5, least_error)


def _evidence(run: Tempered) -> tuple[np.ndarray, float]:
    """Return each chain's, and the least error of their mean, by the more precise of two ways.

    Bridges from both ends to their mixtures need none of the stages, which may have missed mass.
    """
    ratios = np.maximum(run.ends, run.ends[:, 1:].min(axis=-1, keepdims=True) - _NEGLIGIBLE)
    ends = [[bridge(*pair) for pair in zip(*end, strict=True)] for end in ratios]
    bridges = [x for end in ends for x in end]
    if not min(x.overlap for x in bridges) > MIN_OVERLAP:
        return run.log_evidence, run.least_error
    variances = [variance_of_sum(half) for x in bridges for half in np.split(x.influence, 2)]
    error = math.sqrt(sum(variances)) / len(run.log_evidence)
    if error < run.least_error:
        return np.array([b.log_ratio - a.log_ratio for a, b in zip(*ends, strict=True)]), error
    return run.log_evidence, run.least_error


def build_result(
    run: Tempered,
    possible: Possible,
    rows: np.ndarray,
    values: Sequence[np.ndarray],
    layout: Layout,
    attrs: Mapping[str, Any],
) -> Any:
    """`values` are of the particles in `rows`, which has a row for each chain."""
    import xarray

    chains, draws = rows.shape
    count = run.modes.max() + 1
    shares = np.array([np.bincount(own, minlength=count) for own in run.modes]) / run.modes.shape[1]
    pooled = shares.mean(axis=0)
    weights, errors = _mean_and_error(shares, np.sqrt(pooled * (1 - pooled) / run.modes.size))
    by_chain, least_error = _evidence(run)
    by_chain = by_chain + possible.log_shares
    log_evidence, error = _mean_and_error(by_chain, math.hypot(least_error, possible.error))
    # As in PyMC, only the last stage has one.
    by_stage = np.full(run.acceptance.shape, np.nan)
    by_stage[:, -1] = by_chain

    leading = {"chain": range(chains), "draw": range(draws)}
    plain = container.attributes()
    drawn = {
        **plain,
        **attrs,
        "sample_dims": list(leading),
        "log_evidence": float(log_evidence),
        "log_evidence_error": float(error),
        "last_correlation": run.correlation,
    }
    stats = {
        "log_marginal_likelihood": (("chain", "stage"), by_stage),
        "beta": (("chain", "stage"), np.tile(run.betas, (chains, 1))),
        "accept_rate": (("chain", "stage"), run.acceptance),
        "lp": (("chain", "draw"), run.particles.heights[rows, 1]),
        "in_mode": (("chain", "draw"), run.modes.reshape(-1)[rows]),
        "mode_share": (("chain", "mode"), shares),
        "mode_weight": ("mode", weights),
        "mode_weight_error": ("mode", errors),
    }
    coords = leading | {"stage": range(len(run.betas)), "mode": range(count)}
    pairs = zip(layout.names, values, strict=True)
    arrays = {name: x.reshape(chains, draws, *x.shape[1:]) for name, x in pairs}
    labeller = layout.labeller()
    return container.pack(
        {
            "posterior": labeller.dataset(arrays, leading, drawn | data_digests(layout)),
            "sample_stats": xarray.Dataset(stats, coords, drawn),
            "observed_data": labeller.dataset(layout.observed_data, attrs=plain),
            "constant_data": labeller.dataset(layout.constant_data, attrs=plain),
        }
    )


def modes(fit: Any, var_names: Sequence[str] | str | None = None) -> Any:
    """Return a table of the modes that `sample_smc` found, the heaviest first.

    It has each one's `weight`, the standard `error` of that, and its means of `var_names`: by
    default of the 20 elements in which the modes differ most.
    """
    import pandas

    posterior, stats = (container.group_of(fit, name) for name in ("posterior", "sample_stats"))
    if stats is None or "in_mode" not in stats:
        raise TypeError("`modes` takes the result of `ppl.sample_smc`")
    names = [var_names] if isinstance(var_names, str) else var_names
    columns = Columns(posterior, list(posterior.data_vars if names is None else names))
    draws = columns.draws(range(len(columns))).reshape(-1, len(columns))
    index = stats.get_index("mode")
    means = pandas.DataFrame(draws).groupby(stats["in_mode"].values.reshape(-1)).mean()
    if names is None:
        contrast = (means.var(ddof=0) / draws.var(axis=0)).fillna(0)
        means = means[sorted(contrast.nlargest(_MOST_ELEMENTS).index)]
    weights = {"weight": stats["mode_weight"].values, "error": stats["mode_weight_error"].values}
    means = means.reindex(index).rename(columns=columns.label)
    return pandas.concat([pandas.DataFrame(weights, index), means], axis=1)
