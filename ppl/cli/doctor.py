"""`python -m ppl doctor`: run each probe in a child process, so that a crash gets a name."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ppl_core.native import system
from ppl_core.native.compiler import installed_compilers
from ppl_core.native.shortages import shortage_in

_PROBE_SECONDS = 180
_ERROR_LINES = 12
_LABEL_WIDTH = 18

_GET_A_COMPILER = f"Run `pip install ziglang`, or {system.compiler_advice()}."
_CRASH_ADVICE = {
    "SIGILL": "The code uses instructions that this CPU lacks, which happens on emulators and on "
    "virtual machines that misreport their CPU. Name a plainer one: CC='cc -mno-avx512f'.",
    "SIGKILL": "The system ended the process, most often for lack of memory. Give the job more.",
    "SIGBUS": "A file in use was changed, or its disk is full. Set TMPDIR to a local disk.",
}


@dataclass(frozen=True)
class Check:
    label: str
    arguments: tuple[str, ...]
    """For Python. The child prints what it finds, and exits with 0 if all is well."""
    fix: str
    environment: Mapping[str, str] = field(default_factory=dict)
    essential: bool = True
    """Whether ppl is broken without it."""


def checks(empty_cache: str) -> Iterator[Check]:
    """List the checks. A device or library gets a row here and a function in `probes`."""

    def probe(*words: str) -> tuple[str, ...]:
        return ("-m", "ppl.cli.probes", *words)

    cold = {"PPL_CACHE_DIR": empty_cache}
    yield Check("machine", probe("machine"), "Reinstall ppl in a new virtual environment.")
    yield Check(
        "cache",
        probe("cache"),
        "Fits work, but compile every time. Set PPL_CACHE_DIR to a folder of your own with room.",
        essential=False,
    )
    for compiler in installed_compilers():
        if compiler.last_resort:
            continue
        fix = "Correct or unset CC." if compiler.name == "$CC" else _GET_A_COMPILER
        label = f"compiler {compiler.name}"
        yield Check(label, probe("compiler", compiler.name), fix, cold, essential=False)
    yield Check("sampling", probe("sampling"), _GET_A_COMPILER, cold)
    yield Check(
        "BLAS",
        probe("blas"),
        "NumPy and SciPy may not match each other or this CPU: "
        "`pip install --force-reinstall numpy scipy`.",
        cold,
    )
    yield Check(
        "ArviZ", probe("arviz"), "Run `pip install --upgrade arviz xarray h5netcdf h5py`.", cold
    )
    if importlib.util.find_spec("cuda") or shutil.which("nvidia-smi"):
        fix = 'Only `device="cuda"` needs it. The error above says what to do.'
        yield Check("GPU", probe("gpu"), fix, cold, essential=False)


def run() -> int:
    with tempfile.TemporaryDirectory(prefix="ppl-doctor-", ignore_cleanup_errors=True) as cache:
        failed = [check for check in checks(cache) if not perform(check)]
    if essential := [check.label for check in failed if check.essential]:
        print(f"\nNot ready. Failed: {', '.join(essential)}.")
        return 1
    print("\nppl works here" + (", despite the warnings." if failed else "."))
    return 0


def perform(check: Check, seconds: float = _PROBE_SECONDS) -> bool:
    """Run a check, print the outcome, and return whether it passed."""
    print(check.label.ljust(_LABEL_WIDTH), end="", flush=True)
    environment = {**os.environ, **check.environment, "PYTHONIOENCODING": "utf-8"}
    status, output = system.run_process_tree(
        [sys.executable, "-u", *check.arguments], environment, seconds
    )
    report = output.decode(errors="replace")
    lines = report.strip().splitlines()
    if status == 0:
        verdict = "ok"
    else:
        verdict = "FAILED" if check.essential else "warning"
        lines = lines[-_ERROR_LINES:]
        crash = None if status is None else system.crash_name(status)
        if status is None:
            lines.append(f"It had not finished after {seconds:g} s.")
        elif crash:
            lines.append(f"It crashed with {crash}.")
        shortage = shortage_in(report)
        fix = _CRASH_ADVICE.get(crash or "", shortage.advice if shortage else check.fix)
        lines += textwrap.wrap(f"Fix: {fix}", 70)
    print(verdict.ljust(9) + ("\n" + " " * (_LABEL_WIDTH + 9)).join(lines))
    return status == 0
