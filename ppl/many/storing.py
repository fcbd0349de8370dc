"""A checkpoint of many fits: the outcome of each data set that has been fitted.

`datasets/example.npz` has one data set, by whose plan the model is recognised in `run.npz`. Each
`fits-*.npz` has some outcomes. No file is ever changed, so several tasks may share a folder.
"""

from __future__ import annotations

import dataclasses
import hashlib
import math
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppl import checkpoints
from ppl.errors import user_stacklevel
from ppl.many.datasets import Dataset
from ppl.many.fitter import Order
from ppl.many.gathering import Gathering
from ppl.many.keys import Key, index_of
from ppl.many.outcomes import Outcome
from ppl.many.results import Fits
from ppl.many.variants import Variant
from ppl.sampling.extras import POINTWISE
from samplers.checkpoint import Checkpoint, files
from samplers.checkpoint.folder import RUN_FILE
from samplers.errors import CheckpointError

_FOLDER, _EXAMPLE, _PREFIX = "datasets", "example.npz", "fits-"
_SECONDS_BETWEEN_SAVES = 2.0
_MOST_BYTES = 64 << 20

Tree = Mapping[str, Mapping[str, np.ndarray]]


def _packed(trees: Sequence[Tree]) -> tuple[list[Any], dict[str, np.ndarray]]:
    """Lay arrays end to end, by dtype. Users' names stay in the account of where each lies."""
    pools: dict[str, list[np.ndarray]] = {}
    ends: dict[str, int] = {}

    def place(array: np.ndarray) -> list[Any]:
        pool = array.dtype.str[1:]
        start = ends.get(pool, 0)
        ends[pool] = start + array.size
        pools.setdefault(pool, []).append(array.ravel())
        return [pool, start, *array.shape]

    places = [{g: {k: place(x) for k, x in named.items()} for g, named in t.items()} for t in trees]
    return places, {pool: np.concatenate(parts) for pool, parts in pools.items()}


