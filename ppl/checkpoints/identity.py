"""Whether a model and its data are those that a checkpoint was begun with.

Names, families, shapes, labels and data are compared directly. Formulas are compared twice. Their
graphs must be equal where the same script would build the same graph, which is on one release and
CPU. Everywhere, their values at two stored points must agree; that also covers Python functions.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ppl.checkpoints.fingerprints import GraphDigests, summaries_agree, summarise
from ppl.checkpoints.stored_layout import pack_layout, unpack_layout
from ppl.definition.entries import Computed, Entry, Factor, Free, Observed, Random
from ppl.distributions.shapes import now as shape_now
from ppl.lowering.points import Values
from ppl.planning.plan import Plan
from ppl.results.fit import Layout
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import FLOAT, Node
from samplers import Job
from samplers.checkpoint import Checkpoint

_PROBE_DISTANCES = (0.05, 0.5)
_ROUNDING = 1e-12
"""How far data that a script derives, with `np.log` say, may move from one CPU to another."""


def attach(
    folder: str | os.PathLike[str],
    job: Job,
    plan: Plan,
    layout: Layout,
    seeded: bool,
    initial_points: Callable[[int], np.ndarray],
) -> tuple[Job, Checkpoint]:
    """Begin a run in a folder or join the one there, and return the job with that run's seed."""
    identity = _Identity(job, plan, layout, initial_points)
    checkpoint = Checkpoint.join(
        folder,
        job.settings,
        seeded=seeded,
        describe=identity.describe,
        changes_since=identity.changes_since,
    )
    if checkpoint.seed != job.settings.seed:
        settings = dataclasses.replace(job.settings, seed=checkpoint.seed)
        points = initial_points(checkpoint.seed)
        job = dataclasses.replace(job, settings=settings, initial_points=points)
    return job, checkpoint


def _records(folder: str | os.PathLike[str], key: str) -> bool:
    try:
        return key in Checkpoint.open(folder).model
    except FileNotFoundError:
        return True


def may_integrate(folder: str | os.PathLike[str]) -> bool:
    """A run goes on as written if it was begun by a release that integrated nothing out."""
    return _records(folder, "integrated")


def may_step_reals(folder: str | os.PathLike[str]) -> bool:
    """It goes on with NUTS if that release left every continuous variable to NUTS."""
    return _records(folder, "stepped")


