"""Seeded whole models, each answered by ppl and by routes that share no code with it."""

import numpy as np

from tests.support.whole_models.posteriors import Posterior
from tests.support.whole_models.priors import Prior
from tests.support.whole_models.ranks import Hierarchy

_KINDS = [Prior, Posterior] * 4 + [Prior, Hierarchy]
SUSPECT = 4.0
CONFIRMED = 5.0
"""Standard errors. Chance passes the first in about 1 model in 100, so those are run again."""
MORE_EFFORT = 8


def whole_model(seed):
    return _KINDS[seed % len(_KINDS)](np.random.default_rng([seed, 0]))


def disagreements(model, seed):
    """Return the quantities on which two routes differ, and by how many standard errors."""
    scores = model.scores(np.random.default_rng([seed, 1]), 1)
    if all(abs(z) <= SUSPECT for z in scores.values()):
        return {}
    # A real difference grows with the effort, and one by chance goes.
    scores = model.scores(np.random.default_rng([seed, 2]), MORE_EFFORT)
    return {name: round(float(z), 1) for name, z in scores.items() if not abs(z) <= CONFIRMED}
