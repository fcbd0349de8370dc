"""The stiff solver's plans for sparse matrices."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppl_core.graph.node import constant, scalar_of
from ppl_core.ode.elimination import Elimination


@given(st.integers(1, 9), st.floats(0, 1), st.integers(0, 2**16))
def test_a_plan_solves_any_pattern(size, density, seed):
    rng = np.random.default_rng(seed)
    matrix = size * np.eye(size) + rng.uniform(-1, 1, (size, size)) * (
        rng.random((size, size)) < density
    )
    plan, wanted = (
        Elimination([set(np.flatnonzero(row).tolist()) for row in matrix]),
        rng.normal(size=size),
    )
    values = [constant(x) for x in (*wanted, 1.0, *[matrix[place] for place in plan.places])]
    solved = plan.applied(plan.solving, plan.applied(plan.factoring, values))[:size]
    np.testing.assert_allclose(matrix @ [scalar_of(x) for x in solved], wanted, atol=1e-12)


def test_an_arrow_does_not_fill_in():
    plan = Elimination([set(range(50)), *[{0}] * 49])
    assert len(plan.places) == 50 + 2 * 49
