"""Run expressions over the C headers on arrays, for each width and instruction set.

The expressions become one program, so that the same tests can drive another CPU's build under an
emulator.
"""

import atexit
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from ppl_core import native
from ppl_core.native.compiler import LANGUAGE_FLAGS

# The width, and flags that take instruction sets away from this CPU's.
TARGETS = {
    "1-lane": (1, ["-fsanitize=undefined", "-fno-sanitize-recover=all"]),
    "2-lanes": (2, []),
    "4-lanes": (4, []),
    "8-lanes": (8, []),
    "avx2": (4, ["-mno-avx512f"]),
    "sse2": (2, ["-mno-sse3"]),
    "sse2-8-lanes": (8, ["-mno-sse3"]),
    "clang": (None, ["-march=native"]),
    "neon": (2, ["-target", "aarch64-linux-gnu"]),
}
_ARM = Path("/usr/aarch64-linux-gnu")

# Each case runs once per block of lanes. It sees the operands as arrays of doubles (a, b, c) and
# of integers (i, j, k), and writes to `out` or `integers`; `at` is where the block starts.
_PROGRAM = """
#include "%s"
long long atoll(const char *);
void *calloc(unsigned long, unsigned long);
long read(int, void *, unsigned long), write(int, const void *, unsigned long);
#define OPERANDS                                                                          \\
  double *a = memory, *b = a + n, *c = b + n, *out = c + n;                               \\
  ppl_int *i = (ppl_int *)a, *j = (ppl_int *)b, *k = (ppl_int *)c, *integers = (ppl_int *)out;
typedef void one_case(double *memory, ppl_int n, ppl_int at);
%s
static one_case *const cases[] = {%s};
int main(int count, char **arguments) {
  if (count == 1) return write(1, &"012345678"[PPL_LANES], 1) != 1;
  ppl_int n = atoll(arguments[2]);
  double *memory = calloc(4 * n, 8);
  for (long done = 0, more; done < 24 * n; done += more)
    if ((more = read(0, (char *)memory + done, 24 * n - done)) <= 0) return 1;
  for (ppl_int at = 0; at < n; at += PPL_LANES) cases[atoll(arguments[1])](memory, n, at);
  return write(1, memory + 3 * n, 8 * n) != 8 * n;
}
"""


class Program:
    def __init__(self, header, cases, target):
        """`cases` maps names to C statements."""
        lanes, flags = TARGETS[target]
        if "-mno" in str(flags) and platform.machine() != "x86_64":
            pytest.skip("needs an x86-64 CPU")
        if sys.platform != "linux":
            pytest.skip("needs Linux")
        functions = [
            f"static void case{number}(double *memory, ppl_int n, ppl_int at) {{ OPERANDS {body} }}"
            for number, body in enumerate(cases.values())
        ]
        listing = ", ".join(f"case{number}" for number in range(len(cases)))
        source = _PROGRAM % (header, "\n".join(functions), listing)
        folder = tempfile.mkdtemp(prefix="ppl-test-program-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "program")
        self._names = list(cases)
        self._command = ["qemu-aarch64", "-L", _ARM, path] if target == "neon" else [path]
        if target == "neon" and not (
            shutil.which("qemu-aarch64") and (_ARM / "lib/crt1.o").exists()
        ):
            pytest.skip("needs Debian's qemu-user and libc6-dev-arm64-cross")
        if target in ("clang", "neon"):
            _build_with_zig(source, path, flags, for_arm=target == "neon")
        else:
            native.build_executable(source, path, lanes=lanes, flags=flags)
        self.lanes = int(self._run())
        assert lanes in (None, self.lanes)

    def __call__(self, name, *operands, dtype=np.float64):
        operands = np.broadcast_arrays(*operands)
        size = operands[0].size
        memory = np.zeros((3, size + -size % 8), np.int64)
        for row, operand in zip(memory, operands, strict=False):
            row[:size] = operand.astype(float if operand.dtype.kind == "f" else int).view(np.int64)
        output = self._run(self._names.index(name), memory.shape[1], data=memory.tobytes())
        return np.frombuffer(output, dtype)[:size]

    def _run(self, *arguments, data=b""):
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(command, input=data, capture_output=True, timeout=120, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout


def _build_with_zig(source, path, flags, for_arm):
    """Link to the system's C library, because zig takes a minute to build its own."""
    if importlib.util.find_spec("ziglang") is None:
        pytest.skip("needs ziglang")
    zig = [sys.executable, "-m", "ziglang"]
    text, unit, libraries = path.with_suffix(".c"), path.with_suffix(".o"), _ARM / "lib"
    text.write_text(source)
    options = [*LANGUAGE_FLAGS, *flags, "-g0", "-fPIC", f"-I{native.INCLUDE_DIR}"]
    environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(path.parent)}
    subprocess.run([*zig, "cc", *options, "-c", text, "-o", unit], check=True, env=environment)
    link = ["cc", unit, "-lm"]
    if for_arm:
        link = [*zig, "ld.lld", "--dynamic-linker=/lib/ld-linux-aarch64.so.1", unit]
        link += [libraries / name for name in ("crt1.o", "libc.so.6", "libm.so.6")]
    subprocess.run([*link, "-o", path], check=True)


def both_forms(name, count):
    """Cases for the vector form, named "v" + name, and the scalar form of a function of doubles."""
    vectors = ", ".join(f"ppl_vload({x} + at)" for x in "abc"[:count])
    scalars = ", ".join(f"{x}[m]" for x in "abc"[:count])
    return {
        f"v{name}": f"ppl_vstore(out + at, ppl_v{name}({vectors}));",
        name: f"for (ppl_int m = at; m < at + PPL_LANES; m++) out[m] = ppl_{name}({scalars});",
    }


def grid(values, count):
    """Every combination of `count` of the values, as `count` flat arrays."""
    return [axis.ravel() for axis in np.meshgrid(*[np.array(values)] * count)]
