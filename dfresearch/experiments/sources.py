"""An experiment's source code: where to find it, and the hash that tells when it has changed.

An experiment is one of the book's, a reader's file, or an object. A saved run is reused only while
the hash of the code that made it stays the same.
"""

import ast
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from .definition import Experiment, Setting

Study = str | os.PathLike[str] | Experiment

BOOK = "dfresearch_studies"
_spec: Any = importlib.util.find_spec(BOOK)  # Importing it here would be circular.
PACKAGES = (Path(__file__).parents[1], Path(_spec.origin).parent)
# What runs change, such as the seed of a model that the function refers to, is no edit.
# So this leads from a function's source after its runs to that before them.
before_runs: dict[str, str] = {}


def book() -> Any:
    """The package of the book's studies. Its ``__init__`` lists all that the library asks of it."""
    return importlib.import_module(BOOK)


def is_name(study: Any) -> bool:
    return isinstance(study, str) and not study.endswith(".py")


def find(study: Study) -> Experiment:
    if isinstance(study, Experiment):
        return study
    if is_name(study):
        return book().find(study)
    if not (path := Path(study).resolve()).is_file():
        raise ValueError(f"There is no file {study}.")
    file = StudyFile(str(path), path.read_bytes(), _hash_files(_with_neighbours(path)))
    return replace(_execute(file), function=file)


@dataclass(frozen=True)
class StudyFile:
    """The study's function, in a form that another process can load for itself."""

    path: str
    code: bytes
    digest: str

    def __call__(self, setting: Setting, seed: int) -> Any:
        return _execute(self).function(setting, seed)


@functools.cache
def _execute(study: StudyFile) -> Experiment:
    """Run the file as Python would, but not as ``__main__``."""
    if (file := Path(study.path)).is_file():  # A Dask worker may have only the code.
        sys.path.insert(0, str(file.parent))
        _forget_neighbours(file)
    module = sys.modules[f"study_{study.digest}"] = ModuleType(f"study_{study.digest}")
    module.__file__ = study.path
    exec(compile(study.code, file, "exec"), vars(module))
    if not isinstance(getattr(module, "EXPERIMENT", None), Experiment):
        raise ValueError(f"{file.name} must define EXPERIMENT = Experiment(...).")
    return module.EXPERIMENT


def _forget_neighbours(file: Path) -> None:
    """Have them imported anew. Those in memory may be older, or another study's namesakes."""
    paths = [each.relative_to(file.parent) for each in _with_neighbours(file)[1:]]
    names = {path.parts[0].removesuffix(".py") for path in paths}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and not _is_library(module):
            del sys.modules[name]


def _with_neighbours(file: Path) -> list[Path]:
    """List a file, and the modules and packages in its folder that it imports, however deeply."""
    found = [file]
    for importer in found:
        for node in ast.walk(ast.parse(importer.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    top = file.parent / (getattr(node, "module", "") or alias.name).split(".")[0]
                    if not _is_installed(top):
                        own = [top.with_suffix(".py"), *sorted(top.rglob("*.py"))]
                        found += [each for each in own if each.is_file() and each not in found]
    return found


def _is_installed(file: Path) -> bool:
    """Tell whether code is Python's, a library's or ours, and so is known by a version."""
    roots = {Path(sysconfig.get_path("stdlib")), *PACKAGES} & {file, *file.parents}
    return bool(roots or {"site-packages", "dist-packages"} & set(file.parts))


def _is_library(module: ModuleType) -> bool:
    files = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
    return module.__name__ != "__main__" and all(_is_installed(Path(f)) for f in files if f)


def _hash_files(files: Iterable[Path]) -> str:
    contents = [file.read_bytes().replace(b"\r\n", b"\n") for file in files]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def source_hash() -> str:
    """A hash of the Python files of the library and the book's studies, as they are on disk."""
    return "sha256:" + _hash_files(file for root in PACKAGES for file in sorted(root.rglob("*.py")))


# The code that this process runs is the code that it imported, whatever is edited later.
IMPORTED_HASH = source_hash()
# The attributes that decide how each of these behaves. Where its file lies is not among them.
ESSENTIAL: dict[type, list[str]] = {CodeType: ["co_code", "co_names", "co_consts"]}
ESSENTIAL |= {CellType: ["cell_contents"], property: ["fget"], StudyFile: ["digest"]}


class _CodeHasher(NumpyHasher):
    """joblib's hash, which pickles its argument, with a reader's code taken by value.

    Pickle would record only a function's name. cloudpickle records its file, its lines and a random
    number for each class, so a notebook's study could never resume in a new kernel.
    """

    def __init__(self) -> None:
        super().__init__()
        # A module may have hundreds of functions.
        self.file_hash = functools.cache(lambda file: _hash_files(_with_neighbours(file)))

    def reducer_override(self, value: Any) -> Any:
        parts = self.parts(value)
        return NotImplemented if parts is None else (tuple, (), parts)

    def save(self, value: Any) -> None:
        try:
            super().save(value)
        except (SyntaxError, RecursionError):  # To go on would hide code from the hash.
            raise
        except Exception:  # An open file or a lock: whatever cannot be pickled says nothing.
            super().save(type(value).__name__)

    def parts(self, value: Any) -> Any:
        """Give what decides how a piece of code behaves, or None if pickle's own way will do."""
        if inspect.isfunction(value):
            code, names = value.__code__, value.__globals__
            bound = [names.get("__name__"), code.co_qualname, value.__closure__]
            bound += [value.__defaults__, value.__kwdefaults__]
            if _is_installed(file := Path(names.get("__file__", ""))):
                return bound
            on_disk = self.file_hash(file) if file.is_file() and file.suffix == ".py" else ""
            return [bound, code, {name: names.get(name) for name in _names_in(code)}, on_disk]
        if inspect.isclass(value) or inspect.ismodule(value):
            if (module := inspect.getmodule(value)) and _is_library(module):
                return [module.__name__] if value is module else None
            own = {n: v for n, v in vars(value).items() if n[:2] != "__" or inspect.isfunction(v)}
            return [value.__name__, getattr(value, "__bases__", ()), own]
        if isinstance(value, frozenset):  # joblib sorts only a set.
            return [set(value)]
        if type(value) in ESSENTIAL:
            return [getattr(value, name) for name in ESSENTIAL[type(value)]]
        return [value.__wrapped__] if hasattr(value, "__wrapped__") else None


def _names_in(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names_in(c)]
    return [*code.co_names, *inner]


def source(value: Any) -> str:
    """Name the code of a run: the packages' in this process, and all that `value` refers to."""
    return f"{IMPORTED_HASH}+{_CodeHasher().hash(value)[:16]}"


def source_of(experiment: Experiment) -> str:
    """Name the code of an experiment's runs. That of the book's is all in the packages."""
    name = IMPORTED_HASH if book().owns(experiment) else source(experiment.function)
    return before_runs.get(name, name)
