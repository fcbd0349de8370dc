"""`find_MAP`: the mode of the posterior density of the variables as they are written."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl import options
from ppl.approximations import objective as objectives
from ppl.approximations.objective import Objective
from ppl.approximations.refinement import in_own_units, past_saddles
from ppl.context import model_to_read
from ppl.definition.entries import Computed, Free
from ppl.errors import ConvergenceWarning, SamplingError, user_stacklevel
from ppl.lowering.bounded import BoundedPosition
from ppl.lowering.points import Values
from ppl.lowering.terms import Lowered, Position
from ppl.model.core import Model
from ppl.planning.arguments import ArgumentCheck
from ppl.planning.black_boxes import in_words, underived
from ppl.planning.plan import drawn_afterwards, named_in, start_from
from ppl.planning.plateaus import off_plateaus
from ppl.planning.starts import jittered, usable_start
from ppl.results import container
from ppl.results.layout import layout_of
from ppl_core import ops
from ppl_core.compile import Program
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.node import Node, constant
from ppl_core.graph.walk import substitute, variables_of

# How many derivatives each of SciPy's methods takes. "hessp" is a Hessian times a vector.
_METHODS = {
    **dict.fromkeys(("Nelder-Mead", "Powell", "COBYLA", "COBYQA"), ()),
    **dict.fromkeys(("L-BFGS-B", "BFGS", "CG", "TNC", "SLSQP"), ("jac",)),
    **dict.fromkeys(("Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"), ("jac", "hessp")),
    **dict.fromkeys(("dogleg", "trust-exact"), ("jac", "hess")),
}
_OF_MINIMIZE = ("bounds", "constraints", "tol", "callback")
_OLDER_NAMES = {"start": "initvals", "seed": "random_seed", "maxeval": "maxiter"}
_ABOUT_VALUES = ("bounds", "constraints", "callback", "minimizer_kwargs")
_MOST_EVALUATIONS = 15_000
"""SciPy's limit for L-BFGS-B, which is the length of the progress bar."""


def find_MAP(
    method: Any = "L-BFGS-B",
    *,
    vars: Sequence[Any] | None = None,
    use_grad: bool | None = None,
    use_hess: bool | None = None,
    use_hessp: bool | None = None,
    initvals: Mapping[Any, Any] | None = None,
    jitter: bool | None = None,
    jitter_max_retries: int = 10,
    random_seed: Any = None,
    progressbar: bool | str = True,
    compute_hessian: bool = False,
    return_inferencedata: bool = False,
    idata_kwargs: Mapping[str, Any] | None = None,
    model: Model | None = None,
    **optimizer_kwargs: Any,
) -> Any:
    """Find a local maximum of the posterior density, without the Jacobians of transforms.

    Returns a dict with every free variable, its transformed value and every deterministic.

    Parameters
    ----------
    method
        A method of `scipy.optimize.minimize`, or "basinhopping".
    vars
        The variables to move; by default the continuous ones. Others stay at their start.
    use_grad, use_hess, use_hessp
        Which derivatives SciPy is given; by default those that the method can use.
    initvals, jitter, jitter_max_retries, random_seed
        The start, and whether to move it at random by up to 1 on the unconstrained scale.
    return_inferencedata, compute_hessian, idata_kwargs
        Return an ArviZ result of one draw, whose group `fit` may hold the inverse Hessian.
    optimizer_kwargs
        For SciPy, such as `maxiter` and `tol`. `return_raw=True` returns its result as well.
    """
    model = model_to_read(model, check=True)
    given = {"initvals": initvals, "random_seed": random_seed} | optimizer_kwargs
    if isinstance(method, Mapping):
        given["start"], method = method, "L-BFGS-B"
    for old, new in _OLDER_NAMES.items():
        if (value := given.pop(old, None)) is not None:
            if given.get(new) is not None:
                raise ValueError(f"`{old}` is an older name of `{new}`: give only one")
            given[new] = value
    machinery = ("backend", "compile_kwargs", "progressbar_theme")
    options.dismiss("find_MAP", {name: given.pop(name, None) for name in machinery})
    extras = options.check_idata_kwargs(idata_kwargs, "include_transformed")
    by_default = (idata_kwargs or {}).get("include_transformed", not return_inferencedata)
    transformed = given.pop("include_transformed", by_default)
    return_raw = given.pop("return_raw", False)
    rng = np.random.default_rng(options.resolve_seed(given.pop("random_seed")))
    tries = options.check_count("jitter_max_retries", jitter_max_retries, 0) + 1
    method = _method_named(method, "basinhopping")

    chosen = start_from(model, model.lowered, initvals := given.pop("initvals"))
    start = chosen.values(int(rng.integers(2**63)))
    # SciPy's bounds, callbacks and the Hessian are about PyMC's value variables.
    is_plain = compute_hessian or not given.keys().isdisjoint(_ABOUT_VALUES) or vars is not None
    objective = _Partial(model, vars, start, named_in(model.lowered, initvals), is_plain)
    if compute_hessian:
        objective.check_hessian()
    with objective.working("find_MAP", _MOST_EVALUATIONS, progressbar):
        x = objective.first
        if jitter:
            x = jittered(objective.logp, x, objective.is_continuous, tries, rng)
        if not math.isfinite(objective.logp(x)):
            raise objectives.no_start(model.lowered, start, objective.terms)
        wanted = {"jac": use_grad, "hess": use_hess, "hessp": use_hessp}
        raw = _optimise(objective, x, method, wanted, given, rng)
        covariance = np.linalg.inv(objective.precision(raw.x)) if compute_hessian else None

    values = objective.values(raw.x)
    objective.arguments.at([values])
    if not is_plain:
        raw.x = np.concatenate([values[name].ravel() for name in objective.position.values])
    point = _point(model, values, transformed)
    result = _result(model, point, extras, raw, covariance) if return_inferencedata else point
    return (result, raw) if return_raw else result


