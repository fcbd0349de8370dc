"""Running Python in child processes, and watching processes."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def environment_with(**variables):
    """Return an environment in which Python imports this checkout."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in variables.items()}}


def run_python(code, *, before=(), cwd=None, **variables):
    """Run code in a new interpreter, which must succeed, and return what it printed."""
    command = [*before, sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=environment_with(**variables), cwd=cwd, capture_output=True, timeout=600
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode()


def wait_until(condition, seconds=120):
    """The limit only stops a hang; it is far above any honest wait."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def state_of(pid):
    """Return the letter that `ps` shows, or "" for no such process."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1]


def is_running(pid):
    return state_of(pid) not in ("", "Z")


def write_script(path, body):
    path.write_text("#!/bin/sh\n" + textwrap.dedent(body))
    path.chmod(0o700)
    return path
