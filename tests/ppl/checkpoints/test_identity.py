import numpy as np
import pandas as pd
import pytest

import ppl as pm
import ppl_core
from tests.support.processes import run_python
from tests.support.scripted import no_warnings, snapshot

QUICK = {"draws": 20, "tune": 30, "chains": 2, "progressbar": False}
QUICK["compute_convergence_checks"] = False
X, Z = np.linspace(-1, 1, 200), np.cos(np.arange(200))
Y = 1 + 2 * X + np.sin(np.arange(200) ** 2)


def changed(array, place, by):
    array = array.copy()
    array[place] += by
    return array


def build(
    *, prior=pm.Normal, scale=10.0, x=X, z=Z, y=Y, labels=("a", "b"), link=None, factor=1.0,
    tail=1.0, slope="slope", swapped=False, extra=False, twice=2.0, transform=None, initval=None,
):  # fmt: skip
    with pm.Model(coords={"term": labels}) as model:
        if swapped:
            sigma = pm.HalfNormal("sigma", 2, **(transform or {}))
        level = prior("level", 0, scale, initval=initval)
        b = pm.Normal(slope, 0, 1, dims="term")
        if not swapped:
            sigma = pm.HalfNormal("sigma", 2, **(transform or {}))
        mu = level + b[0] * pm.Data("x", x) + b[1] * z
        pm.Normal("y", link(mu) if link else mu, sigma, observed=y)
        pm.Deterministic("double", twice * level)
        pm.Potential("far", pm.math.switch(level > 1000, -tail, 0.0))
        penalty = pm.math.wrap_python(lambda a: -factor * a**2, lambda a: -2 * factor * a)
        pm.Potential("python", penalty(level))
        if extra:
            pm.Normal("extra")
    return model


def fit(folder, model=None, **options):
    return pm.sample(model=model or build(), checkpoint=folder, **QUICK | options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    fit(folder, random_seed=3)
    return folder


@pytest.fixture
def later_release(monkeypatch):
    monkeypatch.setattr(ppl_core, "__version__", "99.0")


def assert_refused(folder, words, model=None, **options):
    before = snapshot(folder)
    with pytest.raises(pm.CheckpointError, match=words) as raised:
        fit(folder, model, **options)
    assert "Nothing was overwritten" in str(raised.value)
    assert snapshot(folder) == before


EVERYWHERE = [
    ({"prior": pm.Laplace}, "'level' was a free Normal and is now a free Laplace"),
    ({"scale": 10.5}, "'level' has other numbers"),
    ({"y": changed(Y, 17, 1e-6)}, r"observations of 'y' differ in 1 of 200 places: .* at \[17\]"),
    ({"x": changed(X, 3, 1e-6)}, r"values of 'x' differ in 1 of 200 places: .* at \[3\]"),
    ({"z": changed(Z, 150, 0.1)}, "'y' has other numbers"),
    ({"z": Z[::-1]}, "'y' has other numbers"),
    ({"x": X[:99], "y": Y[:99], "z": Z[:99]}, r"'y' had shape \(200,\) and now have \(99,\)"),
    ({"labels": ("a", "c")}, r"labels of 'term' .* b at \[1\] is now c"),
    ({"labels": ("a", "b", "c")}, r"'slope' had shape \(2,\) and now has \(3,\)"),
    ({"link": pm.math.tanh}, "'y' has other numbers"),
    ({"factor": 1.1}, "'python' has other numbers"),
    ({"twice": 3.0}, "'double' has other numbers"),
    ({"slope": "beta"}, "'slope' is gone\n  - 'beta' is new"),
    ({"extra": True}, "'extra' is new"),
    ({"swapped": True}, "defined in another order"),
    ({"transform": {"default_transform": None}}, "on the log scale and is now a free HalfNormal"),
]
HERE = [
    ({"scale": np.nextafter(10, 11)}, "'level' has other .* in `sigma`"),
    ({"z": changed(Z, 150, 1e-13)}, "'y' has other .* in `mu`"),
    ({"tail": 2.0}, "'far' has other"),
    ({"initval": 3.0}, "initial values"),
]


def names(cases):
    return ["+".join(change) for change, _ in cases]


@pytest.mark.parametrize("change, words", EVERYWHERE + HERE, ids=names(EVERYWHERE + HERE))
def test_a_change_is_refused_by_name(folder, change, words):
    assert_refused(folder, words, build(**change))


@pytest.mark.parametrize("change, words", EVERYWHERE, ids=names(EVERYWHERE))
def test_a_later_release_refuses_it_too(folder, later_release, change, words):
    assert_refused(folder, words, build(**change))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"random_seed": 4}, "random_seed was 3 and is now 4"),
        ({"target_accept": 0.95}, "target_accept was 0.8 and is now 0.95"),
        ({"var_names": ["level"]}, r"`var_names`\) were .* and are now \['level'\]"),
        ({"initvals": {"level": 2.0}}, "`initvals`"),
        ({"initvals": [{}, {"level": 2.0}]}, "`initvals`"),
        ({"discard_tuned_samples": False}, "discard_tuned_samples was True and is now False"),
    ],
)
def test_other_settings_are_refused_by_name(folder, options, words):
    assert_refused(folder, words, **options)


