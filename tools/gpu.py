"""Check ppl on a GPU, in stages. It needs only Python and pip.

    python tools/gpu.py kit [PIP OPTION ...]   fetch all that a machine with no network needs
    python tools/gpu.py run [STAGE ...]        run the stages, each with its log in build/gpu

`run` makes an environment that sees this Python's own packages, and adds those that are missing:
from build/gpu-kit if that exists, and else from the network.
"""

from __future__ import annotations

import configparser
import contextlib
import importlib.util
import os
import shutil
import signal
import site
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KIT, RESULTS = ROOT / "build" / "gpu-kit", ROOT / "build" / "gpu"
PYTHON = str(RESULTS / "venv" / "bin" / "python")
STAGE_SECONDS = 290
PEER = ["numpyro", "jax[cuda13]"]
SANITIZER = ["nvidia-cuda-sanitizer-api>=13,<14"]
"""For a machine with no CUDA toolkit."""
TEST_FOLDERS = ["tests/ppl_core/cuda", "tests/samplers/cuda", "tests/ppl/cuda", "tests/ppl/latents"]

_PYTEST = [PYTHON, "-m", "pytest", "-m", "gpu", "-ra", "--numprocesses", "auto"]
_PYTEST += ["--maxprocesses", "12", "--dist", "worksteal"]
# NVIDIA's bindings look up functions that older drivers lack, which would count as errors.
_SANITIZER = ["compute-sanitizer", "--report-api-errors", "no", "--target-processes", "all"]
_SANITIZER += ["--error-exitcode", "86", "--tool"]
_SHORT = "test_warps or test_ops or bits_depend or both_schedules"
_SHORT_TESTS = [*_PYTEST, *TEST_FOLDERS, "-k", _SHORT]

Step = tuple[list[str], int]
"""A command, and the status that it must end with."""
STAGES: dict[str, list[Step]] = {
    "kernels": [([PYTHON, "-m", "ppl.cli.probes", "gpu"], 0), (_PYTEST + TEST_FOLDERS[:2], 0)],
    "models": [([PYTHON, "-m", "ppl.cli.probes", "gpu"], 0), (_PYTEST + TEST_FOLDERS[2:], 0)],
    "memcheck": [
        ([*_SANITIZER, "memcheck", PYTHON, "-m", "tests.support.gpu.stray_write"], 86),
        ([*_SANITIZER, "memcheck", *_SHORT_TESTS], 0),
    ],
    "synccheck": [([*_SANITIZER, "synccheck", *_SHORT_TESTS], 0)],
    "checkpoint": [([PYTHON, "benchmarks/gpu_checkpoint.py"], 0)],
    "race": [([PYTHON, "benchmarks/gpu.py", "--limit", "10"], 0)],
}


def requirements() -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"] + setup["options.extras_require"]["cuda13"]
    return [*filter(None, lines.splitlines()), "pytest", "pytest-xdist", "hypothesis"]


def make_kit(options: list[str]) -> None:
    download = [sys.executable, "-m", "pip", "download", "--only-binary", ":all:", *options]
    packages = requirements() + SANITIZER + PEER
    subprocess.run([*download, "--dest", KIT / "wheels", *packages], check=True)
    if (posteriors := ROOT.parent / "shared" / "posteriors").is_dir():
        shutil.copytree(posteriors, KIT / "shared" / "posteriors", dirs_exist_ok=True)


def install(packages: list[str]) -> None:
    venv.create(RESULTS / "venv", symlinks=True, clear=True)
    (own,) = (RESULTS / "venv").glob("lib/python*/site-packages")
    # NVIDIA's loader looks for its libraries under the prefixes, and not along the path.
    lines = [*site.getsitepackages(), f"import site; site.PREFIXES.append({sys.prefix!r})"]
    (own / "inherited.pth").write_text("\n".join(lines))
    source = ["--no-index", "--find-links", str(KIT / "wheels")] if KIT.is_dir() else []
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.run([*command, *source, *packages]).returncode:
        sys.exit(
            "Packages are missing. With no network, bring the folder that `make gpu-kit` fills."
        )


def run_stage(name: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    environment.setdefault("PPL_CACHE_DIR", str(RESULTS / "cache"))
    environment["OPENBLAS_NUM_THREADS"] = "1"
    folders = [*(RESULTS / "venv").glob("lib/python*/site-packages"), *site.getsitepackages()]
    programs = [str(Path(folder, "nvidia", "cu13", "bin")) for folder in folders]
    environment["PATH"] = os.pathsep.join([*os.get_exec_path(), *programs])
    if (KIT / "shared").is_dir():
        environment["PPL_SHARED"] = str(KIT / "shared")
    deadline = time.monotonic() + STAGE_SECONDS
    with open(RESULTS / f"{name}.log", "w") as log:
        for command, expected in STAGES[name]:
            if not shutil.which(command[0], path=environment["PATH"]):
                return f"FAILED: {command[0]} is not installed"
            options = {"cwd": ROOT, "env": environment, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, start_new_session=True, **options)
            try:
                if (status := process.wait(deadline - time.monotonic())) != expected:
                    return f"FAILED: status {status}, not {expected}"
            except subprocess.TimeoutExpired:
                return "FAILED: out of time"
            finally:
                with contextlib.suppress(ProcessLookupError):  # and any worker that it left
                    os.killpg(process.pid, signal.SIGKILL)
    return "passed"


def run(names: list[str]) -> None:
    if unknown := set(names) - set(STAGES):
        sys.exit(f"There is no stage {', '.join(unknown)}; choose among {', '.join(STAGES)}.")
    packages = requirements() + PEER * ("race" in names and not importlib.util.find_spec("numpyro"))
    is_sanitized = any(command[0] == _SANITIZER[0] for name in names for command, _ in STAGES[name])
    install(packages + SANITIZER * (is_sanitized and not shutil.which(_SANITIZER[0])))
    outcomes = []
    for name in names:
        started = time.monotonic()
        outcomes.append(run_stage(name))
        log = (RESULTS / f"{name}.log").relative_to(ROOT)
        print(
            f"{name:10} {outcomes[-1]} in {time.monotonic() - started:.0f} s; see {log}", flush=True
        )
    sys.exit(set(outcomes) != {"passed"})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["kit", *options]:
            make_kit(options)
        case ["run", *names]:
            run(names or list(STAGES))
        case _:
            sys.exit(__doc__)
