"""Special functions, as in `pytensor.tensor.special`."""

from ppl.math._aliases import expit
from ppl.math._missing import explainer
from ppl_core.tensor import (
    beta,
    betaln,
    digamma,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfinv,
    factorial,
    gamma,
    gammaln,
    log_ndtr,
    log_softmax,
    logaddexp,
    logit,
    logsumexp,
    ndtr,
    ndtri,
    poch,
    softmax,
    xlog1py,
    xlogy,
)

__all__ = [
    "beta", "betaln", "digamma", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "expit", "factorial",
    "gamma", "gammaln", "log_ndtr", "log_softmax", "logaddexp", "logit", "logsumexp", "ndtr",
    "ndtri", "poch", "softmax", "xlog1py", "xlogy",
]  # fmt: skip

__getattr__ = explainer(__name__)
