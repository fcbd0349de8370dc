"""A plan that is shared among data sets gives each just what its own plan would."""

import numpy as np
import pytest

import ppl
from ppl.many import variants
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.guards import Guards, cell, guarded, unrecorded
from ppl_core.staging.peek import Peek
from tests.support.many import dataset, regression

pytestmark = pytest.mark.filterwarnings("ignore::ppl.ConvergenceWarning")
BRIEF = {"draws": 10, "tune": 120, "chains": 2, "quiet": True}


@pytest.mark.parametrize(
    ("look", "holds_for_alike"),
    [
        (lambda x: x.attr.array, False),
        (lambda x: evaluate([x + 1]), False),
        (lambda x: evaluate([x > 0]), True),
        (lambda x: (peek := Peek()).all(x > 0) and peek(x), False),
        (lambda x: Peek().all(x > 0), True),
        (lambda x: guarded(lambda: bool(evaluate([x])[0].min() > 0)), True),
    ],
)
def test_every_look_at_a_cell_is_guarded(look, holds_for_alike):
    x, guards = cell(np.array([1.0, 2])), Guards()
    with guards.recording():
        look(x)
        with unrecorded():
            evaluate([x])
    for values, holds in [([1.0, 2], True), ([3.0, 4], holds_for_alike), ([-1.0, 2], False)]:
        x.attr.array = np.array(values)
        assert guards.hold() == holds


@pytest.fixture
def plans(monkeypatch):
    made = []
    monkeypatch.setattr(
        variants, "Variant", lambda *x, new=variants.Variant: made.append(x) or new(*x)
    )
    return made


def test_data_sets_of_one_shape_share_a_plan(plans):
    datasets = [dataset(k, 40 + k % 2) for k in range(30)]
    ppl.sample_many(datasets, model=regression(), cores=1, random_seed=1, **BRIEF)
    assert len(plans) == 2


def counts_by_group(rng):
    """Has centring, rows in runs or merged, and a prior and a start that follow the data."""

    def model(group, y):
        mean = ppl.Normal("mean", ppl.math.log(y.mean()), 1)
        effect = ppl.Normal("effect", mean, ppl.HalfNormal("spread"), shape=6)
        ppl.Poisson("seen", ppl.math.exp(effect[group]), observed=y)

    sets = [{"group": rng.permutation(60) % 6, "y": np.r_[0, rng.poisson(3, 59)]} for _ in range(4)]
    return model, sets, 1


def bounded_by_the_data(rng):
    def model(y):
        ppl.Uniform("seen", 0, ppl.HalfNormal("top", 5), observed=y)

    return model, [{"y": rng.uniform(0, top, 20)} for top in (1, 3, 2)], 3


def a_length_in_the_data(rng):
    def model(count, y):
        ppl.Normal("seen", ppl.Normal("parts", shape=count).sum(), observed=y)
        ppl.Censored("later", ppl.Normal.dist(y.mean()), 0, None)

    return model, [{"count": n, "y": rng.normal(size=2)} for n in (6, 7, 6, 7)], 2


def gaps_and_steps(rng):
    def model(y):
        ppl.Normal("seen", ppl.Poisson("count", 5), 2, observed=y)

    sets = [{"y": rng.normal(5, size=6)} for _ in range(3)]
    sets[1]["y"][2] = np.nan
    return model, sets, 2


@pytest.mark.filterwarnings("ignore::ppl.DiscreteStepWarning")
@pytest.mark.parametrize(
    "case", [counts_by_group, bounded_by_the_data, a_length_in_the_data, gaps_and_steps]
)
def test_the_draws_are_those_of_sample(case, plans):
    define, datasets, count = case(np.random.default_rng(0))
    with ppl.Model():
        define(**{name: ppl.Data(name, x) for name, x in datasets[0].items()})
        fits = ppl.sample_many(datasets, random_seed=1, **BRIEF)
        assert len(plans) == count
        for key, seed in fits.diagnostics["seed"].items():
            ppl.set_data(datasets[key])
            alone, shared = ppl.sample(random_seed=seed, **BRIEF).posterior, fits[key].posterior
            assert set(alone.data_vars) == set(shared.data_vars)
            for name in alone.data_vars:
                np.testing.assert_array_equal(shared[name], alone[name], name)
