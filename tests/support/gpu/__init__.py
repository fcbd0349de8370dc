"""A GPU for tests: the machine's own if it has one, and else the emulator in this folder.

Under the emulator, ppl's host code, NVIDIA's bindings and the CUDA source all run unchanged. Only
the two ends differ: a C++ compiler stands in for NVRTC, and `driver.c` for libcuda.
"""

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ppl_core import native
from ppl_core.cuda import CudaError, DeviceFunction, nvrtc, open_device
from ppl_core.native.compiler import Request

HERE = Path(__file__).parent
_OPTIONS = ["-shared", "-fPIC", "-w", "-U_FORTIFY_SOURCE"]
_SETTINGS = ["device_count", "driver_version", "capability", "memory_size", "sticky_error"]
_real_cubin = nvrtc.cubin
_LIKE_A_GPU = ["-std=c++17", "-ffp-contract=off", "-march=native", "-fno-strict-aliasing"]


@functools.cache
def has_driver():
    """Whether NVIDIA's own driver is installed, in which case the emulator stays out."""
    try:
        return bool(ctypes.CDLL("nvcuda" if sys.platform == "win32" else "libcuda.so.1"))
    except OSError:
        return False


@functools.cache
def has_card():
    try:
        return has_driver() and bool(open_device("cuda"))
    except CudaError:
        return False


def _build(command, source, *inputs):
    """Return the path of a library, built unless another test has built it."""
    folder = Path(os.environ["PPL_CACHE_DIR"], "emulator")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{native.cache_key(*map(str, command), source, *inputs)}.so"
    if not path.exists():
        partial = path.with_suffix(f".{os.urandom(4).hex()}")
        done = subprocess.run(
            [*command, *_OPTIONS, "-o", partial], input=source, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        partial.replace(path)
    return path


@functools.cache
def _driver():
    command = ["gcc", "-O2", "-Wl,-soname,libcuda.so.1", "-xc", "-"]
    return ctypes.CDLL(_build(command, (HERE / "driver.c").read_text()), ctypes.RTLD_GLOBAL)


class Emulator:
    """Its attributes are the variables at the top of `driver.c`."""

    def __getattr__(self, name):
        return ctypes.c_longlong.in_dll(_driver(), name).value

    def __setattr__(self, name, value):
        ctypes.c_longlong.in_dll(_driver(), name).value = value


def build_for_cpu(source, architecture, include_dirs=()):
    folders = [f"-I{folder}" for folder in (*include_dirs, native.INCLUDE_DIR)]
    command = ["g++", "-O1", *_LIKE_A_GPU, *folders, "-xc++", "-"]
    digests = [folder.digest for folder in Request("", include_dirs=include_dirs).headers()]
    return bytes(_build(command, (HERE / "threads.h").read_text() + source, *digests))


@contextlib.contextmanager
def emulated():
    pytest.importorskip("cuda.bindings")
    if has_driver() or sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulator needs Linux, g++, and no NVIDIA driver")
    controls = Emulator()
    before = {name: getattr(controls, name) for name in _SETTINGS}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvrtc, "cubin", build_for_cpu)
        try:
            yield controls
        finally:
            for name, value in before.items():
                setattr(controls, name, value)


@pytest.fixture
def emulator():
    with emulated() as controls:
        yield controls


@pytest.fixture
def card():
    if not has_card():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["emulator", pytest.param("card", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on whichever of the two this machine has."""
    request.getfixturevalue(request.param)
    return "cuda"


def compile_for_h100(source, include_dirs=(), *, quickly=False):
    """Build a cubin with the real NVRTC. Its full optimiser takes most of its time."""
    pytest.importorskip("cuda.bindings")
    with pytest.MonkeyPatch.context() as patch:
        if quickly:
            patch.setattr(nvrtc, "_OPTIONS", (*nvrtc._OPTIONS, "--Ofast-compile=mid"))
        image = _real_cubin(source, 90, include_dirs)
    assert image.startswith(b"\x7fELF")
    return image


def assert_close(actual, expected, subject=""):
    """To 1e-10 of each element, or 1e-13 of the largest, for sums that cancel."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), subject
    if expected.dtype != float:
        np.testing.assert_array_equal(actual, expected, subject)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, 1e-10, 1e-13 * largest, err_msg=subject)


def assert_same_as_cpu(compile_for, *values):
    """Run `compile_for(device)` on both devices, and return the GPU's kernel."""
    kernel = compile_for("cuda").bind()
    expected = compile_for("cpu").bind().load()(*values)
    for number, pair in enumerate(zip(DeviceFunction(kernel)(*values), expected, strict=True)):
        assert_close(*pair, f"output {number}")
    return kernel
