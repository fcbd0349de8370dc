"""Derive the tables of the vector maths: `python tools/fit_polynomials.py` rewrites the headers.

Each polynomial is a weighted least-squares fit on Chebyshev nodes, which is close to minimax.
Its coefficients are rounded one at a time, so that the later ones make up for the earlier.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import mpmath as mp

mp.mp.dps = 100
INCLUDE = Path(__file__).resolve().parent.parent / "ppl_core" / "include"
NODES = 120
Function = Callable[[mp.mpf], mp.mpf]


def table(name: str, comment: str, values: Iterable[mp.mpf]) -> str:
    numbers = [repr(float(value)) for value in values]
    body = textwrap.fill(", ".join(numbers), 98, initial_indent="    ", subsequent_indent="    ")
    return f"/* {comment} */\nPPL_TABLE double ppl_{name}[{len(numbers)}] = {{\n{body}}};\n"


def fit(
    name: str,
    comment: str,
    function: Function,
    interval: tuple[float, float],
    count: int,
    weight: Function | None = None,
) -> str:
    """A table of `count` coefficients, lowest first. The error is relative unless weighted."""
    low, high = map(mp.mpf, interval)
    nodes = [
        low + (high - low) * mp.sinpi((k + 0.5) / mp.mpf(2 * NODES)) ** 2 for k in range(NODES)
    ]
    values = [function(x) for x in nodes]
    weights = [weight(x) if weight else 1 / y for x, y in zip(nodes, values, strict=True)]
    design = mp.matrix(
        [[w * x**k for k in range(count)] for x, w in zip(nodes, weights, strict=True)]
    )
    residual = mp.matrix([w * y for w, y in zip(weights, values, strict=True)])
    gram = design.T * design
    coefficients = []
    for k in range(count):
        best = mp.lu_solve(gram[k:, k:], design[:, k:].T * residual)
        coefficients.append(float(best[0]))
        residual -= design[:, k] * coefficients[-1]
    error = float(mp.norm(residual, mp.inf))
    return table(f"{name}_series", f"{comment}; error {error:.0e}", coefficients)


def pieces(name: str, comment: str, value: mp.mpf, bits: list[int]) -> str:
    """`value` as a sum of doubles of so many bits each, so that small multiples are exact."""
    parts: list[mp.mpf] = []
    for precision in bits:
        rest = value - sum(parts)
        with mp.workprec(precision):
            parts.append(+rest)
    return table(name, comment, parts)


def exact_logarithm(step: int) -> tuple[float, float]:
    """A double near 15 / step whose logarithm is all but a double too (Gal's accurate tables).

    Towards 1/2 the logarithm is shifted by the rounding error of log 2, so that the two cancel.
    """
    shift = mp.ln2 - float(mp.ln2) if step > 21 else 0
    for nudge in itertools.count():
        inverse = 15 / step + nudge * 1001 * 2.0**-53
        logarithm = mp.log(inverse) + shift
        if abs(logarithm - float(logarithm)) < 2.0**-63:
            break
    return inverse, float(logarithm)


def maths_tables() -> Iterator[str]:
    yield pieces("ln2", "log 2", +mp.ln2, [36, 53])
    yield pieces("log2_e", "1 / log 2", 1 / mp.ln2, [53, 53])
    yield pieces("log10_e", "1 / log 10", 1 / mp.ln10, [53, 53])
    yield pieces("half_pi", "pi / 2", mp.pi / 2, [33, 33, 33, 53])

    def expm1_tail(r: mp.mpf) -> mp.mpf:
        return (mp.expm1(r) - r) / r**2

    def atanh_tail(z: mp.mpf) -> mp.mpf:
        return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def exp_fits(reach: float, exp_count: int, expm1_count: int) -> Iterator[str]:
        interval = (-reach, reach)
        yield fit("exp", "(exp(r) - 1) / r", lambda r: mp.expm1(r) / r, interval, exp_count, abs)
        yield fit("expm1", "(exp(r) - 1 - r) / r^2", expm1_tail, interval, expm1_count, abs)

    yield "#if PPL_HAS_LOOKUP\n"
    powers = [mp.mpf(2) ** (mp.mpf(j) / 16) for j in range(16)]
    yield table("exp_steps", "2^(j / 16)", powers)
    yield table("exp_step_errors", "log(exact / rounded)", (mp.log(p / float(p)) for p in powers))
    yield from exp_fits(0.0217, 6, 6)
    steps = sorted(range(15, 31), key=lambda step: step % 16)
    inverses, logarithms = zip(*map(exact_logarithm, steps), strict=True)
    yield table("log_inverses", "about 15 / j for j from 15 to 30, at index j % 16", inverses)
    yield table("log_of_inverses", "their logarithms", logarithms)
    yield fit(
        "log",
        "(log(1 + r) - r) / r^2",
        lambda r: (mp.log1p(r) - r) / r**2,
        (-0.0313, 0.0334),
        8,
        abs,
    )
    yield "#else\n"
    yield from exp_fits(0.3466, 11, 11)
    yield fit(
        "log", "(2 atanh(s) - 2 s) / s^3 in s^2", atanh_tail, (0, 0.02944), 7, lambda z: z / 2
    )
    yield "#endif\n"
    yield fit(
        "long_log",
        "(2 atanh(s) - 2 s - 2 s^3 / 3) / s^5 in s^2",
        lambda z: (atanh_tail(z) - mp.mpf(2) / 3) / z,
        (0, 0.02944),
        8,
        lambda z: z * z / 2,
    )
    yield fit(
        "sinh",
        "(sinh(x) - x) / x^3 in x^2",
        lambda z: (mp.sinh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        (0, 1),
        7,
        abs,
    )
    yield fit(
        "sin",
        "(sin(r) - r) / r^3 in r^2",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        (0, 0.617),
        6,
        abs,
    )
    yield fit(
        "cos",
        "(cos(r) - 1 + r^2 / 2) / r^4 in r^2",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        (0, 0.617),
        6,
        lambda z: z * z,
    )


def special_tables() -> Iterator[str]:
    def stirling(z: mp.mpf) -> mp.mpf:
        x = 1 / mp.sqrt(z)
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def digamma_tail(z: mp.mpf) -> mp.mpf:
        x = 1 / mp.sqrt(z)
        return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z

    def scaled_erfcx(q: mp.mpf) -> mp.mpf:
        x = 4 * (1 + q) / (1 - q)
        return (x + 4) * mp.exp(x * x) * mp.erfc(x)

    def odd(function: Function) -> Function:
        return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)

    far = (0, 1 / 7.5**2)
    yield fit("gammaln", "gammaln(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, (-0.5, 0.5), 18)
    yield fit("stirling", "x (gammaln(x) - Stirling's formula) in 1 / x^2", stirling, far, 6)
    yield fit("digamma", "x^2 (log(x) - 1 / 2x - digamma(x)) in 1 / x^2", digamma_tail, far, 6)
    yield fit("erfcx", "(x + 4) erfcx(x) in (x - 4) / (x + 4)", scaled_erfcx, (-1, 1), 24)
    yield fit("erf", "erf(x) / x in x^2", odd(mp.erf), (0, 1), 12)
    yield fit("erfinv", "erfinv(x) / x in x^2", odd(mp.erfinv), (0, 0.25), 14)
    yield table(
        "bernoulli",
        "B(2k) / (2k)! from k = 1",
        (mp.bernoulli(2 * k) / mp.factorial(2 * k) for k in range(1, 11)),
    )
    nodes, weights = mp.mp.gauss_quadrature(48, "legendre")
    yield table("legendre_nodes", "the positive half of a 48-point Gauss rule", nodes[24:])
    yield table("legendre_weights", "their weights", weights[24:])


def write(name: str, tables: Iterable[str]) -> None:
    guard = f"{name.upper()}_H"
    opening = f"/* Written by tools/fit_polynomials.py. */\n#ifndef {guard}\n#define {guard}\n"
    (INCLUDE / f"{name}.h").write_text("\n".join([opening, *tables, "#endif\n"]))


if __name__ == "__main__":
    write("ppl_maths_tables", maths_tables())
    write("ppl_special_tables", special_tables())
