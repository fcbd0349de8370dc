"""Choosing among a family's parameterisations."""

from __future__ import annotations

from typing import Any

from ppl.distributions.domains import positive
from ppl_core import ops


def one_form(*forms: str, **arguments: Any) -> str:
    """Return which of `forms`, such as "alpha and beta", names just the arguments given."""
    given = [name for name, x in arguments.items() if x is not None]
    for form in forms:
        if set(form.split(" and ")) == set(given):
            return form
    raise ValueError(f"give {', or '.join(forms)}; got {' and '.join(given) or 'none of them'}")


def scale_from(sigma: Any, precision: Any, precision_name: str = "tau") -> Any:
    """Return the scale that `sigma` or a precision gives, or 1 without either."""
    if precision is None:
        return 1.0 if sigma is None else sigma
    if sigma is not None:
        raise ValueError(f"give sigma or {precision_name}, not both")
    return 1.0 / ops.sqrt(positive.checked(precision_name, precision))
