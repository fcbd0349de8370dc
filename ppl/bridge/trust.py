"""Holding a translation to PyMC's own log density and gradient, before anything is sampled."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pymc
import pytensor
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import FunctionGraph, ancestors
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.random.type import RandomType

from ppl.bridge.callbacks import NO_GRADIENT
from ppl.bridge.differences import known_difference, largest_offset, rounding_allowance, tolerance
from ppl.bridge.interpreting import (
    by_position,
    has_dims,
    interpreter,
    quietly,
    stabilise,
    without_dims,
)
from ppl.bridge.models import Translation
from ppl.errors import TranslationError, user_stacklevel
from ppl.lowering.functions import log_density
from ppl.lowering.points import Start, Values
from ppl.model.core import Model
from ppl.smc.simulators import simulators_of, without_simulators
from ppl_core import ops
from ppl_core.derivatives import grad
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import FLOAT

_JITTERS = (0.2, 0.7, 0.05, 0.01, 0.0)
"""How far each point lies from the initial one. The later ones stand in for any that fail."""
_POINTS = 2
_STEP = 1e-5


def is_pymc_model(model: Any) -> bool:
    return isinstance(model, getattr(pymc.model.core, "BaseModel", pymc.Model))


def translate(source: Any, check: bool) -> Model:
    source = pymc.modelcontext(source)
    if not is_pymc_model(source):
        raise TypeError(f"expected a pymc.Model, not {type(source).__name__}")
    translation = Translation(source)
    if check and source.free_RVs:
        try:
            Comparison(translation, rewritten=False).run()
        except Exception:  # PyMC's graph may need its own rewrites, which take longer.
            Comparison(translation, rewritten=True).run()
    return translation.model


def adopt(model: Any, check: bool) -> Any:
    source = pymc.Model.get_context(error_if_none=False) if model is None else model
    return translate(source, check) if is_pymc_model(source) else model


def _pymc_terms(source: Any, rewritten: bool, simulated: Collection[str]) -> dict[str, Any]:
    """Return each term of its log density, and each deterministic that draws nothing."""
    variables = list(dict.fromkeys(source.basic_RVs + source.potentials))  # PyMC 5 may repeat one.
    variables = [x for x in variables if x.name not in simulated]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        terms = source.logp(variables, sum=False)
    graphs = dict(zip(variables, terms, strict=True))
    values = source.replace_rvs_by_values(source.deterministics)
    graphs |= {k: x for k, x in zip(source.deterministics, values, strict=True) if not _draws(x)}
    plain = [by_position(x, k.type.dims if has_dims(k) else ()) for k, x in graphs.items()]
    graph = FunctionGraph(outputs=without_dims(plain), clone=True, copy_inputs=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    if rewritten:
        stabilise(graph)
    return {x.name: term for x, term in zip(graphs, graph.outputs, strict=True)}


def _draws(x: Any) -> bool:
    return any(isinstance(y.type, RandomType) for y in ancestors([x]))


class Comparison:
    """Evaluates both models in NumPy, so that nothing is compiled."""

    def __init__(self, translation: Translation, rewritten: bool) -> None:
        self._translation, self._source = translation, translation.source
        model = translation.model
        if simulated := simulators_of(model):  # whose terms are random
            model = without_simulators(model)
        self._lowered = lowered = model.lowered
        self._theirs = _pymc_terms(self._source, rewritten, simulated)
        names = list(lowered.terms)
        terms = log_density(model, names, jacobian=True, summed=False)
        self._ours = {name: lowered.natural(name) for name in self._theirs if name not in names}
        self._ours |= dict(zip(names, terms, strict=True))
        for name, last in translation.joint.items():
            if name != last:
                self._theirs[last] = self._theirs[last].sum() + self._theirs.pop(name).sum()
                self._ours[last] = ops.sum(self._ours[last]) + ops.sum(self._ours.pop(name))
        self._inputs = {rv.name: self._source.rvs_to_values[rv] for rv in self._source.free_RVs}
        self._function = interpreter(list(self._inputs.values()), list(self._theirs.values()))
        self._continuous = [name for name, x in lowered.values.items() if x.dtype == FLOAT]
        self._tolerances = {name: tolerance(x) for name, x in self._theirs.items()}
        self._excused: dict[str, str] = {}
        self._offsets: dict[str, np.ndarray] = {}

    def run(self) -> None:
        rng, sound = np.random.default_rng(0), set(self._lowered.terms)
        start = Start(self._lowered).values(rng)
        points, failure = [], None
        for jitter in _JITTERS:
            point = self._moved(start, self._direction(start, rng), jitter)
            try:
                theirs = self._pymc_at(point)
            except (ArithmeticError, AssertionError, ValueError) as error:
                failure = error
                continue
            sound &= set(self._compare_terms(point, theirs))
            points.append(
                (all(np.isfinite(theirs.get(x, 0)).all() for x in self._lowered.terms), point)
            )
            if sum(is_finite for is_finite, _ in points) == _POINTS:
                break
        if failure is not None and not points:
            raise failure
        names = [name for name in self._ours if name in sound]
        self._compare_gradients(points[0][1], self._direction(start, rng), names)
        for name in sorted(self._translation.restricted):
            self._excused[name] = "its `transform` restricts the variable itself"
        for name, reason in self._excused.items():
            message = f"ppl's density of {name!r} is not PyMC's: {reason}"
            warnings.warn(message, stacklevel=user_stacklevel())

    def _direction(self, point: Values, rng: np.random.Generator) -> Values:
        return {name: rng.uniform(-1, 1, np.shape(point[name])) for name in self._continuous}

    def _moved(self, point: Values, direction: Values, length: float) -> Values:
        return point | {name: point[name] + length * step for name, step in direction.items()}

    def _pymc_at(self, point: Values) -> dict[str, np.ndarray]:
        values = quietly(self._function, *[point[name] for name in self._inputs])
        return dict(zip(self._theirs, values, strict=True))

    def _ppl_at(self, nodes: Sequence[Any], point: Values) -> list[np.ndarray]:
        return evaluate(nodes, {x: point[name] for name, x in self._lowered.values.items()})

    def _compare_terms(self, point: Values, theirs: dict[str, np.ndarray]) -> Iterator[str]:
        """Raise for a term that differs without a reason, and yield those that plainly agree."""
        ours = self._ppl_at(list(self._ours.values()), point)
        for name, a in zip(self._ours, ours, strict=True):
            b, entry = theirs[name], self._lowered.entries[name]
            a, b = (a, b) if a.shape == b.shape else (np.sum(a), np.sum(b))
            a, b = np.asarray(a, FLOAT), np.asarray(b, FLOAT)
            with np.errstate(all="ignore"):
                gap = np.where(a == b, 0.0, a - b)
                offset = np.where(abs(gap) < largest_offset(entry), gap, np.nan)
                first = self._offsets.get(name, offset)
                self._offsets[name] = offset = np.where(np.isnan(first), offset, first)
                gap = np.nan_to_num(abs(gap - np.nan_to_num(offset)), nan=np.inf, posinf=np.inf)
                excess = gap - self._tolerances[name] * (1 + np.nan_to_num(abs(b), posinf=0))
                fails = excess > rounding_allowance(entry, a, b)
            if np.isfinite(b).all() and (excess <= 0).all():
                yield name
            if not fails.any() or name in self._translation.restricted:
                continue
            if reason := known_difference(entry):
                self._excused[name] = reason
                continue
            at = np.unravel_index(np.argmax(fails), np.shape(fails))
            place = f" at index {[int(k) for k in at]}" if at else ""
            what = "log density" if name in self._lowered.terms else "value"
            _refuse(name, what + place, a[at], b[at])

    def _compare_gradients(self, point: Values, direction: Values, names: Sequence[str]) -> None:
        """A difference of PyMC's densities is quick. Where that is off, its gradient decides."""
        slope = self._ppl_slope(names, point, direction)
        if slope is None:
            return
        ahead, behind = [self._pymc_at(self._moved(point, direction, h)) for h in (_STEP, -_STEP)]
        with np.errstate(all="ignore"):
            slopes = [np.sum(ahead[name] - behind[name]) / (2 * _STEP) for name in names]
        room = np.dot([self._tolerances[name] for name in names], 1 + np.abs(slopes))
        if abs(slope - sum(slopes)) <= room:
            return
        for name, estimate in zip(names, slopes, strict=True):
            ours = self._ppl_slope([name], point, direction)
            if ours is None or self._is_near(name, ours, estimate):
                continue
            theirs = self._pymc_slope(name, point, direction)
            if np.isfinite([ours, theirs]).all() and not self._is_near(name, ours, theirs):
                _refuse(name, "slope in a random direction", ours, theirs)

    def _is_near(self, name: str, a: float, b: float) -> bool:
        return abs(a - b) <= 100 * self._tolerances[name] * (1 + abs(b))

    def _ppl_slope(self, names: Sequence[str], point: Values, direction: Values) -> float | None:
        if not (names and direction):
            return None
        total = ops.sum(ops.stack([ops.sum(self._ours[name]) for name in names]))
        try:
            gradients = grad(total, [self._lowered.values[name] for name in direction])
        except NotImplementedError:
            return None
        return _along(self._ppl_at(gradients, point), direction)

    def _pymc_slope(self, name: str, point: Values, direction: Values) -> float:
        wrt = [self._inputs[name] for name in direction]
        try:
            gradients = pytensor.grad(self._theirs[name].sum(), wrt, disconnected_inputs="ignore")
        except NO_GRADIENT:
            return np.nan
        function = interpreter(list(self._inputs.values()), gradients)
        return _along(quietly(function, *[point[name] for name in self._inputs]), direction)


def _along(gradients: Sequence[np.ndarray], direction: Values) -> float:
    return float(sum(map(np.vdot, gradients, direction.values())))


def _refuse(name: str, what: str, ours: Any, theirs: Any) -> None:
    raise TranslationError(
        f"ppl and PyMC disagree on {name!r}: near the initial point, its {what} is {ours:.10g} in "
        f"ppl and {theirs:.10g} in PyMC. Please report it. To sample in spite of it, give "
        "`ppl.sample` the model from `ppl.from_pymc(model, check=False)`"
    )
