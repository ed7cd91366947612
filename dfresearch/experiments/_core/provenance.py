"""What is recorded about where a run came from: the code, the libraries and the machine."""

import functools
import hashlib
import importlib
import platform
import re
from importlib import metadata
from pathlib import Path

import joblib

from .runs import describe


def source_hash(package: str) -> str:
    """A hash of a package's Python files as they are on disk."""
    root = Path(importlib.import_module(package).__path__[0])
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
        digest.update(name.encode() + b"\0" + (root / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"sha256:{digest.hexdigest()[:16]}"


# The code that this process runs is the code that it imported, whatever is edited later.
imported_hash = functools.cache(source_hash)
imported_hash("dfresearch")


@functools.cache
def machine() -> dict[str, str]:
    libraries = ("dfresearch", "numpy", "scipy", "scikit-learn", "numba", "pandas")
    versions = {"python": platform.python_version()} | {n: metadata.version(n) for n in libraries}
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    hardware = f"{processor}; {joblib.cpu_count()} cores; {platform.system()}"
    return {"versions": describe(versions), "hardware": hardware}
