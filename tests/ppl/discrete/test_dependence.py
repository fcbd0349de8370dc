"""The analysis may never miss a dependence, and must be exact for the usual ways of indexing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl
import ppl.math as pt
from ppl.discrete.dependence import WHOLE, dependence
from ppl.discrete.stepping import colours_of
from ppl_core.graph.evaluate import Evaluator
from ppl_core.graph.extents import specialise
from ppl_core.graph.node import INT, constant
from ppl_core.graph.variables import variable

RNG = np.random.default_rng(0)
Z = variable("z", (3, 3), INT)
TABLE = constant(RNG.normal(size=(3, 3)))
LOWER = np.tril(RNG.uniform(1, 2, (3, 3)))

# Each takes a 3 by 3 array to another. Those in EXACT link only what does matter.
EXACT = {
    "elementwise": lambda x: pt.sin(x) + TABLE,
    "transposed": lambda x: x.T,
    "added to its transpose": lambda x: x + 2 * x.T,
    "reversed": lambda x: x[::-1],
    "rolled": lambda x: pt.roll(x, 1, axis=1),
    "flattened and shifted": lambda x: pt.concatenate([x.ravel()[1:], [0.5]]).reshape((3, 3)),
    "picked by data": lambda x: x[np.array([2, 2, 0])],
    "picked by pairs": lambda x: x[np.array([[0], [2], [2]]), np.array([1, 0, 1])],
    "row sums": lambda x: x.sum(axis=1, keepdims=True) + TABLE,
    "column sums": lambda x: x.sum(axis=0) + TABLE,
    "times a matrix": lambda x: x @ TABLE,
    "a matrix times": lambda x: TABLE @ x,
    "accumulated": lambda x: pt.inc_subtensor(TABLE[np.array([0, 0, 2])], x),
    "padded": lambda x: pt.set_subtensor(TABLE[1:], x[:2]),
    "looked up": lambda x: TABLE[0][Z] + x,
    "looked up by row": lambda x: TABLE[np.arange(3)[:, None], Z] + x,
    "rows looked up": lambda x: TABLE[Z[:, 0]] + x,
    "columns looked up": lambda x: TABLE[:, Z[0]] + x,
}
SAFE = {
    "picks among its own": lambda x: x[Z[0]],
    "picks within its row": lambda x: x[np.arange(3)[:, None], Z],
    "counted by label": lambda x: pt.inc_subtensor(TABLE[Z[:, 1]], x),
    "running sum": lambda x: pt.cumsum(x, axis=0),
    "sorted": lambda x: pt.sort(x, axis=1),
    "centred": lambda x: x - x.mean(),
    "softmax": lambda x: pt.softmax(x, axis=0),
    "solved": lambda x: pt.linalg.solve_triangular(LOWER, x, lower=True),
    "solved with": lambda x: pt.linalg.solve(pt.tanh(x) + 5 * np.eye(3), TABLE),
    "factored": lambda x: pt.linalg.cholesky(x @ x.T + np.eye(3)),
    "scanned": lambda x: ppl.scan(lambda row, s: s / 2 + row, [x], [TABLE[0]])[0],
}
EVERY = EXACT | SAFE


def found_and_claimed(names):
    x = Z + TABLE
    for name in names:
        x = EVERY[name](x)
    (x,) = specialise([x])
    evaluate, found = Evaluator([x], [Z]), np.zeros((9, 9), bool)
    for z in np.random.default_rng(1).integers(3, size=(4, 3, 3)):
        for site in range(9):
            other = z.copy()
            other.flat[site] = (z.flat[site] + 1) % 3
            found[:, site] |= (evaluate(z)[0] != evaluate(other)[0]).reshape(-1)
    links = dependence([x], Z)[x]
    return found, np.ones((9, 9), bool) if links is WHOLE else links.toarray()


@pytest.mark.parametrize("name", EXACT)
def test_usual_ops_link_just_what_matters(name):
    found, claimed = found_and_claimed([name])
    np.testing.assert_array_equal(claimed, found)


@pytest.mark.parametrize("name", SAFE)
def test_other_ops_miss_nothing(name):
    found, claimed = found_and_claimed([name])
    assert found.sum() > 9
    assert claimed[found].all()


@settings(max_examples=80)
@given(st.lists(st.sampled_from(sorted(EVERY)), min_size=2, max_size=4))
def test_compositions_miss_nothing(names):
    found, claimed = found_and_claimed(names)
    assert claimed[found].all()


def test_neighbours_on_a_grid_get_two_colours_and_a_sum_gives_each_site_its_own():
    z = variable("z", (5, 4), INT)
    factors = [z[1:] * z[:-1], z[:, 1:] * z[:, :-1]]
    colours = colours_of(list(dependence(factors, z).values()), 20).reshape(5, 4)
    np.testing.assert_array_equal(colours, np.add.outer(range(5), range(4)) % 2)
    assert len(set(colours_of(list(dependence([*factors, z.sum()], z).values()), 20))) == 20
