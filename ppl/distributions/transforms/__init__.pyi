from .base import (
    Chain as Chain, CircularTransform as CircularTransform, Interval as Interval,
    LogExpM1 as LogExpM1, LogOddsTransform as LogOddsTransform, LogTransform as LogTransform,
    Ordered as Ordered, SimplexTransform as SimplexTransform, SumTo1 as SumTo1,
    Transform as Transform, circular as circular, log as log, log_exp_m1 as log_exp_m1,
    logodds as logodds, ordered as ordered, simplex as simplex, sum_to_1 as sum_to_1,
)
from .matrices import (
    CholeskyCorrTransform as CholeskyCorrTransform, CholeskyCovPacked as CholeskyCovPacked,
    CholeskyCovTransform as CholeskyCovTransform, ZeroSumTransform as ZeroSumTransform,
)
