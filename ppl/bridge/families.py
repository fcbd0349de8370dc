"""The rows of random variables: ppl's own family where it has one, and else PyMC's formulas."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp, _logprob

from ppl import distributions as families
from ppl.bridge import idioms, simulators
from ppl.bridge.axes import elements, lean, number
from ppl.bridge.foreign import Formulas
from ppl.bridge.graphs import Row, Site, name_of
from ppl.bridge.nested import inline
from ppl.bridge.ordinal import Ordinal, ordered_form
from ppl.bridge.sparse import Sparse
from ppl.distributions.base import resize
from ppl.distributions.compound.maps import derive
from ppl.distributions.domains import Range
from ppl.distributions.leaves import distribution_of, known_value, random_leaves, random_variable
from ppl.distributions.shapes import now
from ppl_core.graph.extents import broadcast_shapes
from ppl_core.graph.node import Node, ShapeError, scalar_of

Family = Callable[..., Node]
"""`(site, *parameters, size=)` to a random tensor."""

_BY_KEYWORDS = {
    "AsymmetricLaplaceRV": "AsymmetricLaplace b kappa mu",
    "BernoulliRV": "Bernoulli p",
    "BetaBinomialRV": "BetaBinomial n alpha beta",
    "BetaClippedRV": "Beta alpha beta",
    "BetaRV": "Beta alpha beta",
    "BinomialRV": "Binomial n p",
    "CauchyRV": "Cauchy alpha beta",
    "DiracDeltaRV": "DiracDelta c",
    "DirichletMultinomialRV": "DirichletMultinomial n a",
    "DirichletRV": "Dirichlet a",
    "DiscreteUniformRV": "DiscreteUniform lower upper",
    "DiscreteWeibullRV": "DiscreteWeibull q beta",
    "ExGaussianRV": "ExGaussian mu sigma nu",
    "FlatRV": "Flat",
    "GeometricRV": "Geometric p",
    "GumbelRV": "Gumbel mu beta",
    "HalfCauchyRV": "HalfCauchy beta",
    "HalfFlatRV": "HalfFlat",
    "HalfStudentTRV": "HalfStudentT nu sigma",
    "InvGammaRV": "InverseGamma alpha beta",
    "KumaraswamyRV": "Kumaraswamy a b",
    "LaplaceRV": "Laplace mu b",
    "LogNormalRV": "LogNormal mu sigma",
    "LogisticRV": "Logistic mu s",
    "MatrixNormalRV": "MatrixNormal mu rowchol colchol",
    "MoyalRV": "Moyal mu sigma",
    "MultinomialRV": "Multinomial n p",
    "NormalRV": "Normal mu sigma",
    "ParetoRV": "Pareto alpha m",
    "PoissonRV": "Poisson mu",
    "PolyaGammaRV": "PolyaGamma h z",
    "RiceRV": "Rice b sigma",
    "SkewNormalRV": "SkewNormal mu sigma alpha",
    "SkewStudentTRV": "SkewStudentT a b mu sigma",
    "StudentTRV": "StudentT nu mu sigma",
    "TriangularRV": "Triangular lower c upper",
    "UniformRV": "Uniform lower upper",
    "VonMisesRV": "VonMises mu kappa",
    "WaldRV": "Wald mu lam alpha",
    "WeibullBetaRV": "Weibull alpha beta",
    "extras.GenParetoRV": "GenPareto mu sigma xi",
    "extras.Skellam.skellam_logp": "Skellam mu1 mu2",
}
"""ppl's family, and its names for the op's parameters."""


def _by_keywords(family: str, *names: str) -> Family:
    def make(_: Site, *parameters: Node, size: Any) -> Node:
        keywords = dict(zip(names, parameters, strict=True))
        return getattr(families, family).dist(**keywords, size=size)

    return make


def _bound(x: Node) -> Node | None:
    return None if x.is_data and np.isinf(np.asarray(known_value(x))).all() else lean(x)


def _matrix(site: Site) -> dict[str, Any]:
    return idioms.covariance(site.translator, site.op.dist_params(site.apply)[-1])


def _neighbours(W: Node | Sparse) -> Any:
    return W.as_data() if isinstance(W, Sparse) else W


def _half_normal(_: Site, loc: Node, sigma: Node, size: Any) -> Node:
    if scalar_of(loc) != 0:
        raise NotImplementedError("a shifted half normal")
    return families.HalfNormal.dist(sigma, size=size)


def _correlations(site: Site, n: Node, eta: Node, size: Any) -> Node:
    if site.op.ndim_supp != 2:
        raise NotImplementedError("PyMC 5 keeps correlations as a vector")
    return families.LKJCorr.dist(number(n), eta, size=size)


def _wishart(site: Site, nu: Node, scale: Node, size: Any) -> Node:
    form = "scale_chol" if hasattr(site.op, "fgraph") else "V"  # PyMC 5 has the matrix itself.
    return families.Wishart.dist(nu, **{form: scale}, size=size)


def _zero_sum(_: Site, sigma: Node, shape: Node, size: Any) -> Node:
    lengths = elements(lean(shape, 1))
    return families.ZeroSumNormal.dist(sigma, len(lengths), lengths, size=size)


def _extremes(_: Site, mu: Node, sigma: Node, xi: Node, size: Any) -> Node:
    """pymc-extras gives no density to a shape beyond 1, which cuts off its prior."""
    member, shapes = (
        families.GenExtreme.dist(mu, sigma, xi, size=size),
        Range(-1, 1, closed="neither"),
    )
    domains = {**families.GenExtreme.parameters, "xi": shapes}
    return random_variable(distribution_of(member).replace(parameters=domains))


_SIZED: dict[str, Family] = {
    **{name: _by_keywords(*row.split()) for name, row in _BY_KEYWORDS.items()},
    "extras.GenExtremeRV": _extremes,
    "HalfNormalRV": _half_normal,
    "CategoricalRV": lambda _, p, size: (
        families.Categorical if ordered_form(p) is None else Ordinal
    ).dist(p, size=size),
    "ExponentialRV": lambda _, scale, size: families.Exponential.dist(
        idioms.inverse(scale), size=size
    ),
    "GammaRV": lambda _, alpha, scale, size: families.Gamma.dist(
        *idioms.shape_and_rate(alpha, scale), size=size
    ),
    "NegBinomialRV": lambda _, n, p, size: families.NegativeBinomial.dist(
        **idioms.negative_binomial(n, p), size=size
    ),
    "HyperGeometricRV": lambda _, good, bad, n, size: families.HyperGeometric.dist(
        good + bad, good, n, size=size
    ),
    "TruncatedNormalRV": lambda _, mu, sigma, lower, upper, size: families.TruncatedNormal.dist(
        mu, sigma, lower=_bound(lower), upper=_bound(upper), size=size
    ),
    "InterpolatedRV": lambda _, x, pdf, cdf, size: families.Interpolated.dist(x, pdf, size=size),
    "MvNormalRV": lambda s, mu, _, size: families.MvNormal.dist(mu, **_matrix(s), size=size),
    "MvStudentTRV": lambda s, nu, mu, _, size: families.MvStudentT.dist(
        nu, mu=mu, **_matrix(s), size=size
    ),
    "KroneckerNormalRV": lambda _, mu, sigma, *covs, size: families.KroneckerNormal.dist(
        mu, covs, sigma=None if scalar_of(sigma) == 0 else sigma, size=size
    ),
    "CARRV": lambda _, mu, W, alpha, tau, is_valid, size: families.CAR.dist(
        mu, _neighbours(W), alpha, tau, size=size
    ),
    "ICARRV": lambda _, W, sigma, stdev, size: families.ICAR.dist(
        _neighbours(W), sigma, stdev, size=size
    ),
    "StickBreakingWeightsRV": lambda _, alpha, K, size: families.StickBreakingWeights.dist(
        alpha, number(K), size=size
    ),
    "ZeroSumNormalRV": _zero_sum,
    "LKJCorrRV": _correlations,
    "WishartRV": _wishart,
}
"""Families whose op has a size and plain parameters."""


def _sized(site: Site, family: Family) -> Node:
    op, translate = site.op, site.translator
    pairs = list(zip(map(translate, op.dist_params(site.apply)), op.ndims_params, strict=True))
    size = translate(op.size_param(site.apply))
    if size is None:
        size = broadcast_shapes([(), *[x.shape[: len(x.shape) - ndim] for x, ndim in pairs]])
    else:
        size = elements(size)
    return family(site, *[lean(x, ndim) for x, ndim in pairs], size=size)


_INFLATED = {
    "Poisson": families.ZeroInflatedPoisson,
    "Binomial": families.ZeroInflatedBinomial,
    "NegativeBinomial": families.ZeroInflatedNegativeBinomial,
}
_HURDLES = {
    "Poisson": families.HurdlePoisson,
    "NegativeBinomial": families.HurdleNegativeBinomial,
    "Gamma": families.HurdleGamma,
    "LogNormal": families.HurdleLogNormal,
}


def _mixture(site: Site, _: None, weights: Node, *components: Node) -> Node:
    """PyMC makes its zero-inflated and hurdle families as mixtures with a point mass."""
    first, rest = map(distribution_of, (components[0], components[-1]))
    if len(components) == 2 and isinstance(first, families.DiracDelta):
        size, known = rest.batch_shape, _INFLATED
        if name_of(type(site.op)) == "_HurdleRV":
            known = _HURDLES
            rest = distribution_of(rest.params["dist"]) if rest.is_discrete else rest
        other, psi = map(lean, elements(weights))
        family = known.get(type(rest).__name__)
        if family and scalar_of(first.params["c"]) == 0 and other is 1 - psi:
            return family.dist(psi, **rest.params, size=size)
    return families.Mixture.dist(weights, list(components) if components[1:] else components[0])


def _truncated(site: Site, *inputs: Any) -> Node:
    base = site.op.base_rv_op.make_node(*site.apply.inputs[:-2]).default_output()
    return families.Truncated.dist(site.translator(base), _bound(inputs[-2]), _bound(inputs[-1]))


def _random_walk(_: Site, start: Node, step: Node, steps: Node) -> Node:
    """PyMC gives both components a first axis, for time."""
    start, step = [resize(x, distribution_of(x).batch_shape[1:]) for x in (start, step)]
    return families.RandomWalk.dist(start, step, steps)


def _autoregression(site: Site, rho: Node, sigma: Node, start: Node, steps: Node, _: None) -> Node:
    order = {"ar_order": site.op.ar_order, "constant": site.op.constant_term}
    size = start.shape[:-1]
    return families.AR.dist(rho, sigma, init_dist=start, steps=steps, **order, size=size)


def _garch(_: Site, *inputs: Any) -> Node:
    *parameters, start, steps, _ = inputs
    return families.GARCH11.dist(*parameters, steps=steps, size=start.shape)


def _stochastic_equation(site: Site, start: Node, steps: Node, *inputs: Any) -> Node:
    def sde_fn(*values: Node) -> list[Node]:
        own = [pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in values]
        translate = site.translator.inside(own, values)
        return [lean(translate(pt.as_tensor(x))) for x in site.op.sde_fn(*own)]

    dt = site.translator(pt.as_tensor(site.op.dt))
    return families.EulerMaruyama.dist(
        dt, sde_fn, inputs[:-1], init_dist=start, steps=steps, size=start.shape
    )


def _with_total_size(_: Site, rv: Node, *totals: Node | None) -> Node | None:
    """If it scales the density, the model takes PyMC's formula."""
    pairs = zip(totals, now(rv.shape), strict=True)
    return rv if all(total is None or number(total) == n for total, n in pairs) else None


