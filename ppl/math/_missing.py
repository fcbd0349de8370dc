"""What to use in place of a name that `ppl.math` lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from ppl.math import _aliases, _inputs, _pymc
from ppl.spelling import nearest
from ppl_core import tensor

FUNCTIONS = [*tensor.dispatch.FUNCTIONS, *_aliases.__all__, *_inputs.__all__, *_pymc.__all__]
_WRAP = "wrap SciPy's function and its gradient with `ppl.math.wrap_python`"
_FACTOR = "use NumPy on data; on parameters, use `linalg.eigh`, `linalg.svd` or `linalg.solve`"
_ALTERNATIVES = {
    "hyp1f1 hyperu y0 y1 yv zeta": _WRAP,
    "chi2sf": "use `ppl.math.gammaincc(k / 2, x / 2)`",
    "eig schur sqrtm tensorinv tensorsolve": _FACTOR,
    "angle complex conj conjugate imag real": "tensors hold real numbers only",
    "Op Apply as_op wrap_py wrap_jax": "use `ppl.math.wrap_python`",
    "random": "use a distribution, as in `ppl.Normal.dist(0, 1)`, and `ppl.draw`",
    "shared": "use `ppl.shared`, or `ppl.Data` and `ppl.set_data`",
    "sparse structured_dot": "a `scipy.sparse` matrix works as it is, with `@` and `ppl.math.dot`",
    "mgrid ogrid": "use `ppl.math.meshgrid`",
    "interpolate1d": "use `ppl.math.interp`",
    "conv2d": "use `signal.convolve2d`",
    "rfft irfft ifft rfftn irfftn": "use `ppl.math.fft.rfft` and `ppl.math.fft.irfft`",
    "vectorize": "index with `None` to broadcast, or map over rows with `ppl.scan`",
    "optimize minimize minimize_scalar root_scalar": "find a root with `ppl.math.root`",
    "quad": "use `ppl.math.integrate`",
    "join_dims split_dims pack unpack": "use `reshape`, `concatenate` and `split`",
}


def explainer(module: str) -> Callable[[str], NoReturn]:
    """Make a module's `__getattr__`."""

    def explain(name: str) -> NoReturn:
        advice = "" if name.startswith("_") else f": {_advice(name)}"
        raise AttributeError(f"{module} has no {name!r}{advice}", name=None)  # as in `ppl.absent`

    return explain


def _advice(name: str) -> str:
    for names, alternative in _ALTERNATIVES.items():
        if name in names.split():
            return alternative
    paths = {known: f"ppl.math.linalg.{known}" for known in tensor.linalg.__all__}
    paths |= {known: f"ppl.math.{known}" for known in FUNCTIONS}
    if meant := nearest(name, paths):
        return f"did you mean `{paths[meant]}`?"
    return "compose it from other functions, or use `ppl.math.wrap_python`"
