"""One failed matrix of a stack, which `switch` discards, leaves the others' gradient alone."""

import numpy as np
import pytest

import ppl
import ppl.math as pt

GOOD = np.array([[2.0, 0.5], [0.5, 1.0]])
FUNCTIONS = {
    "cholesky": lambda a: pt.linalg.cholesky(a).sum((-2, -1)),
    "solve": lambda a: pt.linalg.solve(a, np.array([[1.0], [2.0]])).sum((-2, -1)),
    "triangular": lambda a: pt.linalg.solve_triangular(a, np.eye(2), lower=True).sum((-2, -1)),
    "inverse": lambda a: pt.linalg.inv(a).sum((-2, -1)),
    "slogdet": lambda a: pt.linalg.slogdet(a)[1],
    "eigh": lambda a: (pt.linalg.eigh(a)[0] ** 2).sum(-1),
    "expm": lambda a: pt.linalg.expm(a).sum((-2, -1)),
}


@pytest.mark.parametrize("bad", [0.0, np.nan])
def test_a_discarded_matrix_has_no_gradient(bad):
    stack, one = pt.tensor("stack", shape=(2, 2, 2)), pt.tensor("one", shape=(2, 2))
    keep = stack[:, 0, 0] > 0
    masked = [ppl.grad(pt.switch(keep, f(stack), 0).sum(), stack) for f in FUNCTIONS.values()]
    found = ppl.function([stack], masked)(np.stack([np.full((2, 2), bad), GOOD]))
    for (name, f), (discarded, kept) in zip(FUNCTIONS.items(), found, strict=True):
        assert np.array_equal(discarded, np.zeros((2, 2))), name
        assert kept == pytest.approx(ppl.grad(f(one), one).eval({one: GOOD})), name
