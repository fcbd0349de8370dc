"""NVIDIA's Python bindings, and their statuses as errors that name the cause and the fix."""

from __future__ import annotations

import importlib
from typing import Any

INSTALL = (
    "Run `pip install 'ppl-fused[cuda13]'`, or the same with `cuda12` for a driver before "
    "version 580 or a GPU before the T4."
)
# NVIDIA's loader takes the newest NVRTC that it finds, whatever the version of the bindings.
USE_CUDA_12 = "`pip uninstall nvidia-cuda-nvrtc` and then `pip install 'ppl-fused[cuda12]'`"
_NO_DRIVER = "Install NVIDIA's driver, until `nvidia-smi` works; a container needs `--gpus all`."
_RESTART = "The GPU is now unusable in this process: restart Python."
_KERNEL_FAULT = f"A kernel failed. {_RESTART} If it happens again, report the model as a bug."
_ADVICE = {
    "NO_DEVICE": "The driver finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; on a "
    "cluster, ask for a GPU in the job.",
    "STUB_LIBRARY": f"The libcuda that was found is the toolkit's stub. {_NO_DRIVER}",
    "SYSTEM_DRIVER_MISMATCH": "The driver was upgraded while it was in use. Reboot.",
    "NOT_INITIALIZED": "CUDA cannot be used in a process forked after its parent used it. Start "
    'processes with the "spawn" method.',
    "DEVICE_UNAVAILABLE": "Another process has this GPU to itself. Wait, or choose another.",
    "OUT_OF_MEMORY": "The GPU's memory is full. Run fewer chains, or end other programs on it.",
    "NO_BINARY_FOR_GPU": f"The code does not suit this GPU and driver. {INSTALL}",
    "INVALID_IMAGE": "The driver cannot load what NVRTC compiled. Upgrade the driver.",
    "LAUNCH_OUT_OF_RESOURCES": 'The kernel is too large for this GPU. Use `device="cpu"`.',
    "LAUNCH_TIMEOUT": "A kernel ran too long for a GPU that also drives a display. "
    f'{_RESTART} Then use another GPU, or `device="cpu"`.',
    "ILLEGAL_ADDRESS": _KERNEL_FAULT,
    "ILLEGAL_INSTRUCTION": _KERNEL_FAULT,
    "MISALIGNED_ADDRESS": _KERNEL_FAULT,
    "LAUNCH_FAILED": _KERNEL_FAULT,
}


class CudaError(RuntimeError):
    """The GPU cannot be used, or failed."""


def bindings(name: str) -> Any:
    """Import `cuda.bindings.driver` or `.nvrtc`. Neither loads its library until it is called."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise CudaError(f"A GPU needs the package cuda-bindings ({error}). {INSTALL}") from None


def call_driver(name: str, *args: Any) -> Any:
    """Call a function of the driver, and return its results: None, one, or a list."""
    function = getattr(bindings("driver"), name)
    try:
        status, *results = function(*args)
    except RuntimeError as error:
        raise CudaError(f"NVIDIA's driver could not be loaded ({error}). {_NO_DRIVER}") from None
    if status:
        advice = _ADVICE.get(status.name.removeprefix("CUDA_ERROR_"), "Run `python -m ppl doctor`.")
        raise CudaError(f"{name} gave {status.name}. {advice}")
    return results[0] if len(results) == 1 else results or None
