"""Telling whether the code of a reader's own study has changed, so that its old runs are stale.

A function in a file is known by that file, and by the files beside it that it imports. One in a
notebook has no file, and is known by its code and by all that it refers to.
"""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import joblib
from sklearn.base import BaseEstimator

from .provenance import LIBRARY, STUDIES


class Fingerprint:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.files: dict[Path, str] = {}  # Each as it was when it was first met.
        self.equivalent: dict[str, str] = {}
        self.current()

    def current(self) -> str:
        digest = joblib.hash(self._describe(self.function, []))[:16]
        return self.equivalent.get(digest, digest)

    @contextmanager
    def running(self) -> Iterator[str]:
        """Give the fingerprint. What the runs then change, such as a model's seed, is no edit."""
        before = self.current()
        try:
            yield before
        finally:
            self.equivalent[self.current()] = before

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("Only the process that hands out the runs needs it.",)

    def _describe(self, value: Any, path: list[Any]) -> Any:
        """Give nested lists of plain values, the same in every process for the same code."""
        if any(value is outer for outer in path):
            return "itself"

        def each(parts: Any) -> list[Any]:
            return [self._describe(part, [*path, value]) for part in parts]

        if isinstance(value, list | tuple):
            return each(value)
        if isinstance(value, dict):
            return each(value.items())
        if isinstance(value, CodeType):
            return each([value.co_code, value.co_names, value.co_consts])
        if isinstance(value, partial):
            return each([value.func, value.args, value.keywords])
        if isinstance(value, property):
            return each([value.fget])
        if inspect.ismethod(value):
            return each([value.__func__, value.__self__])
        if inspect.ismodule(value):
            return [value.__name__, self._file(getattr(value, "__file__", None))]
        if inspect.isclass(value):
            if file := getattr(sys.modules.get(value.__module__), "__file__", None):
                return [value.__qualname__, self._file(file)]
            if value.__module__ == "builtins":
                return value.__qualname__
            # Names such as `_abc_impl` and `__slotnames__` are Python's own caches.
            own = {n: v for n, v in vars(value).items() if n[0] != "_" or inspect.isfunction(v)}
            return each([value.__bases__, own])
        if hasattr(value, "__wrapped__"):
            return each([value.__wrapped__])
        if inspect.isfunction(value):
            enclosed = inspect.getclosurevars(value).nonlocals
            if file := value.__globals__.get("__file__"):
                plain = {n: v for n, v in enclosed.items() if isinstance(v, str | int | float)}
                return [value.__qualname__, self._file(file), plain]
            used = {n: value.__globals__.get(n) for n in _names_in(value.__code__)}
            return each([value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used])
        if isinstance(value, BaseEstimator):
            return each([type(value), value.get_params(deep=False)])
        if hasattr(value, "__dict__") and (callable(value) or type(value).__module__ == "__main__"):
            return each([type(value), vars(value)])
        try:
            return joblib.hash(value)
        except Exception:  # An open file or a lock: whatever cannot be pickled says nothing.
            return type(value).__name__

    def _file(self, name: str | None) -> str:
        if name is None or not name.endswith(".py") or not Path(name).is_file():
            return ""
        file = Path(name)
        if is_installed(file):
            return ""
        if file not in self.files:
            self.files[file] = digest_with_neighbours(file)
        return self.files[file]


def is_installed(file: Path) -> bool:
    """Tell whether code is Python's, a library's or ours, and so is known by a version."""
    in_library = bool({"site-packages", "dist-packages"} & set(file.parts))
    in_python = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_library or in_python or file.is_relative_to(LIBRARY) or file.is_relative_to(STUDIES)


def digest_with_neighbours(file: Path) -> str:
    return joblib.hash([each.read_bytes().splitlines() for each in with_neighbours(file)])


def with_neighbours(file: Path) -> list[Path]:
    """List a file, and the modules and packages in its folder that it imports, however deeply."""
    found = [file]
    for importer in found:
        for node in ast.walk(ast.parse(importer.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = getattr(node, "module", None)
                for name in [parent] if parent else [alias.name for alias in node.names]:
                    top = file.parent / name.partition(".")[0]
                    if not is_installed(top):
                        own = [top.with_suffix(".py"), *sorted(top.rglob("*.py"))]
                        found += [each for each in own if each.is_file() and each not in found]
    return found


def _names_in(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names_in(c)]
    return [*code.co_names, *inner]
