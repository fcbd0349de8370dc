"""Every notebook runs as it stands, and is stored with small, clean outputs."""

import pytest

from tests.support.notebooks import NOTEBOOKS, executed, read, without_paths

pytest.importorskip("nbclient")
pytest.importorskip("ipykernel")

MOST_BYTES = 300_000
SAYS = {"cluster": "sampling was interrupted", "graph_to_kernel": "ppl_vexp("}


def case(path):
    """ArviZ's plots differ between its generations, so notebooks that use them run under both."""
    marks = [pytest.mark.results] if b"az.plot_" in path.read_bytes() else []
    return pytest.param(path, id=path.stem, marks=marks)


each_notebook = pytest.mark.parametrize("path", [case(path) for path in NOTEBOOKS])


def code_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def text_of(notebook):
    outputs = [output for cell in code_of(notebook) for output in cell.outputs]
    return "\n".join(x.get("text") or x.get("data", {}).get("text/plain", "") for x in outputs)


def plots_in(notebook):
    return [any("image/png" in x.get("data", {}) for x in c.outputs) for c in code_of(notebook)]


@each_notebook
def test_it_is_stored_as_it_ran(path):
    notebook = read(path)
    counts = [cell.execution_count for cell in code_of(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert without_paths(text_of(notebook)) == text_of(notebook)
    assert path.stat().st_size < MOST_BYTES


@each_notebook
def test_it_runs_and_draws_its_plots(path, tmp_path):
    notebook = read(path)
    if any("from distributed" in cell.source for cell in notebook.cells):
        pytest.importorskip("distributed")
    fresh = executed(notebook, tmp_path)
    assert plots_in(fresh) == plots_in(notebook)
    if path.stem in SAYS:
        assert SAYS[path.stem] in text_of(fresh)


def test_an_error_names_the_cell_of_a_variable(tmp_path):
    from nbformat.v4 import new_code_cell, new_notebook

    define = "import ppl\nwith ppl.Model() as model:\n    ppl.Normal('y', 0, ppl.Normal('s', -1))"
    notebook = new_notebook(cells=[new_code_cell(define), new_code_cell("model.debug()")])
    assert "defined at In[1], line 3: ppl.Normal('y'" in text_of(executed(notebook, tmp_path))
