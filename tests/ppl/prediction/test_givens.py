import numpy as np
import pytest

import ppl


def chain():
    with ppl.Model() as model:
        x = ppl.Data("x", [1.0, 2.0])
        middle = ppl.Normal(
            "middle", ppl.Deterministic("twice", 2 * ppl.Normal("a", 3, 1e-9)), 1e-9
        )
        ppl.Normal("y", middle * x, 1e-9)
    return model


@pytest.mark.parametrize(
    ("givens", "expected"),
    [
        (lambda m: {m["a"]: 5}, [10, 20]),
        (lambda m: [(m["middle"], 1.0)], [1, 2]),
        (lambda m: {"twice": 4.0, "x": [1, 2, 3]}, [4, 8, 12]),
        (lambda m: {m["a"]: m["a"] + 1, m["x"]: -m["x"]}, [-8, -16]),
        (lambda m: {m["middle"]: m["middle"] + m["a"], m["a"]: 1.0}, [3, 6]),
        (lambda m: {m["y"]: 7.0}, [7, 7]),
    ],
)
def test_a_given_value_reaches_everything_downstream(givens, expected):
    model = chain()
    np.testing.assert_allclose(ppl.draw(model["y"], givens=givens(model)), expected, atol=1e-6)
    np.testing.assert_allclose(model["y"].eval(dict(givens(model))), expected, atol=1e-6)


def test_givens_that_cannot_be_used_are_named():
    model = chain()
    with pytest.raises(ValueError, match=r"'a' has shape \(\), not \(2,\)"):
        ppl.draw(model["y"], givens={"a": [1, 2]})
    with pytest.raises(ValueError, match="named 'b'"):
        ppl.draw(model["y"], givens={"b": 1})
    with pytest.raises(ValueError, match="'a' cannot be replaced by something that depends on it"):
        ppl.draw(model["y"], givens={"a": model["middle"]})


def test_the_order_of_var_names_changes_no_draw():
    with ppl.Model():
        for name in "uvw":
            ppl.Normal(name, observed=0.0)
        for sample in (
            ppl.sample_prior_predictive,
            lambda **options: ppl.sample_posterior_predictive([{"a": 1}], **options),
        ):
            first, second = (
                sample(var_names=list(names), random_seed=1, return_inferencedata=False)
                for names in ("uvw", "wuv")
            )
            assert list(second) == list("wuv")
            assert all(np.array_equal(first[name], second[name]) for name in "uvw")
