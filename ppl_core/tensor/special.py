"""Special functions, on anything that can be a tensor."""

from __future__ import annotations

from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.ops import special
from ppl_core.tensor.convert import TensorLike, as_floats
from ppl_core.tensor.elementwise import binary, unary

gamma = unary(special.gamma, "gamma")
gammaln = unary(special.gammaln, "gammaln")
digamma = unary(special.digamma, "digamma")
polygamma = binary(special.polygamma, "polygamma")
tri_gamma = unary(lambda x: special.polygamma(1.0, x), "tri_gamma")
factorial = unary(lambda n: special.gamma(n + 1.0), "factorial")
poch = binary(lambda z, m: special.gamma(z + m) / special.gamma(z), "poch")
betaln = binary(special.betaln, "betaln")
beta = binary(lambda a, b: ops.exp(special.betaln(a, b)), "beta")
gammainc = binary(special.gammainc, "gammainc")
gammaincc = binary(special.gammaincc, "gammaincc")

erf = unary(special.erf, "erf")
erfc = unary(special.erfc, "erfc")
erfcx = unary(special.erfcx, "erfcx")
erfinv = unary(special.erfinv, "erfinv")
erfcinv = unary(special.erfcinv, "erfcinv")
ndtr = unary(special.ndtr, "ndtr")
ndtri = unary(special.ndtri, "ndtri")
log_ndtr = unary(special.log_ndtr, "log_ndtr")
owens_t = binary(special.owens_t, "owens_t")

i0e = unary(special.i0e, "i0e")
i1e = unary(special.i1e, "i1e")
i0 = unary(lambda x: special.i0e(x) * ops.exp(abs(x)), "i0")
i1 = unary(lambda x: special.i1e(x) * ops.exp(abs(x)), "i1")


def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Node:
    return special.betainc(as_floats(a), as_floats(b), as_floats(x))
