import pytest

from ppl_core import native
from ppl_core.native import builds


@pytest.fixture
def restart(monkeypatch):
    """A function that makes this process forget what it has built, as a new one would."""

    def forget():
        monkeypatch.setattr(builds, "_builds", builds._Builds())

    return forget


@pytest.fixture
def cache(tmp_path, monkeypatch, restart):
    """An empty cache, in use by a process that has built nothing."""
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PPL_CACHE_MB", raising=False)
    restart()
    return native.Cache.from_environment()


@pytest.fixture
def source_of():
    return lambda value: f'#include "ppl_abi.h"\nPPL_EXPORT int answer(void) {{ return {value}; }}'


@pytest.fixture
def answer(source_of):
    """A function that compiles a C expression and returns its value."""

    def evaluate(value, **options):
        return native.load(source_of(value), **options).function("answer", "int(*)(void)")()

    return evaluate