def test_set_data_is_a_change_until_it_is_undone(folder):
    model = build()
    pm.set_data({"x": X + 1}, model)
    assert_refused(folder, "values of 'x' differ in 200 of 200", model)
    pm.set_data({"x": X}, model)
    fit(folder, model)


def test_the_same_data_in_other_containers_is_the_same_run(folder):
    index = np.arange(200)[::-1]
    model = build(
        x=list(X), y=pd.Series(Y, index), z=np.repeat(Z, 2)[::2], labels=pd.Index([*"ab"])
    )
    with no_warnings():
        assert fit(folder, model).posterior.attrs["random_seed"] == "3"


def test_a_later_release_accepts_another_graph_and_rounding(tmp_path, monkeypatch):
    before = fit(tmp_path).posterior
    monkeypatch.setattr(ppl_core, "__version__", "99.0")
    model = build(link=lambda mu: 3 * mu - 2 * mu, y=np.nextafter(Y, 9), z=np.nextafter(Z, 9))
    with pytest.warns(UserWarning, match=r"ppl \S+ is now 99.0.* bits may differ"):
        after = fit(tmp_path, model, draws=40).posterior
    assert after.sizes["draw"] == 40 and after.isel(draw=slice(20)).equals(before)


def test_an_unseeded_call_adopts_the_seed_for_its_starts_too(tmp_path):
    model = build(initval="prior")
    seed = int(fit(tmp_path, model, chain_ids=[0]).posterior.attrs["random_seed"])
    resumed = fit(tmp_path, model).posterior
    assert resumed.equals(fit(None, model, random_seed=seed).posterior)


def test_the_identity_of_a_rich_model_is_the_same_in_every_process(tmp_path):
    code = """
    import warnings, numpy as np, ppl as pm
    warnings.simplefilter("ignore", pm.ImputationWarning)
    with pm.Model(coords={"day": np.arange("2020-01", "2020-04", dtype="M8[M]")}):
        w = pm.Dirichlet("w", np.ones(3), dims="day")
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", [-1, 0, 1], 1, transform=ordered)
        pm.NormalMixture("mixed", w, mu, 1, observed=[0.1, -2, 3])
        chol, _, _ = pm.LKJCholeskyCov("c", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("v", mu, chol=chol, observed=np.eye(3))
        pm.Normal("gaps", mu[0], 1, observed=[1, np.nan, 2])
        pm.Truncated("t", pm.Gamma.dist(2, 1), upper=3)
        pm.CustomDist("own", mu[1], logp=lambda x, m: -abs(x - m), observed=[0.5])
        walk = pm.scan(lambda x: 0.5 * x + mu[2], outputs_info=mu[0], n_steps=4)[0]
        pm.Poisson("counts", pm.math.exp(walk), observed=[1, 2, 0, 3])
        pm.Bernoulli("later", w[0])
        fit = pm.sample(5, tune=10, chains=1, checkpoint=".", compute_convergence_checks=False)
    print(fit.posterior["mu"].values.tolist(), fit.posterior["later"].values.tolist())
    """
    assert len({run_python(code, cwd=tmp_path, PYTHONHASHSEED=seed) for seed in (1, 2)}) == 1
