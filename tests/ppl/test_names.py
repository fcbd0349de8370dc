import operator
import re

import pytest

import ppl
from ppl import arviz_names
from ppl.results import container
from tests.support.processes import run_python


def test_every_public_name_exists():
    assert {"Normal", "AR", "sample", "draw", "load"} <= set(ppl.__all__)
    assert set(dir(ppl)) - set(ppl.__all__) == {"compile", "map"}
    assert [name for name in ppl.__all__ if not hasattr(ppl, name)] == []


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("init_nuts", "ppl.NUTS"),
        ("MutableData", "ppl.Data"),
        ("Bound", "ppl.Truncated"),
        ("HalfNorml", "ppl.HalfNormal"),
        ("sumary", "ppl.summary"),
        ("Horseshoe", "HalfCauchy` scale$"),
        ("VAR", "'VAR'$"),
    ],
)
def test_a_missing_name_points_to_the_nearest(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(ppl, name)


@pytest.mark.results
@pytest.mark.parametrize(
    ("module", "name", "new"),
    [
        (ppl, "plot_ppc", "`ppl.plot_ppc_dist`"),
        (ppl.plots, "plot_posterior", "`ppl.plot_dist`"),
        (ppl.stats, "r2_score", "`ppl.stats.bayesian_r2`"),
    ],
)
def test_a_function_of_arviz_before_1_works_there_or_names_its_successor(module, name, new):
    if not container.uses_trees():
        assert callable(getattr(module, name))
        return
    with pytest.raises(AttributeError, match=f"ArviZ has replaced it, so use {new}"):
        getattr(module, name)


def test_every_successor_exists():
    if not container.uses_trees():
        pytest.skip("needs ArviZ 1")
    for name in " ".join(arviz_names._REPLACED).split():
        with pytest.raises(AttributeError) as raised:
            getattr(ppl, name)
        paths = re.findall(r"`ppl\.([\w.]+)`", str(raised.value))
        assert paths and all(callable(operator.attrgetter(path)(ppl)) for path in paths)


def test_every_family_is_public():
    kinds = ("continuous", "discrete", "multivariate", "compound", "timeseries")
    for kind in (getattr(ppl.distributions, name) for name in kinds):
        assert all(getattr(ppl, name) is getattr(kind, name) for name in kind.__all__)


def test_a_removed_keyword_names_what_to_use():
    with ppl.Model():
        with pytest.raises(TypeError, match="'mutable': leave it out"):
            ppl.Data("x", [1.0], mutable=True)
        with pytest.raises(NotImplementedError, match="use `draws=`"):
            ppl.sample_prior_predictive(samples=5)


def test_a_family_that_adds_deterministics_takes_a_model():
    model = ppl.Model()
    ppl.OrderedLogistic("y", 0, [-1, 1], model=model)
    assert list(model.named_vars) == ["y", "y_probs"]


def test_defining_a_model_imports_no_large_library():
    code = """
        import sys, ppl
        with ppl.Model(coords={"site": ["a", "b"]}) as model:
            ppl.Normal("y", ppl.Normal("a", dims="site"), 1, observed=[1.0, 2.0])
        repr(model), model.initial_point()
        large = {"arviz", "xarray", "pandas", "scipy", "tqdm", "cloudpickle", "threadpoolctl"}
        print(sorted(large & set(sys.modules)))
    """
    assert run_python(code).strip() == "[]"
