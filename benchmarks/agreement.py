"""Check generated models against SciPy, quadrature and ranks under simulation.

    python benchmarks/agreement.py [FIRST STOP]

Seeds FIRST to STOP - 1 are run, by default 0 to 1,999. Each disagreement or error is printed with
its seed and its model. Most of the time goes into compiling.
"""

import collections
import concurrent.futures
import sys
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.whole_models import CONFIRMED, disagreements, whole_model
from tests.support.whole_models.ranks import uniformity


def check(seed):
    model = whole_model(seed)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = disagreements(model, seed)
    except Exception:
        found = traceback.format_exc(limit=-2)
    if found:
        print(f"{seed}: {model}\n    {found}", flush=True)
    return type(model).__name__, bool(found), getattr(model, "normal_scores", [])


def main(first=0, stop=2000):
    counts, failures, ranks = collections.Counter(), 0, []
    with concurrent.futures.ProcessPoolExecutor() as pool:
        for kind, failed, rows in pool.map(check, range(first, stop)):
            counts[kind] += 1
            failures += failed
            ranks += rows
    # A bias too small for one hierarchy's refits shows in those of all.
    pooled = uniformity(ranks)
    for name in sorted(pooled):
        print(f"all {len(ranks):,} refits, {name}: {pooled[name]:+.1f} standard errors")
    print(f"{failures} of {stop - first:,} models disagree: {dict(counts)}")
    return failures or any(abs(z) > CONFIRMED for z in pooled.values())


if __name__ == "__main__":
    sys.exit("the routes disagree" if main(*map(int, sys.argv[1:])) else 0)
