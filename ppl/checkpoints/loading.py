"""`load`: a checkpoint in, the result so far out."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

from ppl.checkpoints.stored_layout import unpack_layout
from ppl.errors import user_stacklevel
from ppl.options import check_count, resolve_chain_ids
from ppl.results import container
from ppl.results.fit import build_result, free_variables
from ppl.results.memory import check_memory
from ppl_core.kernel import ArraySpec
from samplers.checkpoint import Checkpoint, SavedChain


def load(checkpoint: str | os.PathLike[str], *, chain_ids: Sequence[int] | None = None) -> Any:
    """Return the ArviZ result of what `sample(checkpoint=...)` has saved, without the model.

    It only reads, so the run may still be going. If the chains differ in length, the result holds
    the chains, cut to a common length, that keep the most draws; `chain_ids` picks chains yourself.
    A warning tells of draws left out, of chains that are unfinished, and of missing chains.
    """
    saved = Checkpoint.open(checkpoint)
    if chain_ids is None:
        chains = _every_chain(saved)
    else:
        ids = [check_count("chain_ids", i, 0) for i in resolve_chain_ids(None, chain_ids)]
        if not ids:
            raise ValueError("`chain_ids` must name at least one chain")
        chains = [saved.chain(i, brief=True) for i in dict.fromkeys(ids)]
    present = [chain for chain in chains if chain.header]
    _warn_of_missing_chains(saved, chains, present)
    chains = present or chains

    layout = unpack_layout(saved.model["layout"], saved.arrays)
    outputs = [ArraySpec(tuple(x["shape"]), x["dtype"]) for x in saved.model["outputs"]]
    check_memory(
        {name: spec.shape for name, spec in zip(layout.names, outputs, strict=True)},
        len(chains) * max(sum(chain.counts.values()) for chain in chains),
        "Load a few chains at a time with `chain_ids=`.",
    )
    attrs = {"random_seed": str(saved.seed)} | free_variables(saved.model.get("priors", {}))
    fit = build_result(saved.read(chains, outputs), layout, attrs)
    # Variables that were kept only to compute a log likelihood are left out, as `sample` does.
    wanted = saved.model["wanted"]
    if set(wanted) < set(layout.names):
        container.set_group(fit, "posterior", container.group_of(fit, "posterior")[wanted])
    return fit


def _every_chain(saved: Checkpoint) -> list[SavedChain]:
    """List the chains on disk, and those that some task was asked for but has not saved."""
    chains = {i: saved.chain(i, brief=True) for i in saved.chain_ids()}
    expected = set(saved.model["start"]["chain_ids"])
    for chain in chains.values():
        expected.update(chain.header.get("asked", {}).get("chain_ids", ()))
    # In a job array, a task that never started leaves only a hole in the numbers.
    first, last = min(expected | set(chains)), max(expected | set(chains))
    if last - first < 2 * len(expected | set(chains)):
        expected.update(range(first, last))
    return [chains.get(i) or saved.chain(i, brief=True) for i in sorted(expected | set(chains))]


def _warn_of_missing_chains(
    saved: Checkpoint, chains: list[SavedChain], present: list[SavedChain]
) -> None:
    notes = []
    if missing := [chain.chain_id for chain in chains if not chain.header]:
        notes.append(f"nothing is saved of chains {missing}, which are left out")
    if short := [c for c in present if c.counts["draws"] < c.header["asked"]["draws"]]:
        counts = ", ".join(
            f"chain {c.chain_id} has {c.counts['draws']:,} of {c.header['asked']['draws']:,} draws"
            for c in short[:8]
        )
        notes.append(f"the run is not finished ({counts}{', ...' if short[8:] else ''})")
    if notes:
        warnings.warn(f"in {saved.folder}, {' and '.join(notes)}", stacklevel=user_stacklevel())