def _from_draws(site: Site, *inputs: Any) -> Node:
    """A `CustomDist` with only a `dist`, whose density ppl may derive as PyMC does."""
    if not site.op.inline_logprob:
        raise NotImplementedError("it has a `logp` of its own")
    drawn = inline(site, *inputs)[site.apply.default_output().index]
    return derive(drawn, random_leaves([x for x in inputs if isinstance(x, Node)]))


_COMPOUND: dict[str, Row] = {
    "MixtureRV": _mixture,
    "_HurdleRV": _mixture,
    "CensoredRV": lambda _, x, *bounds: families.Censored.dist(x, *map(_bound, bounds)),
    "TruncatedRV": _truncated,
    "RandomWalkRV": _random_walk,
    "AutoRegressiveRV": _autoregression,
    "GARCH11RV": _garch,
    "EulerMaruyamaRV": _stochastic_equation,
    "_LKJCholeskyCovRV": lambda _, rng, n, eta, sd_dist: families.LKJCholeskyCov.dist(
        eta, number(n), sd_dist, compute_corr=False
    ),
    "CustomSymbolicDistRV": _from_draws,
}
"""Families whose shape comes from the distributions that they hold."""


def _name_in_table(kind: type) -> str:
    """A subclass may have another density, so only the class itself counts.

    A `CustomDist` of pymc-extras is known by its `logp`, since anyone may give theirs its name.
    """
    is_custom = name_of(kind.__mro__[1]) == "CustomSymbolicDistRV"
    source = (
        inspect.getclosurevars(_logprob.dispatch(kind)).nonlocals.get("logp") if is_custom else kind
    )
    if getattr(source, "__module__", "").startswith("pymc_extras."):
        return f"extras.{source.__qualname__}"  # type: ignore[union-attr]
    return name_of(kind.__mro__[is_custom]) or ""


