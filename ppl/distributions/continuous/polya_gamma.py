"""The Pólya-Gamma distribution of Polson, Scott and Windle (2013).

The usual series for its density alternates, and cancels to nothing in the right tail or for a large
h. Here the density and the CDF invert the Laplace transform, cosh(sqrt(s / 2)) ** -h when z is 0.
The path is a parabola through the saddle point and around the poles, along which the integrand
falls like a Gaussian, so a fixed midpoint rule keeps its digits in both tails.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.distributions.base import Continuous, Size
from ppl.distributions.continuous.skewed import Wald
from ppl.distributions.domains import positive, real
from ppl.distributions.forward import draw_component
from ppl.distributions.noise import SMALLEST
from ppl_core import ops
from ppl_core.graph.node import Node, constant
from ppl_core.ops import special

_POLE = math.pi**2 / 2
"""The transform's first pole is at minus this. Points of the path are measured from there."""
_SPACING = 0.26
_NODES = (np.arange(24) + 0.5) * _SPACING
"""In widths of the Gaussian."""
_MOST_JUMPS, _TERMS = 200, 200


def _focus(x: Node, h: Node) -> Node:
    """How far the saddle point is from the pole, or further if the rule needs that."""
    mean = x / h
    steep = 0.125 / mean
    focus, power = (1 + steep) / mean, (1 + 2 * steep) / (1 + steep)
    for _ in range(4):
        w = ops.sqrt(0.5 * abs(focus - _POLE)) + 1e-30
        rest = 0.5 * focus / (math.pi / 2 + w)
        tangent = ops.where(focus > _POLE, ops.tanh(w), ops.sin(w) / ops.sin(rest))
        focus = focus * (tangent / (4 * w * mean)) ** power
    return ops.maximum(focus, 3 / x)


class _Path:
    """The points focus (1 + i u)², with the log of the integrand as its `size` and `phase`.

    The integral does not depend on the path, so no gradient goes through the choice of it.
    """

    def __init__(self, x: Node, h: Node) -> None:
        self.focus = ops.stop_gradient(_focus(x, h))
        self.width = ops.stop_gradient(1 / ops.sqrt(self.focus * x))
        focus, u = self.focus[..., None], self.width[..., None] * constant(_NODES)
        self.real, self.imag = focus * (1 - u * u), 2 * focus * u

        # cosh(sqrt(s / 2)) is sin(p + i q), with p + i q = π / 2 - sqrt(-s / 2).
        across, up = 0.5 * (_POLE - self.real), 0.5 * self.imag
        large = ops.sqrt(0.5 * (ops.sqrt(across * across + up * up) + abs(across)))
        small = 0.5 * up / large
        a, q = ops.where(across > 0, large, small), ops.where(across > 0, small, large)
        p = (0.5 * self.real - q * q) / (math.pi / 2 + a)
        p = ops.where(a > 1, p, math.pi / 2 - a)
        decay, sine = ops.exp(-2 * q), ops.sin(p)
        real, imag = 2 * decay * sine * sine - ops.expm1(-2 * q), -decay * ops.sin(2 * p)
        log_cosh = q - math.log(2) + 0.5 * ops.log(real * real + imag * imag)
        angle = a + ops.arctan2(imag, real)

        size = x[..., None] * self.real - h[..., None] * log_cosh
        peak = ops.stop_gradient(ops.max(size, [size.ndim - 1]))
        self.log_scale = peak + ops.log(self.focus * self.width * (2 * _SPACING / math.pi))
        phase = x[..., None] * self.imag - h[..., None] * angle
        height, cos, sin = ops.exp(size - peak[..., None]), ops.cos(phase), ops.sin(phase)
        self.terms = height * (cos - u * sin), height * (sin + u * cos)


def _log_tilt(x: Node, h: Node, z: Node) -> Node:
    return h * (ops.logaddexp(0.5 * z, -0.5 * z) - math.log(2)) - 0.5 * z * z * x


