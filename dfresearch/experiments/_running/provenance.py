"""What is recorded about where a run came from: the code, the libraries and the machine."""

import functools
import hashlib
import platform
import re
from importlib import metadata, resources
from pathlib import Path

import joblib

from ... import __version__
from .runs import describe

LIBRARY = Path(__file__).parents[2]
STUDIES = Path(str(resources.files("dfresearch_studies")))


def source_hash(*roots: Path) -> str:
    """A hash of the Python files of the library and the book's studies, as they are on disk."""
    digest = hashlib.sha256()
    for root in roots or (LIBRARY, STUDIES):
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            code = (root / name).read_bytes().replace(b"\r\n", b"\n")
            digest.update(name.encode() + b"\0" + code)
    return f"sha256:{digest.hexdigest()[:16]}"


# The code that this process runs is the code that it imported, whatever is edited later.
imported_hash = functools.cache(source_hash)
imported_hash()


@functools.cache
def machine() -> dict[str, str]:
    libraries = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
    versions = {"python": platform.python_version(), "dfresearch": __version__}
    versions |= {n: metadata.version(n) for n in libraries}
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    hardware = f"{processor}; {joblib.cpu_count()} cores; {platform.system()}"
    return {"versions": describe(versions), "hardware": hardware}
