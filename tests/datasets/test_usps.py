import gzip
import os
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest

from dfresearch import datasets as _usps
from dfresearch.datasets import load_usps


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of blank stand-ins on a local server, with an empty cache."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name, counts in _usps.CLASS_COUNTS.items():
        lines = (f"{digit}.0000 {'-1 ' * 256}\n" * count for digit, count in enumerate(counts))
        (folder / name).write_bytes(gzip.compress("".join(lines).encode(), 1))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(_usps, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("DFRESEARCH_DATA", raising=False)
        yield folder
        server.shutdown()


def test_a_download_is_kept_for_the_next_call(served):
    assert load_usps().X.shape == (7291, 256)
    assert load_usps(download=False).X_test.shape == (2007, 256)


def test_the_named_folder_is_used_without_a_download(served, tmp_path, monkeypatch):
    monkeypatch.setenv("DFRESEARCH_DATA", str(served))
    assert len(load_usps().y) == 7291
    assert not (tmp_path / "cache").exists()


def test_a_missing_file_says_where_to_put_it(served):
    (served / "zip.train.gz").unlink()
    for download in (True, False):
        with pytest.raises(FileNotFoundError, match="cache.*DFRESEARCH_DATA"):
            load_usps(download=download)


@pytest.mark.parametrize(
    "content",
    [b"<html>", gzip.compress(b"1 0 0\n"), gzip.compress(b"1 0 0\n")[:-9]],
    ids=["page", "other", "cut"],
)
def test_a_bad_download_never_enters_the_cache(served, tmp_path, content):
    (served / "zip.train.gz").write_bytes(content)
    with pytest.raises(FileNotFoundError, match="not a USPS file"):
        load_usps()
    assert list((tmp_path / "cache/dfresearch").iterdir()) == []


@pytest.mark.skipif("DFRESEARCH_DATA" not in os.environ, reason="DFRESEARCH_DATA is not set")
def test_the_real_files_pass_the_content_check():
    usps = load_usps(download=False)
    assert (usps.X.min(), usps.X.max(), np.sum(usps.y_test == 0)) == (-1, 1, 359)
