"""Random numbers as pure functions of integer keys.

Their C is in `ppl_generator.h` and `ppl_rejection.h`, which explain the methods. The NumPy rules
take the same steps, and so give the same numbers up to rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.ops import special_gamma
from ppl_core.ops.call import Call, CallSite
from ppl_core.ops.elementwise import Elementwise, as_float, elementwise, flat
from ppl_core.ops.shape import broadcast_together, fill_batches

GOLDEN = 0x9E3779B97F4A7C15 - 2**64
"""The step from one key of a sequence to the next."""
LEAP = 0xD1342543DE82EF95 - 2**64
"""The step from one sequence to another."""
_MOST_ATTEMPTS, _KEYS_PER_ATTEMPT = 200, 3
_SMALL_MEAN, _MOST_COUNTED = 16, 80
_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9, 0, -1)]

Attempt = Callable[..., np.ndarray]
"""`(keys, *parameters)` to draws, which are negative where they are rejected."""


def scrambled(keys: Any) -> np.ndarray:
    """Return the 64 random bits of each key. They can be keys in turn."""
    z = np.array(keys, INT).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(factor)
    z ^= z >> np.uint64(31)
    return z.view(INT)


def _uniform(keys: np.ndarray) -> np.ndarray:
    z = scrambled(keys).view(np.uint64)
    z >>= np.uint64(12)
    z |= np.uint64(0x3FF0000000000000)
    return z.view(FLOAT) - (1 - 2.0**-53)


def _sine(keys: np.ndarray) -> np.ndarray:
    angle = (_uniform(keys) - 0.5) * math.pi
    square = angle * angle
    total = square * _SINE_SERIES[0]
    for coefficient in _SINE_SERIES[1:]:  # in a third of the time of NumPy's sine
        total += coefficient
        total *= square
    return angle * (total + 1)


def _later(keys: np.ndarray, count: int) -> np.ndarray:
    return np.add(keys, np.multiply(count, LEAP))


def _normal(keys: np.ndarray) -> np.ndarray:
    return np.sqrt(-2 * np.log(_uniform(keys))) * _sine(_later(keys, 1))


def _keys_only(dtypes: Sequence[str]) -> Sequence[str]:
    if FLOAT in dtypes:
        raise TypeError("a key must be an integer")
    return [INT]


def _of_key(name: str, rule: Callable[..., np.ndarray], cost: float) -> Elementwise:
    fields: Any = {"result": FLOAT, "typing": _keys_only, "header": "ppl_generator.h"}
    return elementwise(name, rule, flat, cost=cost, **fields)


uniform = _of_key("random_uniform", _uniform, 16)
"""Strictly between 0 and 1."""
sine = _of_key("random_sine", _sine, 30)
"""Of a uniform angle."""
normal = _of_key("random_normal", _normal, 75)


def _try_gamma(keys: np.ndarray, shape: np.ndarray) -> np.ndarray:
    x, d = _normal(keys), shape - 1 / 3
    t = x / (3 * np.sqrt(d))
    bound, root = 0.5 * x * x + d * (3 * (np.log1p(t) - t) - t * t * (3 + t)), 1 + t
    return np.where(np.log(_uniform(_later(keys, 2))) < bound, d * (root * root * root), -1)


def _try_von_mises(keys: np.ndarray, kappa: np.ndarray) -> np.ndarray:
    u, sine = _uniform(keys), _sine(_later(keys, 1))
    least = 0.5 + 0.5 / (np.sqrt(1 + 4 * kappa * kappa) + 2 * kappa)
    square = least * (1 - u) * (1 + u) * sine * sine / (u * u) / (least + 2 * kappa)
    c = least + 2 * kappa * square / (1 + square)
    return np.where(_uniform(_later(keys, 2)) < c * np.exp(1 - c), np.sqrt(square), -1)


def _count_up(
    keys: np.ndarray, mass: np.ndarray, odds: np.ndarray, left: Any, fall: int
) -> np.ndarray:
    count, level = np.zeros(keys.shape), _uniform(keys) - mass
    for k in range(_MOST_COUNTED):
        if not (goes_on := level > 0).any():
            break
        count += goes_on
        mass *= odds * (1 / (k + 1)) * (left - fall * k)
        level -= mass
    return np.where(level > 0, -1, count)


def _try_small_poisson(keys: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return _count_up(keys, np.exp(-mean), mean, 1, 0)


def _try_small_binomial(keys: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return _count_up(keys, np.exp(n * np.log1p(-p)), p / (1 - p), n, 1)


def _log_scaled_mass(k: np.ndarray, mean: np.ndarray) -> np.ndarray:
    x = k + 1
    gap, rest = x - mean, special_gamma.stirling_series(x)
    if (is_small := x < special_gamma.LARGE).any():
        x = x[is_small]
        formula = (x - 0.5) * np.log(x) - x + special_gamma.HALF_LOG_2PI
        rest[is_small] = special_gamma.gammaln(x) - formula
    return gap - k * np.log1p(gap / mean) - rest


def _under_hat(
    keys: np.ndarray, a: np.ndarray, b: np.ndarray, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    u = _uniform(keys) - 0.5
    inverse = 1 / (0.5 - np.abs(u))
    level = _uniform(_later(keys, 1)) / (a * inverse * inverse + b)
    return np.floor((2 * a * inverse + b) * u + centre), level


def _try_poisson(keys: np.ndarray, mean: np.ndarray) -> np.ndarray:
    b = 0.931 + 2.53 * np.sqrt(mean)
    k, level = _under_hat(keys, 0.02483 * b - 0.059, b, mean + 0.445)
    level *= 1.1239 + 1.1328 / (b - 3.4)
    bound = _log_scaled_mass(np.where(k >= 0, k, mean), mean)
    return np.where(np.log(level * level * (2 * math.pi) * (k + 1)) <= 2 * bound, k, -1)


def _try_binomial(keys: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    mean = n * p
    others, spread, mode = n - mean, np.sqrt(mean * (1 - p)), np.floor(mean + p)
    b = 1.15 + 2.53 * spread
    found, level = _under_hat(keys, 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5)
    is_inside = (found >= 0) & (found <= n)
    k = np.where(is_inside, found, mode)
    level *= (2.83 + 5.1 / b) * spread
    bound = _log_scaled_mass(k, mean) + _log_scaled_mass(n - k, others)
    bound -= _log_scaled_mass(mode, mean) + _log_scaled_mass(n - mode, others)
    scale = (k + 1) * (n - k + 1) / ((mode + 1) * (n - mode + 1))
    return np.where(is_inside & (np.log(level * level * scale) <= 2 * bound), k, -1)


def _by_mean(mean: np.ndarray) -> np.ndarray:
    return ((mean >= 0) & (mean < 2.0**100)) * (2 - (mean < _SMALL_MEAN))


def _by_trials(n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return ((p >= 0) & (p <= 0.5) & (n >= 0) & (n == np.floor(n))) * _by_mean(n * p)


def _by_shape(shape: np.ndarray) -> np.ndarray:
    return (shape >= 1) & (shape < np.inf)


def _by_concentration(kappa: np.ndarray) -> np.ndarray:
    return (kappa >= 0) & (kappa < 1e300)


class Sampler(Call):
    """A row that draws each element by rejection. It gives floats, and NaN for bad parameters."""

    def __call__(self, *inputs: Any, attr: Any = None) -> Node:
        keys, *parameters = inputs
        return super().__call__(*broadcast_together(keys, *map(as_float, parameters)))


def _sampler(name: str, choice: Callable[..., np.ndarray], *attempts: Attempt) -> Sampler:
    def rule(_: None, *arrays: np.ndarray) -> np.ndarray:
        keys, *parameters = [np.ravel(x) for x in arrays]
        draws, methods = np.full(keys.shape, np.nan), choice(*parameters)
        for method, attempt in enumerate(attempts, 1):
            (left,) = np.nonzero(methods == method)
            for turn in range(_MOST_ATTEMPTS):
                if not left.size:
                    break
                own = _later(keys[left], turn * _KEYS_PER_ATTEMPT)
                found = draws[left] = attempt(own, *[x[left] for x in parameters])
                left = left[found < 0]
        return draws.reshape(np.shape(arrays[0]))

    def site(node: Node) -> CallSite:
        size = node.static_size
        return CallSite(f"ppl_{name}", "ppl_rejection.h", sizes=(size,), cost=400 * size)

    return Sampler(
        name,
        lambda _, keys, *parameters: (keys.shape, FLOAT),
        rule,
        batch=lambda node, inputs, batched: node.with_inputs(fill_batches(inputs, batched)),
        site=site,
        case_ndim=0,
    )


gamma = _sampler("random_gamma", _by_shape, _try_gamma)
"""`gamma(keys, shape)`, for a shape of at least 1."""
von_mises = _sampler("random_von_mises", _by_concentration, _try_von_mises)
"""`von_mises(keys, kappa)`: the tangent of half the angle from the mode, with no sign."""
poisson = _sampler("random_poisson", _by_mean, _try_small_poisson, _try_poisson)
"""`poisson(keys, mean)`."""
binomial = _sampler("random_binomial", _by_trials, _try_small_binomial, _try_binomial)
"""`binomial(keys, n, p)`, for a p of at most a half."""
