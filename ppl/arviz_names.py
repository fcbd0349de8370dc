"""ArviZ's functions, which PyMC also offers under its own name."""

from __future__ import annotations

import importlib
from typing import Any

STATISTICS = ("bfmi", "compare", "ess", "hdi", "loo", "loo_pit", "mcse", "rhat", "summary")
_OF_OLD = ("r2_score", "waic")

_REPLACED = {
    "plot_posterior plot_density plot_kde plot_dot": ("plot_dist",),
    "plot_ppc": ("plot_ppc_dist", "plot_ppc_rootogram", "plot_ppc_pava"),
    "plot_bpv": ("plot_ppc_pit", "plot_ppc_tstat"),
    "plot_dist_comparison": ("plot_prior_posterior",),
    "plot_hdi plot_ts": ("plot_lm",),
    "plot_ecdf": ("plot_dist", "plot_ecdf_pit"),
    "plot_violin": ("plot_ridge", "plot_forest"),
    "plot_separation": ("plot_ppc_pava",),
    "plot_elpd": ("plot_compare", "plot_khat"),
    "waic": ("loo",),
    "r2_score r2_samples": ("bayesian_r2", "residual_r2"),
    "psens": ("psense",),
    "traceplot": ("plot_trace",),
    "forestplot": ("plot_forest",),
    "autocorrplot": ("plot_autocorr",),
    "energyplot": ("plot_energy",),
    "pairplot": ("plot_pair",),
    "compareplot": ("plot_compare",),
    "hpd": ("hdi",),
}
"""Names from before ArviZ 1, and what does their work now, the nearest first."""


def from_arviz(name: str) -> Any:
    """Return the installed ArviZ's statistic or plot of this name, or None."""
    if not _is_offered(name):
        return None
    import arviz

    return getattr(arviz, name, None)


def replacement(name: str) -> str:
    """End a message with what to use for a function that the installed ArviZ no longer has."""
    for names, new in _REPLACED.items():
        if name in names.split():
            paths = [f"`ppl.{'' if _is_offered(x) else 'stats.'}{x}`" for x in new]
            return f": ArviZ has replaced it, so use {' or '.join(paths)}"
    return ""


def plots() -> list[str]:
    import arviz

    return [name for name in dir(arviz) if name.startswith("plot_")]


def _is_offered(name: str) -> bool:
    return name in (*STATISTICS, *_OF_OLD) or name.startswith("plot_")


def statistics() -> dict[str, Any]:
    """Return all that the installed ArviZ's package of statistics exports."""
    import arviz

    is_split = not arviz.__version__.startswith("0.")
    module = importlib.import_module("arviz_stats" if is_split else "arviz.stats")
    found = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    return {name: x for name, x in found.items() if callable(x)}
