import pytest

from ppl.spelling import hint, nearest, slips

NAMES = ["AR", "CAR", "Beta", "Normal", "HalfNormal", "LogNormal", "Model", "model", "fit"]
NAMES += ["sample", "sigma", "site_2", "St. Louis", "bent", "best", "NegativeBinomial"]
MEANT = {
    "Nromal": "Normal",
    "ormal": "Normal",
    "halfnormal": "HalfNormal",
    "half_normal": "HalfNormal",
    "sampel": "sample",
    "sigm": "sigma",
    "fti": "fit",
    "Modle": "Model",
    "ST LOUIS": "St. Louis",
    "NegitiveBinomal": "NegativeBinomial",
}


def test_a_slip_gets_the_name_that_was_meant():
    assert {word: nearest(word, NAMES) for word in MEANT} == MEANT
    assert hint("sigm", iter(NAMES)) == "; did you mean 'sigma'?"


@pytest.mark.parametrize("word", ["BART", "VAR", "Zeta", "MvLogNormal", "site_3", "belt", ""])
def test_another_word_gets_none(word):
    assert nearest(word, NAMES) is None
    assert hint(word, NAMES) == ""


def test_slips_are_counted_up_to_a_limit():
    words = ["county", "count", "conuty", "country", "bounty", "cuonyt", "state", "y" * 10_000]
    assert [slips(word, "county") for word in words] == [0, 1, 1, 1, 1, 2, 3, 3]
