"""Pictures of findings. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.diagnosis.evidence import Evidence
from ppl.sampling.convergence import MAX_RHAT

Panel = Callable[[Any], None]
"""Draws on a Matplotlib `Axes`. It holds only the columns that it shows."""
_PER_ROW = 3
_MOST_CHAINS_NAMED = 8


def trace(evidence: Evidence, column: int) -> Panel:
    draws, label = _column(evidence, column)
    return functools.partial(_trace, draws, label, evidence.chain_labels)


def pair(evidence: Evidence, across: int, up: int) -> Panel:
    x, y = _column(evidence, across), _column(evidence, up)
    return functools.partial(_pair, x, y, evidence.diverging, evidence.chain_labels)


def histogram(evidence: Evidence, column: int) -> Panel:
    return functools.partial(_histogram, *_column(evidence, column), evidence.diverging)


def overview(evidence: Evidence) -> Panel:
    shown = evidence.varies
    return functools.partial(
        _overview, evidence.ess[shown], evidence.rhat[shown], evidence.needed_ess
    )


def figure(panels: Sequence[tuple[str, Panel]]) -> Any:
    from matplotlib import pyplot

    columns, rows = min(len(panels), _PER_ROW), -(-len(panels) // _PER_ROW)
    result = pyplot.figure(figsize=(5.2 * columns, 3.8 * rows), layout="constrained")
    for place, (title, panel) in enumerate(panels, 1):
        axes = result.add_subplot(rows, columns, place, title=title)
        panel(axes)
        axes.spines[["top", "right"]].set_visible(False)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=2)
    return result


def _column(evidence: Evidence, column: int) -> tuple[np.ndarray, str]:
    label = evidence.columns.label(column).replace("$", r"\$")  # or it would be read as TeX
    return evidence.draws[..., column].copy(), label


def _spans_decades(draws: np.ndarray) -> bool:
    return bool(draws.min() > 0 and draws.max() > 20 * draws.min())


def _chain_name(labels: Sequence[Any], row: int) -> str | None:
    return f"chain {labels[row]}" if len(labels) <= _MOST_CHAINS_NAMED else None


def _trace(draws: np.ndarray, label: str, chains: Sequence[Any], axes: Any) -> None:
    for row, chain in enumerate(draws):
        axes.plot(chain, linewidth=0.8, label=_chain_name(chains, row))
    axes.set(xlabel="draw", ylabel=label)
    sizes = np.abs(draws).max(axis=1)
    if _spans_decades(draws):
        axes.set_yscale("log")
    elif sizes.max() > 100 * sizes.min() > 0:
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(sizes.min())))


def _pair(
    x: tuple[np.ndarray, str],
    y: tuple[np.ndarray, str],
    diverging: np.ndarray,
    chains: Sequence[Any],
    axes: Any,
) -> None:
    (across, x_label), (up, y_label) = x, y
    for row, points in enumerate(zip(across, up, strict=True)):
        color = f"C{(0, 1, 2, 4, 5, 6, 7, 8, 9)[row % 9]}"  # red is for divergences
        style = {"s": 5, "alpha": 0.5, "linewidths": 0, "color": color, "rasterized": True}
        axes.scatter(*points, label=_chain_name(chains, row), **style)
    if diverging.any():
        style = {"s": 12, "color": "red", "marker": "x", "linewidths": 0.8}
        axes.scatter(across[diverging], up[diverging], label="divergent", **style)
    axes.set(xlabel=x_label, xscale="log" if _spans_decades(across) else "linear")
    axes.set(ylabel=y_label, yscale="log" if _spans_decades(up) else "linear")


def _histogram(draws: np.ndarray, label: str, diverging: np.ndarray, axes: Any) -> None:
    spaced = np.geomspace if _spans_decades(draws) else np.linspace
    bins = spaced(draws.min(), draws.max(), 41)
    axes.hist(draws.ravel(), bins, color="0.75", label="all draws")
    axes.hist(draws[diverging], bins, color="red", label="divergent")
    axes.set(xlabel=label, ylabel="draws", xscale="log" if _spans_decades(draws) else "linear")


def _overview(ess: np.ndarray, rhat: np.ndarray, needed_ess: float, axes: Any) -> None:
    axes.scatter(ess, rhat, s=12)
    axes.axhline(MAX_RHAT, color="0.5", linestyle="--")
    axes.axvline(needed_ess, color="0.5", linestyle="--")
    axes.set(xlabel="ESS, the smaller of bulk and tail", ylabel="R-hat", xlim=(0, None))