class _Identity:
    def __init__(
        self, job: Job, plan: Plan, layout: Layout, initial_points: Callable[[int], np.ndarray]
    ) -> None:
        self._job, self._plan, self._initial_points = job, plan, initial_points
        self._layout = pack_layout(layout)
        lowered = plan.lowered
        self._formulas: dict[str, list[Node]] = {}
        """Of each variable that the draws depend on: its density's terms, and its value."""
        for name, entry in lowered.entries.items():
            terms = lowered.all_terms([name]) if name in plan.terms else []
            has_value = name in layout.names or (terms and isinstance(entry, Free))
            if formulas := terms + ([lowered.natural(name)] if has_value else []):
                self._formulas[name] = formulas
        digest = GraphDigests()
        self._variables = {name: self._describe(name, digest) for name in self._formulas}

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, arrays = self._layout
        probes = self._new_probes()
        values = self._values_at(probes)
        model = {
            "layout": header,
            "outputs": [{"shape": spec.shape, "dtype": spec.dtype} for spec in self._job.outputs],
            "wanted": self._plan.wanted,
            "priors": self._plan.priors,
            "variables": {k: v | {"values": values[k]} for k, v in self._variables.items()},
            "unknowns": list(probes),
            "centring": self._job.centring is not None,
            "integrated": self._plan.integrated,
            "stepped": self._plan.stepped,
            "start": {"chain_ids": self._job.settings.chain_ids, "jitter": self._jitter()},
        }
        arrays = arrays | {f"probes/{n}": array for n, array in enumerate(probes.values())}
        return model, arrays | {"start": np.asarray(self._job.initial_points)}

    def changes_since(self, saved: Checkpoint) -> list[str]:
        """Word the first kind of difference found, since later kinds would only echo it."""
        before = unpack_layout(saved.model["layout"], saved.arrays)
        now = unpack_layout(*self._layout)
        for changes in (
            self._changed_variables(saved),
            _changed_data(before, now, exactly=saved.began_here),
            self._changed_shapes(saved),
            _changed_labels(before, now),
            self._changed_graphs(saved),
            self._changed_values(saved),
            self._changed_start(saved),
        ):
            if found := list(changes):
                return found
        return []

    def _describe(self, name: str, digest: GraphDigests) -> dict[str, Any]:
        lowered = self._plan.lowered
        entry = lowered.entries[name]
        parameters = entry.distribution.params if isinstance(entry, Random) else {}
        is_stepped = name in self._plan.stepped
        blocks = self._plan.blocks.blocks if self._plan.blocks else ()
        steps = "".join(f" ({x.method}, of {list(x.names)})" for x in blocks if name in x.names)
        coordinates = getattr(lowered.coordinates.get(name), "name", None)
        return {
            "kind": _kind_of(entry) + (f" with steps of its own{steps}" if is_stepped else ""),
            "coordinates": "bounded" if name in self._plan.position.bounds else coordinates,
            "shape": list(shape_now(entry.node.shape)),
            "graph": digest(*self._formulas[name]),
            "parameters": {k: digest(lowered.rewrite(x)) for k, x in parameters.items()},
        }

    def _jitter(self) -> Any:
        return np.asarray(self._job.jitter, float).tolist()

    def _new_probes(self) -> Values:
        """Stack, for each unknown, unconstrained values near the first chain's start."""
        plan, rng = self._plan, np.random.default_rng(0)
        start = plan.values_at(np.atleast_2d(self._job.initial_points)[0], self._job.inputs)
        return {
            name: np.array(
                [
                    x + distance * rng.uniform(-1, 1, x.shape) if x.dtype == FLOAT else x
                    for distance in _PROBE_DISTANCES
                ]
            )
            for name, x in start.items()
            if name in self._formulas
        }

    def _values_at(self, probes: Values) -> dict[str, list[list[float]]]:
        outputs = [x for formulas in self._formulas.values() for x in formulas]
        evaluate = Evaluator(outputs, [self._plan.lowered.values[name] for name in probes])
        summaries: dict[str, list[list[float]]] = {name: [] for name in self._formulas}
        for point in zip(*probes.values(), strict=True):
            values = iter(evaluate(*point))
            for name, formulas in self._formulas.items():
                summaries[name] += summarise([next(values) for _ in formulas])
        return summaries

    def _changed_variables(self, saved: Checkpoint) -> Iterator[str]:
        before, now = saved.model["variables"], self._variables
        entries = self._plan.lowered.entries
        changes = [f"{name!r} is gone" for name in before if name not in entries]
        for name, variable in now.items():
            if name not in before:
                changes.append(f"{name!r} is new")
            elif before[name]["kind"] != variable["kind"]:
                changes.append(f"{name!r} was {before[name]['kind']} and is now {variable['kind']}")
            elif before[name].get("coordinates") != variable["coordinates"]:
                changes.append(f"{name!r} is now sampled in other coordinates")
        integrated = saved.model.get("integrated", [])
        if not changes and integrated != self._plan.integrated:
            changes.append(
                f"the variables integrated out (`reparameterize`) were {integrated} "
                f"and are now {self._plan.integrated}"
            )
        yield from changes
        if changes:
            return
        unknowns = [name for name in self._plan.lowered.values if name in now]
        if unknowns != saved.model["unknowns"]:
            yield "the free variables are defined in another order"
        elif (kept := saved.model["layout"]["names"]) != (names := self._layout[0]["names"]):
            yield f"the variables kept (`var_names`) were {kept} and are now {names}"

    def _changed_shapes(self, saved: Checkpoint) -> Iterator[str]:
        for name, variable in self._variables.items():
            before, now = tuple(saved.model["variables"][name]["shape"]), tuple(variable["shape"])
            if before != now:
                yield f"{name!r} had shape {before} and now has {now}"

    def _changed_graphs(self, saved: Checkpoint) -> Iterator[str]:
        if saved.began_here:
            for name, variable in self._variables.items():
                if saved.model["variables"][name]["graph"] != variable["graph"]:
                    yield self._formula_change(name, saved)

    def _changed_values(self, saved: Checkpoint) -> Iterator[str]:
        unknowns = saved.model["unknowns"]
        probes = {name: saved.arrays[f"probes/{n}"] for n, name in enumerate(unknowns)}
        for name, values in self._values_at(probes).items():
            if not summaries_agree(saved.model["variables"][name]["values"], values):
                yield self._formula_change(name, saved)

    def _formula_change(self, name: str, saved: Checkpoint) -> str:
        before, now = saved.model["variables"][name]["parameters"], self._variables[name]
        changed = [k for k, digest in now["parameters"].items() if before.get(k) != digest]
        part = " and ".join(f"`{k}`" for k in changed) if saved.began_here else ""
        return f"{name!r} has other numbers, data or formulas{f' in {part}' if part else ''}"

    def _changed_start(self, saved: Checkpoint) -> Iterator[str]:
        if saved.model["start"]["jitter"] != self._jitter():
            yield "`init` asks for another jitter"
        if saved.began_here and saved.model.get("centring", False) != bool(self._job.centring):
            yield "`reparameterize` differs"
        # Another release may choose other starts; chains that have begun no longer need theirs.
        if saved.began_here:
            before = _by_chain(saved.arrays["start"], saved.model["start"]["chain_ids"])
            now = _by_chain(self._initial_points(saved.seed), self._job.settings.chain_ids)
            if any(not np.allclose(before[i], now[i], 1e-9) for i in before.keys() & now.keys()):
                yield "the initial values (`initvals`) differ"


