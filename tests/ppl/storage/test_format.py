"""What a release stored opens in every later one.

If a test here fails after a refactoring, do not record the files again: map the stored name to the
new one in `ppl/storage`. A new op or family needs a row there, and a line in `outline.json`.
"""

import importlib
import json
import pkgutil

import numpy as np
import pytest

import ppl
import ppl_core
from ppl.distributions.base import Distribution
from ppl.storage import families, file, operations
from ppl.storage.models import read_model
from ppl_core.graph.node import Op
from tests.support.saved import document_of, numbers
from tests.support.saved.constructs import model_of
from tests.support.saved.record import FOLDER, outline

FIRST = FOLDER / "format-1"
NUMBERS = json.loads((FIRST / "numbers.json").read_text("utf-8"))

WRITTEN_IN_THEIR_OWN_WAY = {"constant", "variable", "deferred", "posed", "callback"}
MADE_BY_THE_COMPILER = {
    *("allocate", "put", "scatter_into", "written", "host", "gemm", "sum_of_logs", "offers"),
    *("pack_lower", "unpack_lower", "trellis_passes", "ode_solution", "ode_adjoint", "symbol"),
    "cell",
}
DERIVED_FROM_A_MODEL = {"Gap", "MissingCounts", "SeenCounts", "Conditional", "ChainInput"}
REFUSED = {"Simulator"}


def _import_all(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(("ppl.bridge", "ppl.__main__", "ppl_core.cuda")):
            importlib.import_module(module.name)


def _descendants(kind):
    return {x for child in kind.__subclasses__() for x in (child, *_descendants(child))}


def test_every_op_and_family_can_be_stored():
    _import_all(ppl_core), _import_all(ppl)
    stored = {op.name for op in operations.OPS.values()}
    drawing = {name for name in Op.table if name.startswith("random_")}  # only in predictions
    assert Op.table.keys() - stored - drawing == WRITTEN_IN_THEIR_OWN_WAY | MADE_BY_THE_COMPILER
    own = {x for x in _descendants(Distribution) if x.__module__.startswith("ppl.")}
    bases = {base for x in own for base in x.__bases__}
    others = {x.__name__ for x in own - bases - set(families.FAMILIES.values())}
    assert {name for name in others if not name.startswith("_")} == DERIVED_FROM_A_MODEL | REFUSED


def test_no_stored_name_or_field_has_changed():
    recorded = FOLDER / f"format-{file.FORMAT}" / "outline.json"
    assert outline() == json.loads(recorded.read_text("utf-8"))


@pytest.mark.filterwarnings("ignore::ppl.ImputationWarning")
def test_every_family_and_construct_of_format_1_has_its_density():
    model, fit = ppl.load(FIRST / "everything.nc")
    assert fit is None
    assert numbers(model) == pytest.approx(NUMBERS["everything"], rel=1e-6, nan_ok=True)


@pytest.mark.results
def test_a_fit_of_format_1_opens_and_predicts():
    model, fit = ppl.load(FIRST / "regression.nc")
    assert numbers(model) == pytest.approx(NUMBERS["regression"], rel=1e-12)
    draws = {name: x.values for name, x in fit["posterior"].data_vars.items()}
    assert {k: x.sum() for k, x in draws.items()} == pytest.approx(NUMBERS["draws"], rel=1e-12)
    assert fit["posterior"]["shop"].values.tolist() == ["north", "south/east"]
    assert fit["posterior"]["day"].values[0] == np.datetime64("2025-03-01")
    ppl.set_data({"price": [3.0], "shop_of": [1]}, model, coords={"day": ["2025-04-01"]})
    new = ppl.sample_posterior_predictive(fit, model, var_names=["mu"], progressbar=False)
    expected = draws["level"][..., 1] + 3 * draws["slope"]
    np.testing.assert_allclose(new["posterior_predictive"]["mu"].values[..., 0], expected)


def _places(stored, path=()):
    """Go through the paths of all numbers, flags and words in JSON."""
    if isinstance(stored, dict | list):
        for key, x in stored.items() if isinstance(stored, dict) else enumerate(stored):
            yield from _places(x, (*path, key))
    else:
        yield path


@pytest.mark.parametrize("name", ["equations", "matrices", "searches"])
def test_no_text_passes_for_an_attribute(name):
    """Only names and messages are free text, and those never reach a kernel's source."""
    document, content = document_of(model_of(name))
    tried = set()
    for *way, last in _places({key: document[key] for key in ("nodes", "loops")}):
        kind = document[way[0]][way[1]].get("op"), *[x for x in (*way, last) if isinstance(x, str)]
        if kind in tried or kind[-1] in ("name", "what", "remedy"):
            continue
        tried.add(kind)
        holder = document
        for key in way:
            holder = holder[key]
        original, holder[last] = holder[last], "0); other("
        with pytest.raises((ValueError, TypeError)):
            read_model(document, content)
        holder[last] = original
    assert len(tried) > 20