def _log_tail(x: Node, h: Node, z: Node, upper: bool) -> Node:
    """The integrand gains a pole, whose effect on the midpoint rule has a closed form."""
    path, pole = _Path(x, h), _POLE + 0.5 * z * z
    across, (real, imag) = path.real - pole[..., None], path.terms
    total = ((real * across + imag * path.imag) / (across**2 + path.imag**2)).sum(-1)
    log_scale = path.log_scale + _log_tilt(x, h, z) - _POLE * x
    clearance = (1 - ops.sqrt(pole / path.focus)) / path.width
    side = ops.where(clearance > 0, 1.0, -1.0)
    log_residue = -ops.softplus(side * clearance * (2 * math.pi / _SPACING))
    residue = ops.where(abs(clearance) < 4, ops.exp(log_residue - log_scale), 0.0)
    near = ops.minimum(log_scale + ops.log(abs(side * total + residue)), 0.0)

    # Far to the left the phases lose their digits, and the series needs only its first term.
    slope, root = ops.where(z < 0, -z, z), ops.sqrt(x)
    direct, mirrored = (special.log_ndtr(way * slope * root - 0.5 * h / root) for way in (1, -1))
    first_term = h * ops.softplus(-slope) + ops.logaddexp(direct, mirrored + h * slope)
    is_early = (120 * x < h + 1) & (direct < -50)
    near = ops.where(is_early, first_term, near)
    return ops.where((is_early | (clearance > 0)) ^ upper, near, ops.log1mexp(near))


def _draw_jumps(rng: np.random.Generator, h: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Exactly: the Lévy measure is an inverse Gaussian's plus a finite one, drawn by thinning."""
    rate, bound = _POLE + 0.5 * z * z, 1.27
    total = h * np.array(draw_component(Wald.dist(1 / np.sqrt(8 * rate), h / 4), rng, h.shape))
    counts = rng.poisson(bound * h * np.sqrt(np.pi / rate))
    for turn in range(counts.max(initial=0)):
        (going,) = np.nonzero(counts > turn)
        x = np.maximum(rng.standard_gamma(0.5, going.size) / rate[going], SMALLEST)
        # Jacobi's theta function, by whichever of its series ends at once.
        rise = np.expm1(_POLE * np.minimum(x, 1))
        near = (rise - 2 * (1 + rise) * (np.exp(-0.5 / x) - np.exp(-2 / x))) / math.sqrt(8 * np.pi)
        far = np.sqrt(x) * (1 + np.exp(-8 * _POLE * x) + np.exp(-24 * _POLE * x))
        height = np.where(x < 0.12, near, far - 1 / math.sqrt(8 * np.pi))
        total[going] += x * (rng.random(going.size) * bound * x < height)
    return total


def _draw_series(rng: np.random.Generator, h: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The defining sum of gamma variables, with one more for the rest's mean and variance."""
    c = z / (2 * np.pi)
    total = sum(rng.standard_gamma(h) / ((k + 0.5) ** 2 + c * c) for k in range(_TERMS))
    c = np.maximum(np.abs(c), 0.01)
    mean = np.arctan(c / _TERMS) / c
    scale = (1 - _TERMS / (_TERMS**2 + c * c) / mean) / (2 * c * c)
    return (total + scale * rng.standard_gamma(h * mean / scale)) / (2 * np.pi**2)


class PolyaGamma(Continuous):
    """The Pólya-Gamma distribution with shape `h` and tilt `z`."""

    parameters = {"h": positive, "z": real}
    support = positive

    @classmethod
    def dist(cls, h: Any = 1.0, z: Any = 0.0, **kwargs: Any) -> Node:
        return cls.create({"h": h, "z": z}, **kwargs)

    def logp(self, value: Node, h: Node, z: Node) -> Node:
        path = _Path(value, h)
        inverted = path.log_scale + ops.log(abs(path.terms[0].sum(-1))) - _POLE * value
        first_term = (h - 1.5) * math.log(2) + ops.log(h) - 1.5 * ops.log(value)
        first_term -= h * h / (8 * value) + 0.5 * math.log(math.pi)
        return ops.where(120 * value < h + 1, first_term, inverted) + _log_tilt(value, h, z)

    def logcdf(self, value: Node, h: Node, z: Node) -> Node:
        return _log_tail(value, h, z, upper=False)

    def logccdf(self, value: Node, h: Node, z: Node) -> Node:
        return _log_tail(value, h, z, upper=True)

    def support_point(self, h: Node, z: Node) -> Node:
        return h * ops.where(ops.equal(z, 0.0), 0.25, ops.tanh(0.5 * z) / (2 * z))

    def random(self, rng: np.random.Generator, size: Size, h: Any, z: Any) -> np.ndarray:
        h, z = np.broadcast_to(h, size), np.broadcast_to(z, size)
        draws, is_slow = np.empty(size), h > _MOST_JUMPS * np.hypot(1, z / np.pi)
        for chosen, draw in ((~is_slow, _draw_jumps), (is_slow, _draw_series)):
            if chosen.any():
                draws[chosen] = draw(rng, h[chosen], z[chosen])
        return np.maximum(draws, SMALLEST)
