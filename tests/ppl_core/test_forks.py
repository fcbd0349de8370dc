"""A fork while another thread is at work in ppl."""

import ast
import contextlib
import ctypes
import functools
import importlib
import os
import re
import signal
import sys
import threading
import traceback

import numpy as np
import pytest
import threadpoolctl
from scipy.linalg import cython_lapack

import ppl
from ppl.planning import plan
from ppl_core import blas_threads
from ppl_core.graph import node
from ppl_core.native import compiler, system
from samplers import progress
from tests.support.capsules import replace_routine
from tests.support.processes import ROOT

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
_HANG_SECONDS = 60


def succeeds_in_a_child(work):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_HANG_SECONDS)
        os._exit(0 if work() else 1)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class Pause:
    """Stops a thread at a call, until the parent has forked or has begun to wait for it."""

    def __init__(self):
        self.reached, self.over = threading.Event(), threading.Event()

    def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            self.over.wait(0.3)

    def before(self, function):
        return lambda *args, **kwargs: (self(), function(*args, **kwargs))[1]

    @contextlib.contextmanager
    def during(self, work):
        thread = threading.Thread(target=work)
        thread.start()
        try:
            assert self.reached.wait(_HANG_SECONDS)
            yield
        finally:
            self.over.set()
            thread.join()


def fit():
    with ppl.Model():
        ppl.Normal("x")
        options = {"progressbar": False, "compute_convergence_checks": False}
        return ppl.sample(5, tune=5, chains=1, random_seed=1, **options).posterior["x"].values


@pytest.mark.results  # so that it also runs on Python 3.11, where a cached property has a lock
@pytest.mark.parametrize(
    ("owner", "name"),
    [(node, "_Entry"), (vars(plan.Plan)["centring"], "func")],
    ids=["making a node", "planning"],
)
def test_child_draws_what_it_would_alone(monkeypatch, owner, name):
    expected, pause = fit(), Pause()
    monkeypatch.setattr(owner, name, pause.before(getattr(owner, name)))
    with pause.during(fit):
        assert succeeds_in_a_child(lambda: np.array_equal(fit(), expected))


def test_child_calls_a_function_that_was_being_compiled(monkeypatch):
    x, pause = ppl.math.vector("x"), Pause()
    double = ppl.function([x], 2 * x)
    monkeypatch.setattr(compiler.Compiler, "key", pause.before(compiler.Compiler.key))
    with pause.during(lambda: double([1.0, 2.0])):
        assert succeeds_in_a_child(lambda: double([3.0, 4.0]).tolist() == [6, 8])


def test_child_has_blas_threads_again_unless_its_own_thread_limits_them(monkeypatch):
    def limits():
        return {x["num_threads"] for x in threadpoolctl.threadpool_info()}

    def limits_within():
        with blas_threads.single_threaded_blas():
            return limits()

    def hold(pause):
        with blas_threads.single_threaded_blas():
            pause()

    with threadpoolctl.threadpool_limits(2):
        inside, entering = Pause(), Pause()
        with inside.during(lambda: hold(inside)):
            assert succeeds_in_a_child(lambda: limits() == {2})
            with blas_threads.single_threaded_blas():
                assert succeeds_in_a_child(lambda: limits() == {1})
        monkeypatch.setattr(blas_threads, "_set_limit", entering.before(blas_threads._set_limit))
        with entering.during(limits_within):
            assert succeeds_in_a_child(lambda: (limits_within(), limits()) == ({1}, {2}))


def test_fork_waits_for_a_kernel_to_leave_lapack(monkeypatch):
    """A Python function stands where OpenBLAS would be holding its lock."""
    pause, inside = Pause(), []

    def dsyevd():
        inside.append(True)
        pause()
        inside.clear()

    stand_in = ctypes.CFUNCTYPE(None)(dsyevd)
    replace_routine(monkeypatch, cython_lapack, "dsyevd", stand_in)
    a = ppl.math.matrix("a")
    eigenvalues = ppl.function([a], ppl.math.linalg.eigvalsh(a))
    with pause.during(lambda: eigenvalues(np.eye(2))):
        assert succeeds_in_a_child(lambda: not inside and eigenvalues(np.eye(2)).size == 2)


def test_fork_waits_for_an_import_that_ppl_began(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import ppl\nppl.pause()\nis_whole = True")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(ppl, "pause", pause := Pause(), raising=False)
    load = functools.partial(importlib.import_module, "slow_module")
    as_ppl = functools.partial(exec, "load()", {"__name__": "ppl.results", "load": load})
    with pause.during(as_ppl):
        assert succeeds_in_a_child(lambda: load().is_whole)
    del sys.modules["slow_module"]


def test_child_shows_a_bar_though_one_was_being_drawn(monkeypatch):
    def count():
        with progress._live_bar("Counting", 1) as bar:
            return bar.total == 1

    pause = Pause()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "write", pause.before(sys.stderr.write))
    with pause.during(count):
        assert succeeds_in_a_child(count)


def test_child_gets_no_end_of_the_pipe_of_a_compiler_that_is_starting(monkeypatch):
    """If it did, the parent would wait for the compiler's output as long as the child lived."""
    pause, ends = Pause(), []

    def pipe():
        read, write = make_pipe()
        ends.append((write, os.fstat(write).st_ino))
        pause()
        return read, write

    def has_no_end():
        with contextlib.suppress(OSError):
            return os.fstat(ends[0][0]).st_ino != ends[0][1]
        return True

    make_pipe = os.pipe
    monkeypatch.setattr(os, "pipe", pipe)
    with pause.during(lambda: system.run_process_tree(["true"], os.environ, _HANG_SECONDS)):
        assert succeeds_in_a_child(has_no_end)


def test_every_lock_comes_from_one_place():
    locks = {"Lock", "RLock", "register_at_fork", "Popen"}
    others = {"Condition", "Event", "Semaphore", "BoundedSemaphore", "Barrier", "allocate_lock"}
    others |= {"Queue", "SimpleQueue", "Future", "ThreadPoolExecutor", "Thread"}

    def bare(tree, banned):
        """The others hold locks too, and are safe only within the call that made them."""
        for child in ast.iter_child_nodes(tree):
            if isinstance(child, ast.Call):
                name = ast.unparse(child.func)
                if name.rpartition(".")[2] in banned and not name.startswith("forks."):
                    yield name
            is_per_call = isinstance(child, ast.FunctionDef) and not any(
                "cache" in ast.unparse(x) for x in child.decorator_list
            )
            yield from bare(child, locks if is_per_call else banned)

    banned = locks | others
    assert {
        (path.relative_to(ROOT).as_posix(), name)
        for package in ("ppl", "ppl_core", "samplers")
        for path in (ROOT / package).rglob("*.py")
        if path.name != "forks.py"
        and re.search(rf"({'|'.join(banned)})\(", path.read_text("utf-8"))
        for name in bare(ast.parse(path.read_bytes()), banned)
    } == {("ppl_core/native/system.py", "subprocess.Popen")}
