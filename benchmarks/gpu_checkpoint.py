"""What `checkpoint=` adds to fits on a GPU.

    python benchmarks/gpu_checkpoint.py [--chains 1024] [--rows 2000 200000] [--device cuda]

The model is a logistic regression with 10 predictors, and its rows set the length of the fit. The
folder is a temporary one, so `TMPDIR` chooses the disk.
"""

from __future__ import annotations

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
from timing import fit, seconds

import ppl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=1024)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 200_000])
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    for rows in options.rows:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, 10))
        y = rng.logistic(size=rows) < x @ rng.normal(0, 0.3, 10)
        with ppl.Model() as model:
            ppl.Bernoulli("y", logit_p=x @ ppl.Normal("beta", shape=10), observed=y)
        sample = functools.partial(fit, model, chains=options.chains, device=options.device)
        sample(draws=1, tune=0, max_treedepth=1)
        plain = seconds(sample)
        with tempfile.TemporaryDirectory() as folder:
            saved = seconds(functools.partial(sample, checkpoint=folder))
            sizes = [path.stat().st_size for path in Path(folder).rglob("*.npz")]
        print(
            f"{rows:,} rows: {plain:.2f} s, and {saved:.2f} s with a checkpoint of {len(sizes):,} "
            f"files and {sum(sizes) / 1e6:,.0f} MB: {saved / plain - 1:.0%} more",
            flush=True,
        )


if __name__ == "__main__":
    main()
