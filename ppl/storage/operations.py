"""The ops that a file may name, each with the form of its attribute."""

from __future__ import annotations

from typing import Any

from ppl.distributions.fitted import AsFitted, Kept
from ppl.distributions.multivariate.matrices import Mark
from ppl.gp.hsgp_approx import Box
from ppl.ode.solving import checked_options
from ppl.splines import knots, penalty, pieces  # noqa: F401
from ppl.splines.bases import Argument
from ppl.storage import forms
from ppl.storage.domains import SQUARE
from ppl.storage.forms import (
    ARRAY,
    COUNT,
    DTYPE,
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    Form,
    attributes,
    by_class,
    field,
    listed,
    one_of,
    optional,
    record,
)
from ppl.storage.values import NotStorableError
from ppl_core import ops
from ppl_core.graph.node import Op, Slot
from ppl_core.ode.problem import Event, Problem
from ppl_core.ode.traces import Trace
from ppl_core.ops import (  # noqa: F401  A row is in the table once its module is imported.
    factors,
    fourier,
    linalg,
    lookup,
    ordering,
    special,
    special_bessel,
    special_gamma,
    special_hypergeometric,
    special_incomplete,
    spectral,
    stationary,
    trellis,
    trimmed,
)
from ppl_core.ops.cumulative import Running
from ppl_core.ops.indexing import Scatter
from ppl_core.ops.loop import Carried, Equations, Loop, StoppingLoop
from ppl_core.transforms.deferred import Pullback, Stacked

_WITHOUT_ATTRIBUTE = """
    to_double to_int add subtract multiply negative divide mul0 floordiv mod pow abs sign floor ceil
    trunc rint lt le eq ne isnan isfinite and or xor not select maximum minimum wrap_index
    sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arctan2
    arcsinh arccosh arctanh sigmoid softplus logaddexp tanh_slope log1mexp
    gamma gammaln digamma polygamma log_rising digamma_gap betaln erf erfc erfcx erfinv erfcinv
    ndtri log_ndtr inverse_mills owens_t i0e i1e kve kve_dv kve_dx ive ive_dv ive_dx jv
    log_gammainc log_gammainc_da log_gammainc_dx log_gammaincc log_gammaincc_da log_gammaincc_dx
    log_betainc log_betainc_da log_betainc_db log_betainc_dx log_betainc_logit log_betainc_logit_da
    log_betainc_logit_db log_betainc_logit_dx gammaincinv gammainccinv betaincinv
    hyp2f1 hyp2f1_da hyp2f1_db hyp2f1_dc hyp2f1_dz
    log_hyp0f1 log_hyp0f1_dq log_wright log_wright_dm log_wright_ds
    log_gammainc_sum log_gammainc_sum_dm log_gammainc_sum_dx log_gammainc_sum_ds
    stop_gradient reshape broadcast broadcast_extent arange sum_to matmul argsort steps_taken
    cholesky cholesky_adjoint solve slogdet eigh expm pinv lu row_order stationary
    trellis_total trellis_node_shares trellis_edge_slopes
"""

LOOP_NUMBER = Form(lambda w, x: w.loop(x), lambda r, x: r.loop(x), "loop")


def _finite(loop: Loop, is_finite: bool) -> Loop:
    loop.is_finite = is_finite
    return loop


LOOP = by_class(
    {
        "fixed": (
            Loop,
            record(
                attributes("reverse", "is_finite"),
                lambda reverse, is_finite: _finite(Loop(reverse), is_finite),
                reverse=FLAG,
                finite=FLAG,
            ),
        ),
        "stopping": (
            StoppingLoop,
            record(
                attributes("is_finite", "reverse", "retraces", "sums", "searches"),
                lambda is_finite, *others: _finite(StoppingLoop(*others), is_finite),
                finite=FLAG,
                reverse=FLAG,
                retraces=optional(LOOP_NUMBER),
                sums=FLAG,
                searches=FLAG,
            ),
        ),
        "equations": (Equations, record(attributes("is_system"), Equations, system=FLAG)),
    }
)

_LABEL = by_class(
    {
        "name": (Slot, record(attributes("name", "dtype"), Slot, name=optional(TEXT), dtype=DTYPE)),
        "as_fitted": (AsFitted, record(attributes("advice"), AsFitted, advice=TEXT)),
        "kept": (Kept, record(lambda _: (), Kept)),
        "spline_argument": (Argument, record(lambda _: (), Argument)),
        "box": (Box, record(attributes("half_widths"), Box, half_widths=ARRAY)),
        "matrix": (Mark, record(attributes("domain"), lambda x: x.mark, domain=SQUARE)),
    }
)
_FAILURE = record(tuple, ops.Failure, what=TEXT, remedy=TEXT, fatal=FLAG)
_WINDOW = record(tuple, lambda *both: both, axis=COUNT, step=WHOLE)
_NOTHING = forms.constant(None)

