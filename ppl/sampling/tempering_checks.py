"""What speaks against a result of `sample_smc`, for its warnings and for `explain`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ppl.results.container import group_of
from samplers.smc.mixtures import MOST_MODES

_MOST_WEIGHT_ERROR = 0.02
_MOST_EVIDENCE_ERROR = 0.25
_MOST_CORRELATION = 0.5


def is_tempered(attrs: Any) -> bool:
    return bool(attrs.get("method") == "smc")


def mode_weights(fit: Any) -> list[float]:
    stats = group_of(fit, "sample_stats")
    return [] if stats is None else list(stats["mode_weight"].values)


def tempering_problems(fit: Any) -> Iterator[tuple[str, str]]:
    """Give each problem, and its remedy."""
    attrs, stats = group_of(fit, "posterior").attrs, group_of(fit, "sample_stats")
    more = "take more `draws`, and raise `threshold` for smaller steps in temperature"
    if stats is not None and stats["mode_weight_error"].max() > _MOST_WEIGHT_ERROR:
        mode = stats["mode_weight_error"].values.argmax()
        shares = stats["mode_share"].values[:, mode]
        yield (
            f"the chains disagree on the weight of mode {mode}, from {shares.min():.2f} to "
            f"{shares.max():.2f}",
            more,
        )
    if (error := attrs["log_evidence_error"]) > _MOST_EVIDENCE_ERROR:
        yield f"the log evidence has a standard error of {error:.2f}", more
    if (correlation := attrs["last_correlation"]) > _MOST_CORRELATION:
        yield (
            f"the last moves left a correlation of {correlation:.2f} with their start, so the "
            "particles may be too alike, and the posterior biased",
            f"there may be more than the {MOST_MODES} modes that it can join, so rule some out"
            if len(mode_weights(fit)) >= MOST_MODES
            else "reparameterise the model, or raise a simulator's `epsilon`",
        )