def _unpacked(places: Any, pools: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    def array(pool: str, start: int, *shape: int) -> np.ndarray:
        return pools[pool][start : start + math.prod(shape)].reshape(shape).copy()

    return {g: {name: array(*x) for name, x in named.items()} for g, named in places.items()}


def _tree_of(dataset: Dataset) -> Tree:
    labels = {dim: x for dim, (_, x) in dataset.resizing.items() if x is not None}
    lengths = {dim: np.array(length) for dim, (length, _) in dataset.resizing.items()}
    return {"values": dataset.values, "lengths": lengths, "labels": labels}


def _digests(dataset: Dataset) -> list[str]:
    """Hash the data exactly, and in single precision, which another CPU's rounding leaves alone."""
    exact, rough = hashlib.sha256(), hashlib.sha256()
    for group, named in _tree_of(dataset).items():
        for name, x in sorted(named.items()):
            title = ascii((group, name, x.shape)).encode()
            exact.update(title + x.tobytes())
            with np.errstate(over="ignore"):
                rough.update(title + (x.astype("f4") if x.dtype.kind == "f" else x).tobytes())
    return [exact.hexdigest()[:16], rough.hexdigest()[:16]]


def _asked(order: Order) -> dict[str, Any]:
    settings, extras = order.request.settings, order.request.extras
    asked = {"draws": settings.draws, "chains": list(settings.chain_ids)}
    asked["summaries_only"] = order.summaries_only  # type: ignore[assignment]
    return asked | {name: str(extras.get(name, False)) for name in POINTWISE}


def _stored(folder: Path) -> Iterator[tuple[dict[str, Any], Outcome]]:
    """Yield each outcome, after its entry in the file's header."""
    names = [x for x in files.names_in(folder) if x.startswith(_PREFIX) and x.endswith(".npz")]
    for name in sorted(names):
        try:
            record = files.read(folder / name)
        except files.DamagedFile as error:
            warnings.warn(
                f"{error}, so its data sets count as not fitted", stacklevel=user_stacklevel()
            )
            continue
        assert record
        dims = {name: tuple(axes) for name, axes in record.header["dims"].items()}
        for entry in record.header["fits"]:
            groups = _unpacked(entry["arrays"], record.arrays)
            yield entry, Outcome(Key.from_json(entry["key"]), groups, entry["diagnostics"], dims)


def _first_usable(order: Order, datasets: Sequence[Dataset]) -> Dataset:
    errors = []
    for dataset in datasets:
        try:
            Variant(order.model, order.request, dataset)
        except Exception as error:
            errors.append(error)
        else:
            return dataset
    raise errors[0]


class Store:
    """Begins a checkpoint, or joins one of the same run. Its `order` has the run's seed."""

    def __init__(
        self, folder: Any, order: Order, datasets: Sequence[Dataset], seeded: bool
    ) -> None:
        self.folder = files.as_folder(folder)
        self._folder = self.folder / _FOLDER
        if files.read(self.folder / RUN_FILE):
            raise CheckpointError(f"{self.folder} has a run of `sample`: give another folder")
        saved = self._join(order, example := self._example(order, datasets), seeded)
        # The example hides the model's own values of what it replaces, which others may keep.
        own = {name: order.model.written[name].node.attr.value.eval() for name in example.values}
        self._datasets = {x.key: x._replace(values=own | x.values) for x in datasets}
        settings = dataclasses.replace(order.request.settings, seed=saved.seed)
        self.order = order._replace(request=dataclasses.replace(order.request, settings=settings))
        self._is_exact = saved.began_here
        self._pending: list[Outcome] = []
        self._bytes, self._saved_at = 0, time.monotonic()

    def _example(self, order: Order, datasets: Sequence[Dataset]) -> Dataset:
        path, asked = self._folder / _EXAMPLE, _asked(order)
        if not (record := files.read(path)):
            (places,), pools = _packed([_tree_of(_first_usable(order, datasets))])
            files.publish(path, {"asked": asked, "arrays": places}, pools)
            record = files.await_file(path)  # It may be another task's.
        for name, before in record.header["asked"].items():
            if before != asked[name]:
                raise CheckpointError(
                    f"the checkpoint in {self.folder} belongs to a different run: {name} was "
                    f"{before} and is now {asked[name]}. Undo that, or give another folder."
                )
        tree = _unpacked(record.header["arrays"], record.arrays)
        resizing = {k: (int(n), tree["labels"].get(k)) for k, n in tree["lengths"].items()}
        return Dataset(Key(0), tree["values"], resizing)

    def _join(self, order: Order, example: Dataset, seeded: bool) -> Checkpoint:
        try:
            variant = Variant(order.model, order.request, example)
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"the checkpoint in {self.folder} belongs to a model with other data: {error}"
            ) from error
        job, plan = variant.job(order.request.settings.seed), variant.plan

        def points(seed: int) -> np.ndarray:
            return variant.job(seed).initial_points

        return checkpoints.attach(self._folder, job, plan, plan.layout, seeded, points)[1]

    def outcomes(self) -> Iterator[Outcome]:
        """Read those of this call's data sets."""
        which = 0 if self._is_exact else 1
        for entry, outcome in _stored(self._folder):
            if (dataset := self._datasets.get(outcome.key)) is None:
                continue
            if _digests(dataset)[which] != entry["digests"][which]:
                raise CheckpointError(
                    f"the checkpoint in {self.folder} has a fit of {outcome.key!r} to other data. "
                    "Nothing was overwritten. Give the new data another key, or another folder."
                )
            yield outcome

    def add(self, outcomes: Sequence[Outcome]) -> None:
        """Save from time to time. Failures are not saved, so the next call tries them again."""
        for outcome in outcomes:
            if outcome.error is None:
                self._pending.append(outcome)
                self._bytes += outcome.nbytes
        if self._bytes > _MOST_BYTES or time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._bytes = self._pending, [], 0
        if pending:
            places, pools = _packed([x.groups for x in pending])
            fits = [
                {"key": x.key.to_json(), "arrays": own, "diagnostics": x.diagnostics}
                | {"digests": _digests(self._datasets[x.key])}
                for x, own in zip(pending, places, strict=True)
            ]
            dims = {name: axes for x in pending for name, axes in x.dims.items()}
            path = self._folder / f"{_PREFIX}{os.urandom(8).hex()}.npz"
            files.publish(path, {"fits": fits, "dims": dims}, pools)
        self._saved_at = time.monotonic()


def holds_fits(folder: str | os.PathLike[str]) -> bool:
    return (files.as_folder(folder) / _FOLDER / _EXAMPLE).exists()


def load_fits(folder: str | os.PathLike[str]) -> Fits:
    """Return what `sample_many(checkpoint=...)` has saved so far, in the order of the keys."""
    path = files.as_folder(folder) / _FOLDER
    seed, asked = Checkpoint.open(path).seed, files.await_file(path / _EXAMPLE).header["asked"]
    outcomes = list({outcome.key: outcome for _, outcome in _stored(path)}.values())
    keys = [outcome.key for outcome in outcomes]
    gathering = Gathering([keys[k] for k in index_of(keys).argsort()])
    while outcomes:
        gathering.add(outcomes.pop())
    return gathering.fits(seed, asked["chains"], asked["draws"])