def _by_chain(points: np.ndarray, chain_ids: Any) -> dict[int, np.ndarray]:
    rows = np.broadcast_to(points, (len(chain_ids), points.shape[-1]))
    return dict(zip(chain_ids, rows, strict=True))


def _kind_of(entry: Entry) -> str:
    if isinstance(entry, Free):
        scale = "" if entry.transform is None else f" on the {entry.transform.name} scale"
        return f"a free {type(entry.distribution).__name__}{scale}"
    if isinstance(entry, Observed):
        return f"an observed {type(entry.distribution).__name__}"
    return {Computed: "a Deterministic", Factor: "a Potential"}.get(type(entry), "a Data")


def _changed_data(before: Layout, now: Layout, exactly: bool) -> Iterator[str]:
    tolerance = 0.0 if exactly else _ROUNDING
    yield from _changed_arrays("observations", before.observed_data, now.observed_data, tolerance)
    yield from _changed_arrays("values", before.constant_data, now.constant_data, tolerance)


def _changed_labels(before: Layout, now: Layout) -> Iterator[str]:
    for name in before.dims | now.dims:
        if before.dims.get(name) != now.dims.get(name):
            yield f"{name!r} had dims {before.dims.get(name)} and now has {now.dims.get(name)}"
    both = [dim for dim in before.coords if dim in now.coords]
    old, new = ({dim: layout.coords[dim] for dim in both} for layout in (before, now))
    yield from _changed_arrays("labels", old, new, _ROUNDING)


def _changed_arrays(
    noun: str, before: Mapping[str, np.ndarray], now: Mapping[str, np.ndarray], tolerance: float
) -> Iterator[str]:
    for name in {**before, **now}:
        subject = f"the {noun} of {name!r}"
        if name not in before or name not in now:
            yield f"{subject} are {'new' if name in now else 'gone'}"
        elif before[name].shape != now[name].shape:
            yield f"{subject} had shape {before[name].shape} and now have {now[name].shape}"
        elif (differs := _differences(before[name], now[name], tolerance)).any():
            first = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
            yield (
                f"{subject} differ in {differs.sum():,} of {differs.size:,} places: "
                f"{before[name][first]} at {list(first)} is now {now[name][first]}"
            )


def _differences(before: np.ndarray, now: np.ndarray, tolerance: float) -> np.ndarray:
    kinds = {before.dtype.kind, now.dtype.kind}
    if "f" in kinds and kinds <= set("fiub"):
        scale = np.abs(before[np.isfinite(before)].astype(float)).max(initial=0)
        return np.asarray(~np.isclose(before, now, 0, tolerance * scale, equal_nan=True))
    if kinds <= set("iub") or kinds == set("OU") or len(kinds) == 1:
        return np.asarray((before != now) & ((before == before) | (now == now)))  # NaT is a label
    return np.ones(before.shape, bool)
