"""Running notebooks. `python -m tests.support.notebooks PATH...` stores fresh outputs in them."""

import re
import sys
import tempfile
from pathlib import Path

from tests.support.processes import ROOT, environment_with, run_python

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def read(path):
    import nbformat

    return nbformat.read(path, 4)


def _execute(notebook, folder):
    """Run a notebook in a real kernel of this interpreter, in `folder`."""
    import nbclient

    client = nbclient.NotebookClient(
        notebook,
        timeout=600,
        startup_timeout=300,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": folder}},
    )
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = sys.executable
    environment = environment_with(IPYTHONDIR=folder / "ipython")
    environment.pop("MPLBACKEND", None)  # so that plots are drawn
    client.execute(env=environment, cleanup_kc=True)


def executed(notebook, folder):
    """Return it with fresh outputs, from a child process: nbclient leaves its signal handlers."""
    path = folder / "copy.ipynb"
    store(notebook, path)
    run_python(
        f"from tests.support.notebooks import refresh; refresh({str(path)!r}, '.')", cwd=folder
    )
    return read(path)


def without_paths(text):
    """Cut each absolute path to its last part."""
    text = re.sub(r"\S*ipykernel_\d+/\d+\.py", "<cell>", text)
    return re.sub(r"(?<![^\s'\"(])/(?:[\w.-]+/)+", "", text)


def store(notebook, path):
    import nbformat

    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if output.output_type == "stream":
                output.text = without_paths(output.text)
    nbformat.write(notebook, path)


def refresh(path, folder):
    notebook = read(path)
    _execute(notebook, Path(folder).resolve())
    store(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        with tempfile.TemporaryDirectory() as folder:
            refresh(path, folder)
