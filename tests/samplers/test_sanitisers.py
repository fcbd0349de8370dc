import subprocess
import sys
from pathlib import Path

import pytest

from ppl_core import native
from samplers import HMC, NUTS
from samplers.library import INCLUDE_DIR, library
from samplers.plan import plan_fields
from tests.support import hand_kernels

CASES = [
    ("gaussian", 1, {}),
    ("gaussian", 3, {"step": HMC()}),
    ("gaussian", 8, {"metric": "dense", "tune": 2000}),
    ("gaussian", 17, {}),
    ("gaussian", 17, {"metric": "diag", "tune": 12}),
    ("gaussian", 40, {"metric": "dense"}),
    ("gaussian", 70, {"metric": "low_rank", "tune": 150}),
    ("gaussian", 2, {"step": NUTS(step_scale=1e-3, max_treedepth=12), "tune": 0}),
    ("log_gamma", 16, {"step": NUTS(max_treedepth=1)}),
    ("log_gamma", 600, {"metric": "low_rank", "tune": 100}),
    ("funnel", 5, {}),
    ("half_normal", 2, {}),
    ("regression", 4, {}),
]


@pytest.mark.skipif(sys.platform != "linux", reason="needs the sanitisers' run-time libraries")
def test_the_sampler_under_asan_and_ubsan(tmp_path):
    plans = []
    for family, dimension, settings in CASES:
        job = hand_kernels.job(hand_kernels.density(family, dimension), **settings)
        fields = plan_fields(job, library().lanes)
        plan = ", ".join(f".{name} = {float(value)!r}" for name, value in fields.items())
        plans.append(f"{{{family.upper()}, {{{plan}}}}}")
    source = "\n".join(
        [
            f"#define PLANS {', '.join(plans)}",
            hand_kernels.SOURCE.replace("ppl_run(", "ppl_run_density("),
            Path(__file__).with_name("sanitised.c").read_text(),
        ]
    )
    flags = ["-O1", "-fno-wrapv", "-fsanitize=address,undefined,float-cast-overflow"]
    flags += ["-fno-sanitize-recover=all", "-lm"]
    program = native.build_executable(
        source, tmp_path / "sampler", include_dirs=[INCLUDE_DIR], flags=flags
    )
    run = subprocess.run([program], capture_output=True, text=True, timeout=300, check=False)
    assert run.returncode == 0, run.stderr
    draws, ranks = zip(*(map(int, line.split()) for line in run.stdout.splitlines()), strict=True)
    assert draws == (30,) * len(CASES)
    assert max(ranks) > 10
