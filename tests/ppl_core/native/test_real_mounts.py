"""Read-only, full and noexec file systems for real, in a mount namespace of the test's own."""

import shutil
import subprocess

import pytest

from tests.support.processes import run_python

UNSHARE = ["unshare", "--map-root-user", "--mount"]
MOUNTS = {
    "read-only": 'mount -t tmpfs -o ro none "$PLACE"',
    "full": 'mount -t tmpfs -o size=4k none "$PLACE" && head -c 4096 /dev/zero > "$PLACE/filler"',
    "nearly full": 'mount -t tmpfs -o size=8k none "$PLACE"',
    "noexec": 'mount -t tmpfs -o noexec none "$PLACE"',
}


@pytest.mark.parametrize("kind", MOUNTS)
def test_cache_and_temporary_folder_on_a_hostile_mount(tmp_path, source_of, kind):
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")
    printed = run_python(
        f"""
        from ppl_core import native
        print(native.load({source_of(7)!r}).function("answer", "int(*)(void)")())
        """,
        before=[*UNSHARE, "sh", "-c", MOUNTS[kind] + ' && exec "$@"', "sh"],
        PLACE=tmp_path,
        PPL_CACHE_DIR=tmp_path,
        TMPDIR=tmp_path,
    )
    assert printed.split() == ["7"]
