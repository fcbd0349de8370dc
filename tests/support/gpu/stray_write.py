"""Write just past an array, which a GPU lets pass. A memory checker that is working must object."""

import contextlib

import numpy as np

from ppl_core.cuda import CudaError, DeviceArray, Module, open_device
from ppl_core.cuda.memory import SLACK_BYTES

SOURCE = '#include "ppl_lanes.h"\nPPL_KERNEL stray(double *p, ppl_int n) { ppl_store(p + n, 1); }'

if __name__ == "__main__":
    gpu = open_device("cuda")
    array = DeviceArray(gpu, 8, "a number")
    Module(gpu, SOURCE).launch("stray", 1, array.address, 1 + SLACK_BYTES // 8)()
    with contextlib.suppress(CudaError):  # The checker ends the kernel.
        array.download(np.empty(1))
