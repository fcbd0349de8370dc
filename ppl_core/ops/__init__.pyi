from .axes import (
    STOP_GRADIENT as STOP_GRADIENT, drop_axes as drop_axes, insert_axes as insert_axes,
    label as label, matrix_transpose as matrix_transpose, move_axis as move_axis,
    rearrange as rearrange, stop_gradient as stop_gradient,
)
from .call import Call as Call, CallSite as CallSite, CaseSite as CaseSite
from .elementwise import (
    Elementwise as Elementwise, absolute as absolute, add as add, arccos as arccos,
    arccosh as arccosh, arcsin as arcsin, arcsinh as arcsinh, arctan as arctan, arctan2 as arctan2,
    arctanh as arctanh, as_float as as_float, bit_and as bit_and, bit_not as bit_not,
    bit_or as bit_or, bit_xor as bit_xor, cast as cast, ceil as ceil, cos as cos, cosh as cosh,
    divide as divide, equal as equal, exp as exp, exp2 as exp2, expm1 as expm1, floor as floor,
    floor_divide as floor_divide, greater as greater, greater_equal as greater_equal,
    isfinite as isfinite, isnan as isnan, less as less, less_equal as less_equal, log as log,
    log10 as log10, log1mexp as log1mexp, log1p as log1p, log2 as log2, logaddexp as logaddexp,
    maximum as maximum, minimum as minimum, mod as mod, mul0 as mul0, multiply as multiply,
    negative as negative, not_equal as not_equal, power as power, rint as rint, sigmoid as sigmoid,
    sign as sign, sin as sin, sinh as sinh, softplus as softplus, sqrt as sqrt,
    subtract as subtract, tan as tan, tanh as tanh, to_float as to_float, to_int as to_int,
    trunc as trunc, where as where, xlogy as xlogy,
)
from .indexing import gather as gather, scatter as scatter, wrap_index as wrap_index
from .loop import Loop as Loop, StoppingLoop as StoppingLoop
from .markers import Failure as Failure, may_fail as may_fail, offering as offering
from .reduction import (
    all as all, any as any, logsumexp as logsumexp, matmul as matmul, max as max, min as min,
    prod as prod, restore_axes as restore_axes, sum as sum, sum_to as sum_to,
)
from .shape import (
    arange as arange, broadcast_to as broadcast_to, broadcast_together as broadcast_together,
    concatenate as concatenate, embed as embed, extent as extent, reshape as reshape,
    slice_axis as slice_axis, stack as stack, take_at as take_at, zeros as zeros,
)