class _Partial(Objective):
    """A function of some variables, with the others held. Discrete ones come last, and round."""

    def __init__(
        self, model: Model, variables: Any, start: Values, held: set[str], is_plain: bool
    ) -> None:
        lowered, self._start = model.lowered, start
        moved = _free_names(model, variables)
        # Unknowns that only predict would otherwise count as observations of their start.
        left_out = drawn_afterwards(lowered) - set(moved if variables is not None else ())
        self.terms = [name for name in lowered.terms if name not in left_out]

        terms = lowered.all_terms(self.terms, jacobian=False)

        def compiled() -> tuple[Position, Program, ArgumentCheck, dict[str, str]]:
            position = (Position if is_plain else BoundedPosition)(lowered, left_out)
            blamed = underived(lowered, terms, start)
            program = position.density([ops.stop_gradient(x) for x in terms] if blamed else terms)
            return position, program, ArgumentCheck(lowered, self.terms), blamed

        key = (find_MAP, frozenset(left_out), is_plain)
        position, program, self.arguments, self.underived = model.kept(key, compiled)
        self.arguments.near(start)
        super().__init__(program.bind().load())
        held = held | (start.keys() - moved)
        self.position = position
        self._packed = position.pack(off_plateaus(lowered, self.terms, start, held))
        inputs = [start[name] for name in position.discrete]
        self._packed = usable_start(self._packed, self.kernel, inputs, position, terms, held)
        self._columns = np.array(
            [i for k, s in position.spans.items() if k in moved for i in range(s.start, s.stop)],
            int,
        )
        self.discrete = [name for name in position.discrete if name in moved]
        counts = [start[name].ravel() for name in self.discrete]
        self.first = np.concatenate([self._packed[self._columns], *counts])
        self.is_continuous = np.arange(len(self.first)) < len(self._columns)
        if not self.first.size:
            raise SamplingError("there are no continuous free variables to optimise")

    def _unflatten(self, x: np.ndarray) -> tuple[np.ndarray, Values]:
        packed, used = self._packed.copy(), len(self._columns)
        packed[self._columns] = x[:used]
        discrete = {name: self._start[name] for name in self.position.discrete}
        for name in self.discrete:
            held = discrete[name]
            discrete[name] = np.rint(x[used : used + held.size]).astype(int).reshape(held.shape)
            used += held.size
        return packed, discrete

    def _put(self, x: np.ndarray, inputs: Sequence[np.ndarray]) -> None:
        packed, discrete = self._unflatten(x)
        for buffer, value in zip(inputs, [packed, *discrete.values()], strict=True):
            buffer[:] = np.ravel(value)

    def _slope(self, gradient: np.ndarray) -> np.ndarray:
        return np.pad(gradient[self._columns], (0, len(self.first) - len(self._columns)))

    def values(self, x: np.ndarray) -> Values:
        packed, discrete = self._unflatten(x)
        return self._start | self.position.unpack(packed) | discrete

    def check_hessian(self) -> None:
        if self.discrete:
            raise ValueError(f"the discrete variables {self.discrete} have no Hessian")
        if self.underived:
            raise ValueError(f"there is no Hessian, since {in_words(self.underived)}")
        objectives.check_hessian_size(len(self.first), 'use "L-BFGS-B", without a Hessian')


def _free_names(model: Model, variables: Any) -> list[str]:
    """Name the free variables that `vars` are, or are computed from."""
    lowered = model.lowered
    if variables is None:
        return list(Position(lowered).values)
    own = {x.name: name for name, x in lowered.values.items()}
    names = []
    for key in variables if isinstance(variables, list | tuple) else [variables]:
        given = own.get(key.name if isinstance(key, Node) else key)
        entry = model.entry(given or key)
        if isinstance(entry, Free):
            names.append(entry.name)
        else:
            names += [own[x.name] for x in variables_of([lowered.natural(entry.name)])]
    return names


