"""`make gpu`, as far as it needs no GPU."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.processes import write_script
from tools import gpu


def imports_of(path):
    """Yield the modules, and the names within them, that importing a file imports."""
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *[f"{node.module}.{alias.name}" for alias in node.names])


def test_its_tests_import_only_what_the_kit_has():
    waiting = [path for folder in gpu.TEST_FOLDERS for path in (gpu.ROOT / folder).glob("*.py")]
    waiting.append(gpu.ROOT / "tests" / "conftest.py")
    seen = set()
    while waiting:
        for name in set(imports_of(waiting.pop())) - seen:
            seen.add(name)
            if name.startswith("tests."):
                path = gpu.ROOT.joinpath(*name.split("."))
                waiting += filter(Path.exists, [path.with_suffix(".py"), path / "__init__.py"])
    kit = {re.match(r"\w+", line)[0] for line in gpu.requirements()} | {"pandas"}  # xarray's
    packages = {name.partition(".")[0] for name in seen} - sys.stdlib_module_names
    assert "tests.support.gpu.jobs" in seen
    assert packages - kit == {"ppl", "ppl_core", "samplers", "tests"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ('case "$*" in *stray_write) exit 86; esac', "passed"),
        ("exit 0", "FAILED: status 0, not 86"),
        ("exit 86", "FAILED: status 86, not 0"),
    ],
    ids=["sound", "blind", "objects to the tests"],
)
def test_memcheck_must_find_the_planted_fault_and_no_other(tmp_path, monkeypatch, script, outcome):
    write_script(tmp_path / "compute-sanitizer", f'echo "$*"\n{script}')
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)
    monkeypatch.setattr(gpu, "RESULTS", tmp_path)
    assert gpu.run_stage("memcheck") == outcome
    assert "--report-api-errors no" in (tmp_path / "memcheck.log").read_text()
