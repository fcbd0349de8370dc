import pytest

import ppl
from tests.support.processes import run_python


def test_every_public_name_exists():
    assert {"Normal", "AR", "sample", "draw", "load"} <= set(ppl.__all__) == set(dir(ppl))
    assert [name for name in ppl.__all__ if not hasattr(ppl, name)] == []


@pytest.mark.parametrize(
    ("name", "advice"),
    [("init_nuts", "ppl.NUTS"), ("Bound", "ppl.Truncated"), ("HalfNorml", "ppl.HalfNormal")],
)
def test_a_missing_name_points_to_the_nearest(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(ppl, name)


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
