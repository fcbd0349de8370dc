import ast

import pytest

from tests.support.processes import ROOT, run_python

FORBIDDEN = {
    "ppl_core": {"samplers", "ppl", "arviz", "xarray", "tests"},
    "samplers": {"ppl", "arviz", "xarray", "tests"},
    "ppl": {"tests"},
}
OTHER_FRAMEWORKS = {"pymc", "pytensor", "jax", "numba", "torch"}
SLOW_TO_IMPORT = {
    *("arviz", "xarray", "pandas", "scipy", "matplotlib"),
    *("tqdm", "cloudpickle", "threadpoolctl", "pycparser", "distributed"),
}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    assert not [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imported_packages(path)
        if name in FORBIDDEN[package] | OTHER_FRAMEWORKS
    ]


def test_importing_ppl_loads_no_heavy_library_and_compiles_nothing():
    printed = run_python("""
        import sys
        import ppl
        from ppl_core import native

        assert native.statistics() == (0, 0)
        print(*sys.modules)
    """)
    assert "ppl" in printed.split()
    assert not SLOW_TO_IMPORT.intersection(printed.split())