ATTRIBUTES: dict[str, Form] = {
    **dict.fromkeys(_WITHOUT_ATTRIBUTE.split(), _NOTHING),
    **dict.fromkeys(("sum", "prod", "max", "min"), field(axes=listed(COUNT))),
    **dict.fromkeys(("concatenate", "gather", "trim"), field(axis=COUNT)),
    **dict.fromkeys(("slice", "embed"), _WINDOW),
    **dict.fromkeys(("loop", "step"), field(loop=LOOP_NUMBER)),
    **dict.fromkeys(("history", "final"), field(state=COUNT)),
    "carry": record(tuple, Carried, loop=LOOP_NUMBER, state=COUNT, dtype=DTYPE),
    "rearrange": field(order=listed(optional(COUNT))),
    "scatter": record(tuple, Scatter, axis=COUNT, indices=COUNT, mode=one_of("add", "maximum")),
    "cumsum": record(tuple, Running, axis=COUNT, reverse=FLAG),
    "searchsorted": field(right=FLAG),
    "solve_lower": field(transposed=FLAG),
    "svd": field(vectors=forms.named(all="A", some="S", none="N")),
    "qr": field(full=FLAG),
    "dft": field(inverse=FLAG),
    "convolve": field(method=one_of("direct", "auto", "fft")),
    "lookup": field(dimension=TEXT),
    "minibatch": field(batch_size=COUNT),
    "may_fail": field(failures=listed(_FAILURE)),
    "piecewise": field(transposed=FLAG),
    "spline_knots": record(tuple, knots.Placement, inner=COUNT, distinct=COUNT, repeats=COUNT),
    "spline_table": record(
        tuple,
        pieces.Kind,
        degree=COUNT,
        ends=one_of(*pieces.ENDS),
        extrapolate=one_of(*pieces.EXTRAPOLATIONS),
    ),
    "spline_modes": field(cyclic=FLAG),
    "label": _LABEL,
}
OPS = {name: Op.table[name] for name in ATTRIBUTES}
"""By stored name. An op that is renamed keeps its key."""
_NAMES = {op: name for name, op in OPS.items()}


def write_op(writer: Any, op: Op, attr: Any) -> dict[str, Any]:
    name = _NAMES.get(op)
    if name is None or (ATTRIBUTES[name] is _NOTHING and attr is not None):
        raise NotStorableError(f"it uses the op `{op.name}`, which a file cannot hold")
    return {"op": name, **ATTRIBUTES[name].write(writer, attr)}


def read_op(reader: Any, stored: Any) -> tuple[Op, Any]:
    forms.expect(stored["op"] in OPS, stored["op"], "the name of an op")
    return OPS[stored["op"]], ATTRIBUTES[stored["op"]].read(reader, stored)


# Differential equations are stored as the problem, and not as the program that solves it.


def _write_step(writer: Any, step: tuple[Op, tuple[int, ...], Any]) -> dict[str, Any]:
    op, inputs, attr = step
    return {**write_op(writer, op, attr), "inputs": list(inputs)}


def _read_step(reader: Any, stored: Any) -> tuple[Op, tuple[int, ...], Any]:
    op, attr = read_op(reader, stored)
    return op, listed(COUNT).read(reader, stored["inputs"]), attr


_STEPS = listed(Form(_write_step, _read_step, "op"))
_FORMULA = record(tuple, Trace, name=TEXT, steps=_STEPS, captured=COUNT, result=COUNT)
_PROBLEM = record(
    attributes("rates", "events", "rtol", "atol", "method", "gradient", "max_steps", "max_step"),
    lambda rates, events, *options: Problem(rates, events, *checked_options(*options)),
    rates=_FORMULA,
    events=listed(record(tuple, Event, jump=_FORMULA, arguments=COUNT)),
    rtol=NUMBER,
    atol=optional(listed(NUMBER)),
    method=one_of("auto", "explicit", "stiff"),
    gradient=one_of("auto", "forward", "adjoint"),
    max_steps=optional(COUNT),
    max_step=NUMBER,
)
_INNER = forms.later("problem", lambda: PROBLEM)
PROBLEM: Form = by_class(
    {
        "solution": (Problem, _PROBLEM),
        "gradient": (
            Pullback,
            record(attributes("build", "place"), Pullback, of=_INNER, wrt=COUNT),
        ),
        "stack": (
            Stacked,
            record(attributes("build", "batched"), Stacked, of=_INNER, stacked=listed(FLAG)),
        ),
    }
)
