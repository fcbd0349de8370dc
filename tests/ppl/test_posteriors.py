"""The reference posteriors, with default settings."""

import pytest

from tests.support.posteriors import NAMES, ODES, check_against_reference


@pytest.mark.parametrize("name", NAMES + ODES)
def test_means_and_deviations_agree_with_the_reference(shared, name):
    check_against_reference(shared, name, "cpu")
