import numpy as np
import pytest

import ppl
from tests.support.fits import regression

HOSTILE = '<img src=x onerror="a">\\N&lt;:b'


def test_the_text_of_a_model():
    lines = [" ".join(line.split()) for line in repr(regression()).splitlines()]
    assert lines[2:] == [
        "a ~ Normal(mu=0, sigma=5) free site (2)",
        "b ~ Normal(mu=0, sigma=5) free",
        "sigma ~ HalfNormal(sigma=1) free",
        "mu = f(a, group, b, x) deterministic row (30)",
        "y ~ Normal(mu=mu, sigma=sigma) observed row (30)",
    ]


def test_the_text_shows_weights():
    with ppl.Model() as model:
        ppl.Poisson("y", 2, observed=[0, 1], weights=ppl.Data("counts", [3, 1]))
    assert "y ~ Poisson(mu=2), weights=counts" in repr(model)


def test_the_text_of_an_empty_model():
    assert repr(ppl.Model()) == "Model with no variables"


def test_a_model_as_latex_and_without_parameters():
    with ppl.Model() as model:
        scale = ppl.HalfNormal("\N{GREEK SMALL LETTER SIGMA}_1", 1e-5)
        ppl.Potential("50% & $x^2$", -scale)
    assert model._repr_latex_() == model.str_repr(formatting="latex")
    assert model.str_repr("latex").splitlines() == [
        "$$",
        r"\begin{array}{rcl}",
        r"{\sigma}\_\text{1} & \sim & \operatorname{HalfNormal}(\text{sigma}=1 \cdot 10^{-5}) \\",
        r"\text{50}\%\text{ }\&\text{ }\$\text{x}{\wedge}\text{2}\$ & \sim & f({\sigma}\_\text{1})",
        r"\end{array}",
        "$$",
    ]
    assert model.str_repr(include_params=False).split()[1:4] == ["~", "HalfNormal", "free"]
    assert r"\sim & \operatorname{Potential}" in model.str_repr("latex", include_params=False)
    with pytest.raises(ValueError, match='"plain" or "latex"'):
        model.str_repr("html")


def test_the_line_of_one_variable():
    model = regression()
    assert model["y"].str_repr() == "y ~ Normal(mu=mu, sigma=sigma)"
    assert model["mu"].str_repr() == "mu = f(a, group, b, x)"
    assert model["x"].str_repr() == "x = Data"
    assert model["b"].str_repr("latex", False) == r"$\text{b} \sim \operatorname{Normal}$"
    assert ppl.Normal.dist([1, 2]).str_repr() == "Normal(mu=[1, 2], sigma=1)"
    assert model["b"]._repr_latex_() == model["b"].str_repr("latex")
    assert (model["b"] + 1)._repr_latex_() is None


@pytest.fixture
def hostile():
    with ppl.Model(coords={"<b>": range(2)}) as model:
        ppl.Normal("child", ppl.Normal(HOSTILE), dims="<b>")
    return model


def test_names_stay_text_in_a_notebook(hostile):
    page = hostile._repr_html_()
    assert "<img" not in page and "<b>" not in page and page.count("&lt;img") == 2
    assert "<img" not in hostile._repr_latex_() and r"\N" not in hostile._repr_latex_()


def test_the_diagram(hostile):
    pytest.importorskip("graphviz")
    source = ppl.model_to_graphviz(regression()).source
    edges = {line.strip() for line in source.splitlines() if "->" in line}
    assert edges == {"v0 -> v5", "v1 -> v5", "v2 -> v5", "v3 -> v5", "v5 -> v6", "v4 -> v6"}
    assert 'label="site (2)"' in source and r'label="y\n~\nNormal"' in source
    assert "HalfNormal" not in regression().to_graphviz(var_names=["mu"]).source
    label = r'label="<img src=x onerror=\"a\">\\N&amp;lt;:b\n~\nNormal"'
    assert label in ppl.model_to_graphviz(hostile).source


def test_debug_names_the_element_the_cause_and_the_line(capsys):
    with ppl.Model() as model:
        scale = ppl.Normal("scale", 2)
        ppl.Normal("y", 0, scale - np.arange(4), observed=[5.0, 6.0, 7.0, 8.0])
    model.debug()
    report = capsys.readouterr().out
    assert "'y' is -inf in row 2" in report and "value = 7." in report
    assert "`sigma` must be above 0, not 0.0 in row 2" in report
    assert "test_seeing.py" in report and 'ppl.Normal("y", 0, scale' in report
    model.debug({"scale": 9})
    assert "No problems" in capsys.readouterr().out


def test_debug_finds_a_gradient_that_is_not_finite(capsys):
    with ppl.Model() as model:
        ppl.Potential("root", ppl.math.sqrt(ppl.Normal("x", [1, 0])))
    model.debug()
    assert "gradient of the term 'root' in 'x' is inf in row 1" in capsys.readouterr().out


def test_profile_times_the_terms_with_the_most_work():
    with ppl.Model() as model:
        mu = sum(ppl.Normal(f"part{i}") for i in range(9))
        ppl.StudentT("y", nu=3, mu=mu, observed=np.linspace(0, 1, 5000))
    profile = model.profile(n=10)
    assert "y" in profile.terms and len(profile.terms) + profile.untimed == 10
    assert "2 cheaper terms" in repr(profile)