def _native(site: Site, inputs: tuple[Any, ...]) -> Node | None:
    name = _name_in_table(type(site.op))
    try:
        if name in _SIZED:
            return _sized(site, _SIZED[name])
        return _COMPOUND[name](site, *inputs) if name in _COMPOUND else None
    except ShapeError:
        raise
    except (NotImplementedError, TypeError, ValueError):
        return None  # ppl's family takes less than PyMC's.


def _random_variable(site: Site, *inputs: Any) -> list[Node | None]:
    """Variables that one op draws together have a meaning only in their model."""
    drawn = [x for x in site.apply.outputs if hasattr(x.type, "dtype")]
    rv = _native(site, inputs)
    if rv is None and len(drawn) == 1:
        rv = Formulas(site.translator, drawn).alone()
    return [rv if x in drawn else None for x in site.apply.outputs]


def _graph_or_variable(site: Site, *inputs: Any) -> list[Any]:
    """A graph may have a density of its own, as a marginalized one of pymc-extras does."""
    return (_random_variable if isinstance(site.op, MeasurableOp) else inline)(site, *inputs)


ROWS: dict[str, Row] = {
    "OpFromGraph": _graph_or_variable,
    "MinibatchRandomVariable": _with_total_size,
    "RandomVariable": _random_variable,
    "SimulatorRV": lambda site, *_: [None, _sized(site, simulators.translated)],
}
