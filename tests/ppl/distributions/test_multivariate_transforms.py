import numpy as np
import pytest

from ppl.distributions.transforms.base import Interval
from ppl.distributions.transforms.matrices import (
    CholeskyCorrTransform,
    CholeskyCovPacked,
    CholeskyCovTransform,
    PartialCorrelations,
    ScalesAndCorrelations,
    ZeroSumTransform,
)

# Each with the shape of its unbounded value, and the entries in which the density is stated.
CASES = {
    "zero sum": (ZeroSumTransform([-1]), (4,), np.ravel),
    "zero sums": (ZeroSumTransform([-2, -1]), (2, 3), np.ravel),
    "packed": (CholeskyCovPacked(3), (6,), np.ravel),
    "covariance": (CholeskyCovTransform(3), (6,), lambda x: x[np.tril_indices(3)]),
    "correlation of 2": (CholeskyCorrTransform(2), (1,), lambda x: x[np.tril_indices(2, -1)]),
    "correlation of 5": (CholeskyCorrTransform(5), (10,), lambda x: x[np.tril_indices(5, -1)]),
    "partial": (PartialCorrelations(4), (6,), lambda x: x[np.tril_indices(4, -1)]),
    "scales": (ScalesAndCorrelations(3, Interval(2, 7)), (6,), np.ravel),
}
each_case = pytest.mark.parametrize("transform, shape, entries", CASES.values(), ids=CASES)


@each_case
def test_forward_undoes_backward_in_batches(transform, shape, entries):
    y = np.random.default_rng(0).normal(size=(2, *shape))
    np.testing.assert_allclose(transform.forward(transform.backward(y)).eval(), y, atol=1e-10)
    assert transform.log_jac_det(y).shape == (2,)


@each_case
def test_jacobian_is_the_change_of_volume(transform, shape, entries):
    y = np.random.default_rng(1).normal(size=shape)
    steps = 1e-6 * np.eye(y.size).reshape(-1, *shape)
    changes = (transform.backward(y + steps) - transform.backward(y - steps)).eval()
    slopes = np.array([entries(change) for change in changes]) / 2e-6
    volume = 0.5 * np.linalg.slogdet(slopes @ slopes.T)[1]
    assert transform.log_jac_det(y).eval() == pytest.approx(volume, abs=1e-7)
