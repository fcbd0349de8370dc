import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.gpu"]

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def pytest_configure(config):
    # xdist's workers and the tests' child processes inherit the variable, so they share kernels.
    if not os.environ.get("PPL_CACHE_DIR"):
        folder = os.environ["PPL_CACHE_DIR"] = tempfile.mkdtemp(prefix="ppl-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.setdefault("MPLBACKEND", "Agg")
    # A shell starts background jobs with Ctrl-C ignored, which child processes would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all modules and tests


@pytest.fixture(scope="session")
def shared():
    """The folder of reference posteriors and data beside the repository, or in `PPL_SHARED`."""
    folder = Path(os.environ.get("PPL_SHARED", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder
