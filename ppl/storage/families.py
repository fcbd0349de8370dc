"""The families that a file may name, and what each holds beside its parameters."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from typing import Any

from ppl import distributions
from ppl.distributions.base import Distribution
from ppl.distributions.compound.custom import CustomDist
from ppl.distributions.compound.maps import Mapped
from ppl.distributions.compound.running import RunningSum
from ppl.distributions.constraints import Constraint
from ppl.distributions.multivariate.neighbours import Neighbours
from ppl.distributions.timeseries.emissions import ByState
from ppl.distributions.timeseries.scanned import Scanned, Step
from ppl.storage import custom, forms
from ppl.storage.domains import DOMAIN, TRANSFORM, write_transform
from ppl.storage.forms import (
    ARRAY,
    COUNT,
    DTYPE,
    EXTENT,
    FLAG,
    NODE,
    NUMBER,
    TEXT,
    VALUE,
    WHOLE,
    Form,
    attributes,
    by_name,
    listed,
    optional,
    record,
)
from ppl.storage.functions import FUNCTION
from ppl.storage.values import NotStorableError
from ppl_core.graph.node import ExtentSlot
from ppl_core.graph.variables import variable

_PUBLIC = """
    AR AsymmetricLaplace Bernoulli Beta BetaBinomial Binomial CAR Categorical Cauchy Censored
    ChiSquared CustomDist DensityDist DiracDelta Dirichlet DirichletMultinomial DiscreteUniform
    DiscreteWeibull EulerMaruyama ExGaussian Exponential Flat GARCH11 Gamma GaussianRandomWalk
    Geometric Gumbel HalfCauchy HalfFlat HalfNormal HalfStudentT HiddenMarkov HurdleGamma
    HurdleLogNormal HurdleNegativeBinomial HurdlePoisson HyperGeometric ICAR Interpolated
    IntervalCensored
    InverseGamma KroneckerNormal Kumaraswamy LKJCholeskyCov LKJCorr Laplace LinearGaussianStateSpace
    LogNormal Logistic LogitNormal MatrixNormal Mixture Moyal Multinomial MvGaussianRandomWalk
    MvNormal MvStudentT MvStudentTRandomWalk NegativeBinomial Normal NormalMixture OrderedLogistic
    OrderedMultinomial OrderedProbit Pareto Poisson PolyaGamma RandomWalk Rice SkewNormal
    SkewStudentT StickBreakingWeights StudentT Triangular Truncated TruncatedNormal Uniform VonMises
    Wald Weibull Wishart ZeroInflatedBinomial ZeroInflatedNegativeBinomial ZeroInflatedPoisson
    ZeroSumNormal GenExtreme GenPareto Gompertz LogLogistic Skellam Tweedie
