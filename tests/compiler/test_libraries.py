"""What the compiler assumes of Numba and of forks, beyond what their manuals promise."""

import multiprocessing
import threading
import time

import numba
import numpy as np
import pytest

from moran.compiler import caching, locks
from moran.compiler.graph import input_node
from moran.compiler.kernel import run_compiled

FACTOR = 2


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_a_new_digest_makes_a_cached_function_compile_anew(fresh_cache, monkeypatch):
    def value(digest, factor):
        monkeypatch.setattr(caching, "_digest", lambda: digest)
        monkeypatch.setitem(globals(), "FACTOR", factor)
        return caching.cached()(lambda: FACTOR)()

    assert [value("old", 2), value("old", 3), value("new", 3)] == [2, 2, 3]


def test_a_new_closure_makes_a_cached_function_compile_anew(fresh_cache, monkeypatch):
    """The engine's fingerprint rests on this."""

    def value(version, factor):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        return numba.cfunc("int64()", cache=True)(lambda: FACTOR + 0 * version).ctypes()

    assert [value(1, 2), value(1, 3), value(2, 3)] == [2, 2, 3]


def compile_and_run():
    return run_compiled([input_node("state", 0) * 1.625], np.array([[8.0]])).item()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("name", ["compiling", "interning"])
def test_a_child_forked_while_another_thread_compiles_can_compile(name):
    held = threading.Event()

    def hold():
        with getattr(locks, name):
            held.set()
            time.sleep(0.3)

    thread = threading.Thread(target=hold)
    thread.start()
    held.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compile_and_run).get(timeout=60) == 13
    thread.join()
