"""Distributions with a share of extra zeros. `psi` is the probability of the other part."""

from __future__ import annotations

from typing import Any

from ppl.distributions import density
from ppl.distributions.base import Distribution, Size
from ppl.distributions.compound.components import component_logp
from ppl.distributions.compound.truncated import Truncated
from ppl.distributions.continuous import Gamma, LogNormal
from ppl.distributions.discrete import Binomial, NegativeBinomial, Poisson
from ppl.distributions.domains import Range, component, natural, unit_interval
from ppl.distributions.leaves import distribution_of
from ppl.distributions.noise import Noise
from ppl_core import ops
from ppl_core.graph.node import INT, Node, constant

_ZERO = constant(0)


class _ExtraZeros(Distribution):
    """0 with probability `1 - psi`, and otherwise a draw from `rest`."""

    parameters = {"psi": unit_interval, "rest": component}

    @classmethod
    def _around(cls, psi: Any, rest: Node, **kwargs: Any) -> Node:
        return cls.create({"psi": psi, "rest": rest}, **kwargs)

    def logcdf(self, value: Node, psi: Node, rest: Node) -> Node:
        return ops.logaddexp(ops.log1p(-psi), ops.log(psi) + density.logcdf(rest, value))

    def logccdf(self, value: Node, psi: Node, rest: Node) -> Node:
        return ops.log(psi) + density.logccdf(rest, value)

    def support_point(self, psi: Node, rest: Node) -> Node:
        mean = psi * density.support_point(rest)
        return ops.rint(mean) if self.is_discrete else mean

    def draw(self, noise: Noise, size: Size, psi: Node, rest: Node) -> Node:
        return ops.where(noise.uniform(size) < psi, noise.component(rest, size), 0)


class _ZeroInflated(_ExtraZeros):
    support = natural
    dtype = INT

    def logp(self, value: Node, psi: Node, rest: Node) -> Node:
        log_psi = ops.log(psi)
        zero = ops.logaddexp(ops.log1p(-psi), log_psi + component_logp(rest, _ZERO))
        return ops.where(ops.equal(value, 0), zero, log_psi + component_logp(rest, value))


class _ContinuousHurdle(_ExtraZeros):
    support = Range(0)
    has_point_mass = True

    def default_transform(self) -> None:
        return None

    def is_point_mass(self, value: Node, psi: Node, rest: Node) -> Node:
        return ops.equal(value, 0)

    def logp(self, value: Node, psi: Node, rest: Node) -> Node:
        is_zero = ops.equal(value, 0)
        positive = ops.log(psi) + component_logp(rest, ops.where(is_zero, 1.0, value))
        return ops.where(is_zero, ops.log1p(-psi), positive)


class _CountHurdle(_ExtraZeros):
    """Its `rest` is truncated below 1."""

    support = natural
    dtype = INT

    @classmethod
    def _around(cls, psi: Any, rest: Node, **kwargs: Any) -> Node:
        return super()._around(psi, Truncated.dist(rest, lower=1), **kwargs)

    def logp(self, value: Node, psi: Node, rest: Node) -> Node:
        # The mass above 0 comes from that at 0, which spares the truncation's incomplete integral.
        counts = distribution_of(rest).params["dist"]
        above_zero = ops.log1mexp(component_logp(counts, _ZERO))
        positive = ops.log(psi) + component_logp(counts, value) - above_zero
        return ops.where(ops.equal(value, 0), ops.log1p(-psi), positive)


class ZeroInflatedPoisson(_ZeroInflated):
    """A Poisson count with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(cls, psi: Any, mu: Any, **kwargs: Any) -> Node:
        return cls._around(psi, Poisson.dist(mu), **kwargs)


class ZeroInflatedBinomial(_ZeroInflated):
    """A binomial count with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(cls, psi: Any, n: Any, p: Any, **kwargs: Any) -> Node:
        return cls._around(psi, Binomial.dist(n, p), **kwargs)


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """A negative binomial count with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(
        cls,
        psi: Any,
        mu: Any = None,
        alpha: Any = None,
        p: Any = None,
        n: Any = None,
        **kwargs: Any,
    ) -> Node:
        return cls._around(psi, NegativeBinomial.dist(mu=mu, alpha=alpha, p=p, n=n), **kwargs)


class HurdlePoisson(_CountHurdle):
    """A Poisson count that is not 0 with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(cls, psi: Any, mu: Any, **kwargs: Any) -> Node:
        return cls._around(psi, Poisson.dist(mu), **kwargs)


class HurdleNegativeBinomial(_CountHurdle):
    """A negative binomial count that is not 0 with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(
        cls,
        psi: Any,
        mu: Any = None,
        alpha: Any = None,
        p: Any = None,
        n: Any = None,
        **kwargs: Any,
    ) -> Node:
        return cls._around(psi, NegativeBinomial.dist(mu=mu, alpha=alpha, p=p, n=n), **kwargs)


class HurdleGamma(_ContinuousHurdle):
    """A gamma value with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(
        cls,
        psi: Any,
        alpha: Any = None,
        beta: Any = None,
        mu: Any = None,
        sigma: Any = None,
        **kwargs: Any,
    ) -> Node:
        return cls._around(psi, Gamma.dist(alpha=alpha, beta=beta, mu=mu, sigma=sigma), **kwargs)


class HurdleLogNormal(_ContinuousHurdle):
    """A log-normal value with probability `psi`, and otherwise 0."""

    @classmethod
    def dist(cls, psi: Any, mu: Any = 0, sigma: Any = None, tau: Any = None, **kwargs: Any) -> Node:
        return cls._around(psi, LogNormal.dist(mu=mu, sigma=sigma, tau=tau), **kwargs)
