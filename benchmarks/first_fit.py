"""What a fit costs besides its sampling: starting Python, compiling, and the checks.

    python benchmarks/first_fit.py [first] [checks] [repeated]

Run it on an idle machine, with ppl installed. Each figure is the least of several runs.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import generated
from timing import best_of, empty_cache, fit

_PROGRAM = """
import os, warnings
import generated, timing
from ppl_core import native
warnings.simplefilter("ignore")
{before}
result = timing.fit(generated.{model}, compute_convergence_checks={checks})
os._exit(0)
"""
_NOT_PREBUILT = "native.builds.PREBUILT = native.Cache.from_environment()"


def _python(code):
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def _new_process(model, checks=False, before=""):
    with empty_cache():
        _python(_PROGRAM.format(model=model, checks=checks, before=before))


def first():
    """From starting Python to draws, with an empty cache."""
    (floor,) = best_of([partial(_python, "import os, xarray; os._exit(0)")], 3)
    print(f"starting Python and importing xarray: {floor:.2f} s")
    for make in generated.MODELS:
        run = partial(_new_process, f"{make.__name__}()")
        shipped, compiled = best_of([run, partial(run, before=_NOT_PREBUILT)], 3)
        print(f"{make.__name__}: {shipped:.2f} s; {compiled:.2f} s if the sampler is not prebuilt")


def checks():
    """What the default convergence checks add to a first fit."""
    for size in (1, 100, 10_000):
        run = partial(_new_process, f"independent({size})")
        plain, checked = best_of([run, partial(run, checks=True)], 3)
        added = checked - plain
        print(f"{size:,} parameters: {plain:.2f} s and {added:+.2f} s, or {added / plain:+.0%}")


def repeated():
    """A later fit of a small model, and the part of it outside the sampler."""
    model, times = generated.independent(10), []
    for seed in range(50):
        start = time.perf_counter()
        result = fit(model, seed)
        whole = time.perf_counter() - start
        times.append((whole, whole - result["posterior"].attrs["sampling_time"]))
    whole, outside = (1e3 * min(column) for column in zip(*times, strict=True))
    print(f"10 parameters: {whole:.1f} ms, of which {outside:.1f} ms outside")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (first, checks, repeated)}
    for name in sys.argv[1:] or parts:
        print(f"\n== {parts[name].__doc__}", flush=True)
        parts[name]()
