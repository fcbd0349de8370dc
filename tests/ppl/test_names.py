import pytest

import ppl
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
    ],
)
def test_a_missing_name_points_to_the_nearest(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(ppl, name)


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
