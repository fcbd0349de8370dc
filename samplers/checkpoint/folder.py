"""A checkpoint's folder: which run it belongs to, and the draws of all its chains."""

from __future__ import annotations

import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

import ppl_core
from ppl_core.kernel import ArraySpec
from samplers.checkpoint import files
from samplers.checkpoint.chain import SavedChain
from samplers.checkpoint.environment import Environment, changes, this_environment
from samplers.errors import CheckpointError
from samplers.result import Result, Trace, stat_types
from samplers.settings import Settings

RUN_FILE = "run.npz"
_CHAIN_NAME = re.compile(r"chain-(\d+)")
_CHANGES_SHOWN = 10


class Checkpoint:
    """A folder that holds one run. `model` and `arrays` are the caller's account of the model."""

    def __init__(self, folder: Path, run: files.Record) -> None:
        self.folder = folder
        self._environment: Environment = run.header["environment"]
        self.settings: dict[str, Any] = run.header["settings"]
        self.model: dict[str, Any] = run.header["model"]
        self.arrays = run.arrays
        self._checksum = run.checksum

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a checkpoint that exists."""
        path = files.as_folder(folder)
        run = _read_run(path)
        if run is None:
            raise FileNotFoundError(f"there is no checkpoint in {path}: it has no {RUN_FILE}")
        return cls(path, run)

    @classmethod
    def join(
        cls,
        folder: str | os.PathLike[str],
        settings: Settings,
        *,
        seeded: bool = True,
        describe: Callable[[], tuple[dict[str, Any], dict[str, np.ndarray]]] = lambda: ({}, {}),
        changes_since: Callable[[Checkpoint], list[str]] = lambda saved: [],
    ) -> Self:
        """Begin a run in a folder, or open the one there if it is the same run.

        `describe` gives a new run's `model` and `arrays`, and `changes_since` words how the model
        differs from a saved one. Unless `seeded`, the seed may differ, and the caller must go on
        with `checkpoint.seed`.
        """
        path = files.as_folder(folder)
        identity = _identity_of(settings)
        run = _read_run(path)
        if run is None:
            model, arrays = describe()
            header = {"environment": this_environment(), "settings": identity, "model": model}
            if checksum := files.publish(path / RUN_FILE, header, arrays):
                return cls(path, files.Record(header, arrays, checksum))
            run = files.await_file(path / RUN_FILE)
        saved = cls(path, run)
        if not seeded:
            del identity["random_seed"]
        # A setting that only one of two releases has is no difference.
        differences = [
            f"{name} was {saved.settings[name]!r} and is now {value!r}"
            for name, value in identity.items()
            if saved.settings.get(name, value) != value
        ]
        if differences := differences + changes_since(saved):
            raise CheckpointError(saved._refusal(differences))
        return saved

    @property
    def seed(self) -> int:
        return self.settings["random_seed"]

    @property
    def began_here(self) -> bool:
        """Whether the run was begun with this release, on this kind of CPU."""
        here = {k: v for k, v in this_environment().items() if k not in ("compiler", "device")}
        return not changes(self._environment, here)

    def chain_ids(self) -> list[int]:
        """List the chains that have a folder."""
        return _chain_ids_in(self.folder)

    def chain(self, chain_id: int, *, brief: bool = False) -> SavedChain:
        """Verify a chain's segments, and find its end."""
        chain = SavedChain(self.folder / f"chain-{chain_id}", chain_id, self._checksum, brief)
        if chain.unusable:
            warnings.warn(
                f"{chain.unusable[0]} is damaged or missing, so chain {chain_id} goes back to its "
                f"last good state, at {chain.counts['draws']:,} draws",
                stacklevel=2,
            )
        return chain

    def read(
        self,
        chains: Sequence[SavedChain],
        outputs: Sequence[ArraySpec],
        limit: int | None = None,
    ) -> Result:
        """Read at most `limit` draws of each chain, with the statistics that all draws have."""
        stats = next(filter(None, (chain.stats for chain in chains)), None)
        stats = stats or stat_types(self.settings["step"])
        for chain in chains:
            stats = {name: t for name, t in stats.items() if name in (chain.stats or stats)}

        def empty(phase: str, limit: int | None) -> Trace:
            longest = max(chain.counts[phase] for chain in chains)
            shape = (len(chains), longest if limit is None else min(longest, limit))
            return Trace(
                tuple(np.zeros(shape + spec.shape, spec.dtype) for spec in outputs),
                {name: np.zeros(shape, dtype) for name, dtype in stats.items()},
                np.zeros(len(chains), np.int64),
            )

        traces = {"draws": empty("draws", limit), "warmup": empty("warmup", None)}
        for row, chain in enumerate(chains):
            for segment in chain.segments():
                for phase, draws in segment.items():
                    trace = traces[phase]
                    trace.put(row, draws.part(0, trace.stats["lp"].shape[1]))
        return Result(
            chain_ids=tuple(chain.chain_id for chain in chains),
            draws=traces["draws"],
            warmup=None if self.settings["discard_tuned_samples"] else traces["warmup"],
            states=[chain.state for chain in chains],
        )

    def _refusal(self, differences: list[str]) -> str:
        lines = differences[:_CHANGES_SHOWN]
        if len(differences) > len(lines):
            lines.append(f"and {len(differences) - len(lines)} more")
        advice = (
            "Nothing was overwritten. Undo the change to resume, or give another folder."
            if self.chain_ids()
            else "No chain has been saved there. Remove the folder, or give another."
        )
        if (then := self._environment["ppl"].partition("+")[0]) != ppl_core.__version__:
            advice += (
                f"\nIt was begun with ppl {then}. If your script is unchanged, this release treats "
                "the model in another way, which its changelog names: only that release can finish "
                "the run, but `ppl.load` opens its draws."
            )
        listed = "".join(f"\n  - {line}" for line in lines)
        return f"the checkpoint in {self.folder} belongs to a different run:{listed}\n{advice}"


def _identity_of(settings: Settings) -> dict[str, Any]:
    """Return the settings that a run cannot change: all but how many draws, and which chains."""
    step = settings.step
    options = [field.name for field in dataclasses.fields(step) if field.compare]
    return {
        "random_seed": settings.seed,
        "tune": settings.tune,
        "metric": settings.metric,
        "discard_tuned_samples": not settings.keep_warmup,
        "step": step.name,
        **{name: np.asarray(getattr(step, name)).tolist() for name in options},
    }


def _chain_ids_in(folder: Path) -> list[int]:
    names = filter(None, map(_CHAIN_NAME.fullmatch, files.names_in(folder)))
    return sorted({int(name[1]) for name in names})


def _read_run(folder: Path) -> files.Record | None:
    # In this order, because another task writes the run's file before any chain.
    has_chains = bool(_chain_ids_in(folder))
    run = files.read(folder / RUN_FILE)
    if run is None and has_chains:
        raise CheckpointError(f"{folder} has chains but no {RUN_FILE} to say what they sample")
    return run
