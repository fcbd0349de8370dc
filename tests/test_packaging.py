"""The package works once installed, away from the checkout. Nothing here needs a network."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.processes import ROOT, run_python

PACKAGES = ["ppl", "ppl_core", "samplers"]
BUILT = {"__pycache__", "prebuilt"}
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run(*command, cwd, **variables):
    env = os.environ | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_under(folder):
    return {
        path.relative_to(folder).as_posix()
        for package in PACKAGES
        for path in (folder / package).rglob("*")
        if path.is_file() and BUILT.isdisjoint(path.parts) and not path.name.startswith(".")
    }


@pytest.fixture
def project(tmp_path):
    """A copy of the project, so that building leaves nothing in the checkout."""
    copy = tmp_path / "project"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package, ignore=lambda *_: BUILT)
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def as_wheel(project, **variables):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, ".", cwd=project, **variables)
    (wheel,) = project.glob("ppl_fused-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        tags = archive.read(next(name for name in names if name.endswith("/WHEEL"))).decode()
    is_pure = not any("/prebuilt/" in name for name in names)
    assert "-py3-none-" in wheel.name and wheel.name.endswith("-any.whl") == is_pure
    assert f"Root-Is-Purelib: {str(is_pure).lower()}" in tags
    return str(wheel)


def as_git_url(project):
    if not shutil.which("git"):
        pytest.skip("needs git")
    settings = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Copy"]):
        run("git", *settings, *command, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("publish", [as_wheel, as_git_url])
def test_installed_package_runs_the_demo(project, tmp_path, publish):
    site = tmp_path / "site packages"
    install = [sys.executable, "-m", "pip", "install", *OFFLINE, "--no-compile", "--target", site]
    run(*install, publish(project), cwd=tmp_path)
    assert files_under(site) == files_under(project)
    shutil.rmtree(project, ignore_errors=True)

    printed = run_python(
        f"""
        import os, runpy, sys
        from unittest import mock
        from ppl_core import native
        from samplers import library

        with mock.patch.dict(os.environ, PPL_CACHE_MB="0"):
            library.library()
        assert native.statistics().compilations == 0
        try:
            sys.argv = ["ppl", "demo"]
            runpy.run_module("ppl", run_name="__main__")
        finally:
            for name, module in sys.modules.items():
                if name.partition(".")[0] in {PACKAGES}:
                    assert module.__file__.startswith({str(site)!r}), module.__file__
        """,
        cwd=tmp_path,
        PYTHONPATH=site,
    )
    assert "r_hat" in printed and "spread" in printed


def test_without_a_compiler_the_wheel_is_pure_python(project, tmp_path):
    (tmp_path / "ziglang.py").touch()  # hides the real one
    assert as_wheel(project, CC="", PATH="", PYTHONPATH=str(tmp_path)).endswith("-any.whl")


def test_make_gpu_reaches_every_test_for_a_gpu():
    folders = tuple(runpy.run_path(str(ROOT / "tools" / "gpu.py"))["TEST_FOLDERS"])
    uses_gpu = re.compile(r"^def test_\w+\([^)]*\b(device|card)\b", re.MULTILINE)
    found = [x for x in (ROOT / "tests").rglob("*.py") if uses_gpu.search(x.read_text("utf-8"))]
    assert {x.parent.relative_to(ROOT).as_posix() for x in found} == set(folders)
