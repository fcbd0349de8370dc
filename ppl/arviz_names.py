"""ArviZ's functions, which PyMC also offers under its own name."""

from __future__ import annotations

from typing import Any

_STATISTICS = "bfmi compare ess hdi loo loo_pit mcse r2_score rhat summary waic"


def from_arviz(name: str) -> Any:
    """Return the installed ArviZ's statistic or plot of this name, or None."""
    if name not in _STATISTICS.split() and not name.startswith("plot_"):
        return None
    import arviz

    return getattr(arviz, name, None)
