import ast
import importlib

import pytest

from tests.support.processes import ROOT, run_python

FORBIDDEN = {
    "ppl_core": {"arviz", "xarray", "tests"},
    "samplers": {"arviz", "xarray", "tests"},
    "ppl": {"tests"},
}
SOURCE = [path for package in FORBIDDEN for path in (ROOT / package).rglob("*.py")]
STUBS = [path for package in FORBIDDEN for path in sorted((ROOT / package).rglob("*.pyi"))]
OTHER_FRAMEWORKS = {"pymc", "pytensor", "jax", "numba", "torch"}
SLOW_TO_IMPORT = {
    *("arviz", "xarray", "pandas", "scipy", "matplotlib", "h5py"),
    *("tqdm", "cloudpickle", "threadpoolctl", "pycparser", "dask", "distributed", "mpi4py"),
}


def imported_packages(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_keeps_to_its_libraries(package):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    assert not [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imported_packages(ast.parse(path.read_bytes()))
        if name in FORBIDDEN[package] | OTHER_FRAMEWORKS
        and not (path.parent == ROOT / "ppl" / "bridge" and name in ("pymc", "pytensor"))
    ]


def test_a_function_imports_only_large_libraries():
    large = SLOW_TO_IMPORT | {"arviz_base", "arviz_stats", "graphviz", "importlib", "platformdirs"}
    assert not [
        f"{path.relative_to(ROOT)}: {function.name} imports {name}"
        for path in SOURCE
        for function in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(function, ast.FunctionDef)
        for name in imported_packages(function)
        if name not in large
    ]


@pytest.mark.parametrize("stub", STUBS, ids=lambda path: path.parent.relative_to(ROOT).as_posix())
def test_every_name_in_a_stub_exists(stub):
    package = importlib.import_module(".".join(stub.parent.relative_to(ROOT).parts))
    assert [name for name in package.__all__ if not hasattr(package, name)] == []


def test_importing_ppl_and_defining_a_model_loads_no_heavy_library_and_compiles_nothing():
    printed = run_python("""
        import sys
        import ppl
        from ppl_core import native

        with ppl.Model():
            ppl.Normal("x")
        assert native.statistics() == (0, 0)
        print(*sys.modules)
    """)
    assert "ppl" in printed.split()
    assert not SLOW_TO_IMPORT.intersection(printed.split())
