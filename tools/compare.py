"""Show that a change alters no kernel and no draw, and does not slow the import.

    python tools/compare.py [REVISION]

It compares the working tree with a commit, by default HEAD, on the gallery and on the reference
posteriors if they are at hand. Kernels may differ in their identifiers, which are then listed.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ["ppl", "ppl_core", "samplers"]
SUITE = Path(os.environ.get("PPL_SHARED", ROOT.parent / "shared"), "posteriors", "models.py")
SCRIPTS = {
    "import ppl": "import ppl",
    "import, and define a model": "import ppl\nwith ppl.Model(): ppl.Normal('x'); ppl.sample",
}
ROUNDS = 15
NOISE = 1.05
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")

Record = dict[str, str]


def models(ppl: Any) -> Iterator[tuple[str, Any]]:
    for name, build in importlib.import_module("tests.support.gallery").MODELS.items():
        yield name, build(ppl, ppl.math)
    if SUITE.exists():
        suite = runpy.run_path(str(SUITE))
        for name, (build, _) in suite["MODELS"].items():
            yield name, build(ppl, suite["load"](name))


def digest(*groups: Any) -> str:
    arrays = [x.values.tobytes() for group in groups for x in group.data_vars.values()]
    return hashlib.sha256(b"".join(arrays)).hexdigest()


def record() -> Record:
    """Describe the ppl that this process finds."""
    import ppl

    warnings.simplefilter("ignore")
    found, options = {}, {"random_seed": 1, "progressbar": False}
    for name, model in models(ppl):
        for device in ("cpu", "cuda"):
            found[f"{name}: {device} kernel"] = model.kernel_source(device)
        with model:
            fit = ppl.sample(50, chains=2, cores=1, compute_convergence_checks=False, **options)
            found[f"{name}: draws"] = digest(fit["posterior"], fit["sample_stats"])
            if model.observed_RVs:
                predicted = ppl.sample_posterior_predictive(fit, **options)
                found[f"{name}: predictions"] = digest(predicted["posterior_predictive"])
    return found


def python(tree: Path, *arguments: str) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tree), str(ROOT)])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    command = [sys.executable, "-P", *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output_of(process: subprocess.Popen[str]) -> str:
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(process.returncode)
    return output


def renamings(before: str, after: str) -> set[tuple[str, str]] | None:
    """Return the identifiers that changed, one for one, or None if anything else did."""
    if _IDENTIFIER.sub("_", before) != _IDENTIFIER.sub("_", after):
        return None
    pairs = set(zip(_IDENTIFIER.findall(before), _IDENTIFIER.findall(after), strict=True))
    if not len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}):
        return None
    return {(a, b) for a, b in pairs if a != b}


def differences(before: Record, after: Record) -> list[str]:
    found, renamed = sorted(before.keys() ^ after.keys()), set()
    for key in sorted(before.keys() & after.keys()):
        if key.endswith("kernel") and (pairs := renamings(before[key], after[key])) is not None:
            renamed |= pairs
        elif before[key] != after[key]:
            found.append(key)
    for old, new in sorted(renamed):
        print(f"renamed: {old} is {new}")
    return found


def slower_scripts(trees: list[Path]) -> list[str]:
    def seconds(tree: Path, script: str) -> float:
        started = time.perf_counter()
        output_of(python(tree, "-c", script))
        return time.perf_counter() - started

    slower = []
    for title, script in SCRIPTS.items():
        rounds = [[seconds(tree, script) for tree in trees] for _ in range(ROUNDS)]
        before, after = map(min, zip(*rounds, strict=True))
        print(f"{title}: {before:.3f} s before, {after:.3f} s now")
        slower += [f"{title} is slower"] * (after > NOISE * before)
    return slower


def compare(revision: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision, *PACKAGES], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        trees = [Path(folder), ROOT]
        processes = [python(tree, __file__, "--record") for tree in trees]
        before, after = (json.loads(output_of(process)) for process in processes)
        failures = differences(before, after)
        print(
            f"{len(after) - len(failures)} of {len(after)} kernels and sets of draws are the same"
        )
        failures += slower_scripts(trees)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    if sys.argv[1:] == ["--record"]:
        json.dump(record(), sys.stdout)
    else:
        compare(*sys.argv[1:] or ["HEAD"])
