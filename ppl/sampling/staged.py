"""Staged data that is kept from one fit of a model to the next, if it is small.

The data stage can take longer than the sampling: it reduces a million rows to one small factor.
"""

from __future__ import annotations

import weakref

from ppl.planning.plan import Plan
from ppl_core.kernel import Kernel

_MOST_BYTES = 2**22
_kept: weakref.WeakKeyDictionary[Plan, tuple[Kernel, Kernel]] = weakref.WeakKeyDictionary()
"""A plan lasts only as long as its model and data stay as they are."""


def kernels_of(plan: Plan) -> tuple[Kernel, Kernel]:
    """Return the density and the kernel of the variables, with their data."""
    kernels = _kept.get(plan) or (plan.density.bind(), plan.variables.bind())
    if sum(array.nbytes for kernel in kernels for array in kernel.arrays) <= _MOST_BYTES:
        _kept[plan] = kernels
    return kernels
