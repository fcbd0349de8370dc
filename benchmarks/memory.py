"""Peak memory of a fit with many parameters, as its chains grow in number.

    python benchmarks/memory.py [--chains 4 64 1000] [--routes plain checkpoint] [--beside TREE]

Each fit has a process of its own, and keeps one scalar of its draws, so what shows is the sampler.
`--beside` names another checkout of ppl to measure as well. It needs Linux.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ROUTES = ["plain", "checkpoint", "processes", "target_ess"]


def measure(parameters: int, route: str, **options: Any) -> tuple[float, float]:
    """Return the megabytes by which the fit raises this process's peak, and its CPU seconds."""
    import ppl as pm

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    options |= {"random_seed": 1, "quiet": True, "compute_convergence_checks": False}
    with pm.Model(), tempfile.TemporaryDirectory() as folder:
        pm.Deterministic("first", pm.Normal("x", shape=parameters)[0])
        pm.sample(1, tune=0, chains=1, var_names=["first"], quiet=True)
        options |= {
            "checkpoint": {"checkpoint": folder},
            "processes": {"executor": "processes"},
            "target_ess": {"target_ess": 1, "max_draws": options["draws"]},
        }.get(route, {})
        before, started = peak(), time.process_time()
        pm.sample(var_names=["first"], **options)
        return peak() - before, time.process_time() - started


def in_own_process(tree: Path, **case: Any) -> str:
    command = [sys.executable, "-W", "ignore", __file__, "--case", json.dumps(case)]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        return f"failed ({done.returncode}): {done.stderr.strip().splitlines()[-1:]}"
    return "{:,.0f} MB, {:.1f} CPU-s".format(*json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, nargs="+", default=[4, 64, 1000])
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=["plain"])
    parser.add_argument("--metrics", nargs="+", default=["auto"])
    for name, default in {"parameters": 10_000, "tune": 100, "draws": 10, "cores": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--case", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.case:
        print(json.dumps(measure(**given.case)))
        return
    trees = [given.beside, ROOT] if given.beside else [ROOT]
    common = {name: getattr(given, name) for name in ("parameters", "tune", "draws", "cores")}
    print("| route | metric | chains |", " | ".join(map(str, trees)), "|")
    for route, metric, chains in itertools.product(given.routes, given.metrics, given.chains):
        case = common | {"route": route, "metric": metric, "chains": chains}
        cells = [in_own_process(tree, **case) for tree in trees]
        print(f"| {route} | {metric} | {chains:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
