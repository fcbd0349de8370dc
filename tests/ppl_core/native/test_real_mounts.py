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


@pytest.fixture(autouse=True)
def needs_mounts(tmp_path):
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine allows no mount namespace")


@pytest.mark.parametrize("kind", MOUNTS)
def test_cache_and_temporary_folder_on_a_hostile_mount(tmp_path, source_of, kind):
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


def test_full_disk_with_no_other_folder_is_named(tmp_path):
    """There is room for ppl's own files and for a trivial library, but not for this one."""
    printed = run_python(
        """
        import os
        from ppl_core import native

        native.system.scratch_folders = lambda: [os.environ["PLACE"]]
        try:
            native.load("double table[200000] = {1, [199999] = 2};")
        except RuntimeError as error:
            print(error)
        """,
        before=[*UNSHARE, "sh", "-c", 'mount -t tmpfs -o size=1m none "$PLACE" && exec "$@"', "sh"],
        PLACE=tmp_path,
    )
    assert printed.startswith("ppl cannot compile: the disk is full")