"""
FAMILIES: dict[str, type[Distribution]] = {
    **{name: getattr(distributions, name) for name in _PUBLIC.split()},
    "Mapped": Mapped,
    "RunningSum": RunningSum,
    "Scanned": Scanned,
    "ByState": ByState,
    # Only translated models have it, so it is in a layer above this one. It needs no PyMC.
    "Ordinal": pkgutil.resolve_name("ppl.bridge.ordinal:Ordinal"),
    "OwnContinuous": custom.OwnContinuous,
    "OwnDiscrete": custom.OwnDiscrete,
}
_NAMES = {family: name for name, family in FAMILIES.items()}


def _neighbours(weights: Any, columns: Any, starts: Any) -> Neighbours:
    from scipy import sparse

    matrix = sparse.csr_array((weights, columns, starts), shape=(len(starts) - 1,) * 2)
    matrix.check_format()
    return Neighbours(matrix)


def _on_own_leaves(step: Step) -> tuple[Any, ...]:
    """Its leaves only hold places, but may be tensors of the model that this one is a copy of."""
    groups = [
        [x if isinstance(x.attr, ExtentSlot) else variable(None, x.shape, x.dtype) for x in group]
        for group in (step.rows, step.carries, step.fixed)
    ]
    rewrite = step.on(*[x for group in groups for x in group])
    return rewrite(step.drawn), *groups, [rewrite(x) for x in step.updates]


_AREAS = record(
    lambda areas: attributes("data", "indices", "indptr")(areas.matrix),
    _neighbours,
    weights=ARRAY,
    columns=ARRAY,
    row_starts=ARRAY,
)
_NODES, _NAMES_OF_PARAMETERS = listed(NODE), listed(TEXT)
_STEP = record(
    _on_own_leaves, Step, drawn=NODE, rows=_NODES, states=_NODES, fixed=_NODES, updates=_NODES
)
_MAPS = forms.one_of(
    *("shift", "negative", "scale", "power", "odd power", "reciprocal", "abs", "exp", "expm1"),
    *("log", "log1p", "sigmoid", "softplus", "tanh", "sinh", "arcsinh"),
)

Options = dict[str, tuple[str, Form]]
"""By stored name, the attribute of an instance and its form."""
_CUSTOM: Options = {
    "formulas": ("functions", custom.FORMULAS),
    "argument_ndims": ("argument_ndims", listed(COUNT)),
    "summed_ndim": ("summed_ndim", COUNT),
    "no_density": ("refusal", TEXT),
}
_OWN: Options = {"class_name": ("class_name", TEXT), "formulas": ("formulas", by_name(FUNCTION))}
OPTIONS: dict[str, Options] = {
    "AR": {"ar_order": ("order", COUNT), "constant": ("has_constant", FLAG)},
    "ByState": {"states": ("states", COUNT)},
    **dict.fromkeys(("CAR", "ICAR"), {"W": ("areas", _AREAS)}),
    **dict.fromkeys(("CustomDist", "DensityDist"), _CUSTOM),
    "EulerMaruyama": {"sde_fn": ("sde_fn", FUNCTION)},
    "HiddenMarkov": {
        "by_time": ("by_time", _NAMES_OF_PARAMETERS),
        "at_start": ("at_start", _NAMES_OF_PARAMETERS),
        "columns": ("has_columns", FLAG),
    },
    "Interpolated": {"x_points": ("knots", ARRAY), "pdf_points": ("heights", ARRAY)},
    **dict.fromkeys(("LKJCholeskyCov", "LKJCorr", "Wishart"), {"n": ("n", COUNT)}),
    "LinearGaussianStateSpace": {
        "by_time": ("by_time", _NAMES_OF_PARAMETERS),
        "state_shape": ("state_shape", listed(COUNT)),
        "state_names": ("state_names", optional(listed(VALUE))),
        "stationary": ("is_settled", ARRAY),
        "vague": ("vague", NUMBER),
    },
    "Mapped": {"function": ("kind", _MAPS)},
    **dict.fromkeys(("OwnContinuous", "OwnDiscrete"), _OWN),
    "RunningSum": {"axis": ("axis", WHOLE)},
    "Scanned": {"step": ("step", _STEP)},
    "Truncated": {"max_n_steps": ("max_n_steps", COUNT)},
}
COMMON: Options = {
    "parameters": ("params", by_name(NODE)),
    "batch_shape": ("batch_shape", listed(EXTENT)),
    "event_shape": ("event_shape", listed(EXTENT)),
    # These are stored only for a member that differs in them from its family.
    "dtype": ("dtype", DTYPE),
    "support": ("support", DOMAIN),
    "domains": ("parameters", by_name(DOMAIN)),
}
_WITH_FUNCTIONS: dict[type, Callable[..., Distribution]] = {
    CustomDist: custom.with_calls,
    distributions.DensityDist: custom.with_calls,
    distributions.EulerMaruyama: custom.with_sde_call,
}


def _known_family(family: type) -> type | None:
    """A subclass that only builds members in its own way has those of its base."""
    for kind in family.__mro__:
        if kind in _NAMES:
            return kind
        if any(not k.startswith("__") and k not in ("dist", "define") for k in vars(kind)):
            return None
    return None


def write_distribution(writer: Any, distribution: Distribution, example: Any) -> dict[str, Any]:
    """`example` is its observations, if it has any."""
    family, member = _known_family(type(distribution)), distribution
    if family is None:
        member = custom.own_member(distribution, example)
        family = type(member)
    elif family in _WITH_FUNCTIONS:
        member = _WITH_FUNCTIONS[family](distribution, example)
    name, held = _NAMES[family], dict(vars(member))
    constraint = held.pop("constraint", None)
    stored = {"family": name}
    for key, (attribute, form) in (COMMON | OPTIONS.get(name, {})).items():
        if attribute in held:
            stored[key] = form.write(writer, held.pop(attribute))
    if held:
        raise NotStorableError(f"a file cannot hold the `{next(iter(held))}` of a {name}")
    if constraint is not None:
        transforms = (constraint.default, constraint.extra)
        stored["transforms"] = [write_transform(writer, x, distribution) for x in transforms]  # type: ignore[assignment]
    return stored


def read_distribution(reader: Any, stored: Any) -> Distribution:
    name = stored["family"]
    forms.expect(name in FAMILIES, name, "the name of a family")
    options = OPTIONS.get(name, {})
    held = {
        attribute: form.read(reader, stored[key])
        for key, (attribute, form) in (COMMON | options).items()
        if key in stored or key not in ("dtype", "support", "domains")
    }
    if "transforms" in stored:
        held["constraint"] = Constraint(*listed(TRANSFORM).read(reader, stored["transforms"]))
    member = object.__new__(FAMILIES[name]).replace(**held)
    unknown = member.params.keys() - member.parameters.keys()
    forms.expect(not unknown, unknown, f"parameters of a {name}")
    return member.named() if isinstance(member, custom.Own) else member
