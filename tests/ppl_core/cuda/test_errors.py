"""Whatever is wrong with a GPU is an error that names the cause and the fix."""

import gc
import sys

import numpy as np
import pytest

import ppl
import ppl.math as pt
from ppl_core import native
from ppl_core.cuda import CudaError, Device, DeviceArray, Module, nvrtc, open_device
from tests.support.gpu import compile_for_h100, has_driver
from tests.support.processes import run_python

HEADER = '#include "ppl_lanes.h"\n'


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CUDA", 0, None])
def test_an_unknown_device_is_refused(name):
    x = pt.scalar("x")
    with pytest.raises(ValueError, match='"cpu", "cuda" or'):
        ppl.function([x], x, device=name)


def test_without_bindings(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(CudaError, match=r"needs the package cuda-bindings.*ppl-fused\[cuda13\]"):
        Device(0)


@pytest.mark.skipif(has_driver(), reason="this machine has a driver")
def test_nothing_touches_cuda_until_asked_and_then_a_missing_driver_is_named():
    pytest.importorskip("cuda.bindings")
    printed = run_python("""
        import sys, ppl, ppl_core.cuda, samplers.cuda
        with ppl.Model() as model:
            ppl.Normal("x")
            assert "ppl_run_phases" in model.kernel_source(device="cuda")
            assert "cuda.bindings" not in sys.modules
            try:
                ppl.sample(device="cuda")
            except RuntimeError as error:
                print(error)
    """)
    assert "driver could not be loaded" in printed and "nvidia-smi" in printed


@pytest.mark.parametrize(
    ("setting", "value", "number", "words"),
    [
        ("device_count", 0, 0, "CUDA_ERROR_NO_DEVICE.*CUDA_VISIBLE_DEVICES"),
        ("device_count", 2, 2, 'no "cuda:2": this process sees 2 GPUs'),
        ("driver_version", 11080, 0, r"supports CUDA 11. Upgrade it to 525 or later\.$"),
        ("driver_version", 12040, 0, r"uninstall nvidia-cuda-nvrtc` and then .*\[cuda12\]"),
        ("capability", 61, 0, r"compute capability 6.1, and ppl needs 7.0 or later\.$"),
        ("capability", 70, 0, r"uninstall nvidia-cuda-nvrtc` and then .*\[cuda12\]"),
        ("capability", 990, 0, r"--upgrade 'ppl-fused\[cuda13\]"),
    ],
)
def test_a_device_that_cannot_be_used(emulator, setting, value, number, words):
    setattr(emulator, setting, value)
    with pytest.raises(CudaError, match=words):
        Device(number)


def test_too_little_memory(emulator):
    gc.collect()
    emulator.memory_size = emulator.memory_used + 1000
    with pytest.raises(CudaError, match="GiB free, too little for the data"):
        DeviceArray(open_device("cuda"), 2**30, "the data")
    with pytest.raises(CudaError, match="OUT_OF_MEMORY.*fewer chains"):
        DeviceArray(open_device("cuda"), 2000, "a table")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("p[n + ppl_lane()] = 1;", "ILLEGAL_ADDRESS.*restart Python"),
        ("if (ppl_lane() < n) ppl_vstore(p, 1);", "LAUNCH_FAILED.*restart Python"),
    ],
    ids=["past the end", "lanes that part"],
)
def test_a_failed_launch(emulator, body, words):
    gpu = open_device("cuda")
    array = DeviceArray(gpu, 8, "a number")
    module = Module(gpu, HEADER + f"PPL_KERNEL bad(double *p, ppl_int n) {{ {body} }}")
    module.launch("bad", 1, array.address, 3)()
    with pytest.raises(CudaError, match=words):
        array.download(np.empty(1))


def test_the_emulator_refuses_a_pointer_to_the_host(emulator):
    host = np.zeros(4)
    with pytest.raises(CudaError, match="INVALID_VALUE"):
        DeviceArray.of(open_device("cuda"), np.array([host.ctypes.data]))


def test_a_compiler_error_shows_its_log():
    with pytest.raises(native.CompileError, match='identifier "missing" is undefined'):
        compile_for_h100(HEADER + "PPL_KERNEL bad(double *p) { *p = missing; }")


def test_cubins_are_cached_by_source_and_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path))
    source = HEADER + "PPL_KERNEL fill(double *p) { ppl_vstore(p, 1); }"
    image = compile_for_h100(source)
    assert nvrtc.cubin(source, 80) != image
    nvrtc.cubin.cache_clear()
    monkeypatch.delattr(nvrtc, "_compile")
    assert compile_for_h100(source) == image