def _method_named(name: Any, *others: str) -> str:
    known = {method.lower(): method for method in (*_METHODS, *others)}
    if not isinstance(name, str) or name.lower() not in known:
        raise ValueError(f"`method` must be one of {list(known.values())}, not {name!r}")
    return known[name.lower()]


def _arguments(
    objective: _Partial, method: str, wanted: Mapping[str, bool | None], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the keywords of `minimize`."""
    if (objective.discrete or objective.underived) and _METHODS[method]:
        reason = (
            f"{objective.discrete} have no gradient"
            if objective.discrete
            else in_words(objective.underived)
        )
        message = f"{reason}, so Powell's method replaces {method}"
        warnings.warn(message, stacklevel=user_stacklevel())
        method = "Powell"
    takes = _METHODS[method]
    if "hessp" in takes and (wanted["hess"] or wanted["hessp"] is False):
        takes = ("jac", "hess")
    takes = tuple(name for name in takes if wanted[name] is not False)
    if "hess" in takes:
        objective.check_hessian()
    derivatives = {"jac": True, "hess": objective.precision, "hessp": objective.curvature}
    settings = dict(objectives.LBFGS_OPTIONS) if method == "L-BFGS-B" and "tol" not in given else {}
    settings |= {k: v for k, v in given.items() if k not in (*_OF_MINIMIZE, "options")}
    return {
        "method": method,
        "options": settings | given.get("options", {}),
        **{name: derivatives[name] for name in takes},
        **{name: given[name] for name in _OF_MINIMIZE if name in given},
    }


def _optimise(
    objective: _Partial,
    x: np.ndarray,
    method: str,
    wanted: Mapping[str, bool | None],
    given: dict[str, Any],
    rng: np.random.Generator,
) -> Any:
    from scipy import optimize

    hops = method == "basinhopping"
    inner = dict(given.pop("minimizer_kwargs", {})) if hops else given
    if hops:
        method = _method_named(inner.pop("method", "L-BFGS-B"))
    arguments = _arguments(objective, method, wanted, inner)
    is_smooth = "jac" in arguments and not {"bounds", "constraints"} & set(arguments)

    def finish(end: Any) -> Any:
        """A search may stop short. Limits that the user set must hold, though."""
        return in_own_units(objective, end) if is_smooth and not given else end

    def climb(start: np.ndarray) -> Any:
        return finish(optimize.minimize(objective.loss("jac" in arguments), start, **arguments))

    if hops:
        loss = objective.loss("jac" in arguments)
        raw = finish(optimize.basinhopping(loss, x, minimizer_kwargs=arguments, seed=rng, **given))
    else:
        raw = climb(x)
    if not objective.underived and (objective.is_level(raw.x) if is_smooth else raw.success):
        raw = past_saddles(objective, raw, climb, objective.is_continuous)
    if not (objective.is_level(raw.x) if is_smooth else raw.success):
        warnings.warn(
            f"find_MAP did not reach a smooth maximum (SciPy: {raw.message}). Try a larger "
            "`maxiter`, other `initvals` or another `method`. The density may have none, as when "
            "a hierarchy's scale can shrink to 0, or have it on a boundary or at a kink",
            ConvergenceWarning,
            stacklevel=user_stacklevel(),
        )
    return raw


def _point(model: Model, values: Values, transformed: bool) -> dict[str, np.ndarray]:
    lowered: Lowered = model.lowered
    outputs = {str(x.name): x for x in lowered.values.values()} if transformed else {}
    for entry in (*model.of_kind(Free), *model.of_kind(Computed)):
        outputs[entry.name] = lowered.natural(entry.name)
    leaves = {x: constant(values[name]) for name, x in lowered.values.items()}
    known = {k: x for k, x in outputs.items() if set(leaves).issuperset(variables_of([x]))}
    arrays = Evaluator(substitute(list(known.values()), leaves))()
    return {name: np.array(array) for name, array in zip(known, arrays, strict=True)}


def _result(
    model: Model, point: Values, extras: Mapping[str, Any], raw: Any, covariance: np.ndarray | None
) -> Any:
    import xarray

    layout = layout_of(model, point, extras)
    labeller, leading = layout.labeller(), {"chain": range(1), "draw": range(1)}
    one_draw = {name: array[None, None] for name, array in point.items()}
    fit = xarray.Dataset({"mean_vector": ("rows", raw.x)})
    if covariance is not None:
        fit["covariance_matrix"] = ("rows", "columns"), covariance
    figures = {name: x for name, x in raw.items() if np.isscalar(x)}
    return container.pack(
        {
            "posterior": labeller.dataset(one_draw, leading, container.attributes(*leading)),
            "fit": fit,
            "optimizer_result": xarray.Dataset(figures | {"x": ("variables", raw.x)}),
            "observed_data": labeller.dataset(layout.observed_data),
            "constant_data": labeller.dataset(layout.constant_data),
        }
    )
