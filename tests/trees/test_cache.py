"""A damaged or full cache of compiled kernels costs a compilation, and nothing else."""

import gc
import importlib.util
import sys

import numba
import pytest
from numba.core import caching

SOURCE = "from dfresearch.trees.compile import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Give a function that imports a kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "toy.py").write_text(SOURCE)

    def import_kernel():
        spec = importlib.util.spec_from_file_location("toy", tmp_path / "toy.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "toy", module)
        spec.loader.exec_module(module)
        return module.twice

    return import_kernel


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_a_cut_off_file_is_compiled_again_and_replaced(start, tmp_path, suffix, length):
    start()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:length])
    assert start()(2) == 4
    healed = start()
    assert healed(3) == 6 and healed.stats.cache_hits


def test_a_full_disk_does_not_stop_a_kernel(start, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", fail)
    assert start()(2) == 4


def test_compiling_leaves_the_garbage_collector_and_numba_as_they_were(start):
    find_signature = numba.types.Function.get_call_type
    twice = start()
    assert twice(2) == 4
    with pytest.raises(numba.TypingError):
        twice(None)
    assert gc.isenabled() and numba.types.Function.get_call_type is find_signature
