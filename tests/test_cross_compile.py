"""The C that ppl ships and generates builds and links for macOS and Windows. None of it is run."""

import platform
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ppl
from ppl.cli import demo
from ppl_core.native.compiler import INCLUDE_DIR, LANGUAGE_FLAGS
from ppl_core.native.system import zig_link_flags
from samplers import library

# Each target's flags, and the first bytes of its libraries.
TARGETS = {
    "aarch64-macos": (["-mcpu=apple_m1", *zig_link_flags("darwin", "arm64")], b"\xcf\xfa\xed\xfe"),
    "x86_64-windows-gnu": (["-mcpu=x86_64_v3", *zig_link_flags("win32", "x86_64")], b"MZ"),
}


def mixed_model():
    """Matrix products, scatter-adds, special functions, a factorisation and a solver."""
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(200, 3)), rng.integers(5, size=200)
    with ppl.Model() as model:
        scale = ppl.Gamma("scale", 2, 1)
        slopes = ppl.MvNormal("slopes", np.zeros(3), cov=scale * np.eye(3) + 0.5)
        effects = ppl.StudentT("effects", nu=scale + 2, mu=0, sigma=1, shape=5)
        predictor = x @ slopes + effects[group]
        ppl.Bernoulli("yes", logit_p=predictor, observed=rng.integers(2, size=200))
        decay = ppl.ode.solve(lambda t, y: -scale * y, 1.0, [1.0], method="explicit")
        ppl.Normal("decay", decay, observed=[0.5])
        counts = rng.poisson(3, size=200)
        ppl.NegativeBinomial("counts", mu=ppl.math.exp(predictor), alpha=scale, observed=counts)
    return model


def all_of_libm():
    """Every function of libm that ppl names, in forms that compilers turn into yet others."""
    headers = [*INCLUDE_DIR.glob("*.h"), *library.INCLUDE_DIR.rglob("*.h")]
    text = "".join(path.read_text("utf-8") for path in headers)
    names = set(re.findall(r"PPL_(?:LIBM\(|FROM_LIBM\(\w+, )(\w+)", text)) - {"name", "libm_name"}
    assert {"sin", "cos", "fmod"} < names
    more = {"atan2": ", y", "copysign": ", y", "fma": ", y, y", "fmod": ", y", "pow": ", y"}
    calls = [f"{name}(x{more.get(name, '')})" for name in sorted(names)]
    calls += ["pow(2, y)", "pow(10, y)", "pow(2, (int)x)", "pow(x, (int)y)"]
    total = " + ".join(f"__builtin_{call}" for call in calls)
    return f'#include "ppl_abi.h"\nPPL_EXPORT double all(double x, double y) {{ return {total}; }}'


def sources():
    yield all_of_libm()
    yield from (path.read_text("utf-8") for path in sorted(library.INCLUDE_DIR.rglob("*.c")))
    yield demo.build_model().kernel_source()
    yield mixed_model().kernel_source()


@pytest.mark.parametrize("target", TARGETS)
def test_sampler_and_kernels_link(tmp_path, monkeypatch, target):
    pytest.importorskip("ziglang")
    cpu, magic = TARGETS[target]
    monkeypatch.setenv("ZIG_LOCAL_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "ziglang", "cc", "-target", target, *cpu, *LANGUAGE_FLAGS]
    command += ["-shared", f"-I{INCLUDE_DIR}", f"-I{library.INCLUDE_DIR}"]
    for source in sources():
        (tmp_path / "unit.c").write_text(source, "utf-8")
        done = subprocess.run(
            [*command, "unit.c", "-o", "unit.dll"], cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        binary = (tmp_path / "unit.dll").read_bytes()
        assert binary.startswith(magic)
        exports = re.findall(r"PPL_EXPORT [^(]*?(\w+)\(", source)
        assert exports and all(name.encode() in binary for name in exports)


def test_gcc_for_windows_keeps_no_wide_vector():
    """It would put them on a stack that it cannot align. Linux's gcc stands in for MinGW's."""
    gcc = shutil.which("x86_64-w64-mingw32-gcc") or shutil.which("gcc")
    if not gcc or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs gcc for x86-64")
    command = [gcc, *LANGUAGE_FLAGS, "-march=skylake-avx512", f"-I{INCLUDE_DIR}", "-S", "-o-"]
    source = demo.build_model().kernel_source()

    def registers(*flags):
        assembly = subprocess.check_output([*command, *flags, "-xc", "-"], input=source, text=True)
        return set(re.findall("%([xyz])mm", assembly))

    assert "z" in registers("-U_WIN64")
    assert registers("-D_WIN64") == {"x"}
