"""Checkpoints that earlier releases wrote must open, and resume, for ever.

Never rewrite one. A new format adds its own: `python tests/ppl/checkpoints/test_fixture.py NAME`.
If resuming fails because the chain's state has changed, raise `samplers.job.LAYOUT`.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import ppl as pm
import ppl_core

pytestmark = pytest.mark.results
FIXTURES = Path(__file__).parent / "fixtures"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.json"))
Y = np.array([[0.5, 2.0], [1.5, 3.0], [1.0, 4.0]])


def fit(folder, draws, **options):
    with pm.Model(coords={"site": ["north", "süd"]}):
        mu = pm.Normal("mu", 0, 1, dims="site")
        pm.HalfNormal("scale", 2)
        pm.Deterministic("total", mu.sum())
        pm.Normal("y", mu + pm.Data("offset", [0.0, 1.0], dims="site"), 1, observed=Y)
        # Spelt out, so that new defaults do not make it another run.
        options |= {"tune": 200, "chains": 2, "metric": "auto", "target_accept": 0.8}
        return pm.sample(draws, checkpoint=folder, compute_convergence_checks=False, **options)


def as_lists(result, draws):
    arrays = {**result.posterior.data_vars, "lp": result.sample_stats["lp"]}
    return {name: array.values[:, :draws].tolist() for name, array in arrays.items()}


def test_there_is_a_fixture_of_the_current_format():
    from samplers.checkpoint.files import FORMAT

    assert f"format-{FORMAT}" in NAMES


@pytest.mark.parametrize("name", NAMES)
def test_it_opens(name):
    result = pm.load(FIXTURES / name)
    assert as_lists(result, None) == json.loads((FIXTURES / f"{name}.json").read_text())
    assert result.posterior["mu"].coords["site"].values.tolist() == ["north", "süd"]
    np.testing.assert_array_equal(result.observed_data["y"], Y)
    np.testing.assert_array_equal(result.constant_data["offset"], [0, 1])


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_with_the_right_posterior(name, tmp_path, monkeypatch):
    monkeypatch.setattr(ppl_core, "__version__", "later")
    with pytest.warns(UserWarning, match="bits may differ"):
        result = fit(shutil.copytree(FIXTURES / name, tmp_path / name), 5000)
    assert as_lists(result, 6) == json.loads((FIXTURES / f"{name}.json").read_text())
    mu = result.posterior["mu"].values
    np.testing.assert_allclose(mu.mean(axis=(0, 1)), [0.75, 1.5], atol=0.05)
    np.testing.assert_allclose(mu.std(axis=(0, 1)), 0.5, atol=0.05)
    np.testing.assert_allclose(result.posterior["scale"].mean(), np.sqrt(8 / np.pi), atol=0.15)


def fit_angle_and_covariance(folder, draws):
    with pm.Model():
        pm.VonMises("angle", 0, 2)
        pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        return pm.sample(draws, tune=20, chains=1, checkpoint=folder, random_seed=1)


def fit_bounded_by_data(folder, draws):
    with pm.Model():
        pm.Uniform("y", pm.Normal("onset", 1000, 100, initval=999), 1010, observed=[1001, 1004])
        return pm.sample(draws, tune=20, chains=1, checkpoint=folder, random_seed=1)


@pytest.mark.parametrize(
    ("name", "fit_again", "variables"),
    [
        ("other-coordinates", fit_angle_and_covariance, ["angle", "c", "c_corr", "c_stds"]),
        ("bounded-by-data", fit_bounded_by_data, ["onset"]),
    ],
)
def test_a_run_in_coordinates_since_replaced_opens_and_says_why_it_cannot_resume(
    name, fit_again, variables, tmp_path
):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "run")
    changes = "".join(f"'{x}' is now sampled in other coordinates.*" for x in variables[:2])
    with pytest.raises(pm.CheckpointError, match=rf"(?s){changes}ppl 0\.1\.0.*`ppl.load`"):
        fit_again(folder, 10)
    posterior, stored = pm.load(folder).posterior, np.load(folder / "chain-0" / "000000.npz")
    assert list(posterior.data_vars) == variables
    for n, values in enumerate(posterior.data_vars.values()):
        np.testing.assert_array_equal(values[0], stored[f"draws/values/{n}"])


if __name__ == "__main__":
    folder = FIXTURES / sys.argv[1]
    folder.mkdir()
    fit(folder, 3, random_seed=1)
    folder.with_suffix(".json").write_text(json.dumps(as_lists(fit(folder, 6), 6)) + "\n")
