"""Show that whole fits work on a system where the tests do not run, or under an emulator.

    python tools/other_system.py

`python -m ppl doctor` checks the compiler and the libraries; this adds workers and checkpoints.
"""

from __future__ import annotations

import platform
import tempfile
from pathlib import Path

import numpy as np

import ppl
from ppl.cli import demo


def sample(draws: int = 200, **options: object) -> np.ndarray:
    fit = ppl.sample(
        draws, tune=200, chains=2, random_seed=1, compute_convergence_checks=False, **options
    )
    return np.stack([fit.posterior[name].values for name in demo.TRUTH])


def main() -> None:
    print(platform.platform(), flush=True)
    with demo.build_model(), tempfile.TemporaryDirectory() as scratch:
        alone = sample(cores=1)
        errors = (alone.mean((1, 2)) - list(demo.TRUTH.values())) / alone.std((1, 2))
        np.testing.assert_array_less(abs(errors), 4)
        np.testing.assert_array_equal(sample(cores=2), alone)
        folder = Path(scratch, "naïve run")
        np.testing.assert_array_equal(sample(80, checkpoint=folder), alone[..., :80])
        resumed = sample(checkpoint=folder, executor="processes", cores=2)
        np.testing.assert_array_equal(resumed, alone)
        np.testing.assert_array_equal(ppl.load(folder).posterior["noise"], alone[-1])
    print("The fit finds the truth. Threads, and processes that resume it, draw the same bits.")


if __name__ == "__main__":
    main()
