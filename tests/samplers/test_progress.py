"""Progress in a log, by a clock that the tests set."""

from types import SimpleNamespace

import pytest

from samplers import progress
from samplers.job import ChainState
from samplers.settings import Settings


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_long_run_gives_its_time_left_within_seconds_and_in_few_lines(clock, capsys):
    settings = Settings(seed=0, tune=0, draws=36_001, chain_ids=(0,))
    with progress.Progress(settings) as shown:
        shown.start_from([ChainState(0)])
        clock.now = 60  # compiling
        for draw in range(1, 36_002):
            shown.report(0, draw, 0, 0)
            clock.now += 1
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].endswith("62.00 s, about 10.0 h left")
    assert len(lines) <= 10 and all(line.endswith(" left") for line in lines[:-1])
    assert lines[-2].endswith("about 2.5 h left") and "36,001 of 36,001" in lines[-1]


@pytest.mark.parametrize(
    ("options", "seconds", "first", "last"),
    [
        ({}, 1, "3 of 100 fits, about 97 s left", "100 of 100 fits"),
        ({"done": 90}, 60, "91 of 100 fits, about 9 min left", "100 of 100 fits"),
        ({"is_limit": True}, 1, "3 of 100 fits at most, up to 97 s left", "ended after 2 min"),
    ],
)
def test_a_count_gives_its_time_left(clock, capsys, options, seconds, first, last):
    with progress.counting("Fitting", 100, "fits", True, **options) as advance:
        for _ in range(100 - options.get("done", 0)):
            advance(0)
            clock.now += seconds
            advance(1)
    lines = capsys.readouterr().err.replace("Fitting: ", "").splitlines()
    assert (lines[0], lines[-1]) == (first, last) and len(lines) <= 7


def test_short_work_leaves_no_line(clock, capsys):
    with progress.counting("Fitting", 10, "fits", True) as advance:
        for _ in range(10):
            clock.now += 0.1
            advance(1)
    assert not capsys.readouterr().err
