"""The names and parameters that the user docs show keep working."""

import importlib
import inspect
import json
import pkgutil
import runpy
from pathlib import Path

import dfresearch

HERE = Path(__file__).parent
API = runpy.run_path(str(HERE.parent / "book/_ext/dfresearch_api.py"))["public_api"]()
PUBLIC = {
    f"{path}.{name}": getattr(importlib.import_module(path), name)
    for path, names in API.items()
    for name in names
}


def parameters():
    """Map each function, class and method on the API page to its parameters.

    Those that are keyword-only follow a "*", sorted, since no program can depend on their order.
    """

    def listed(function):
        all_of_them = inspect.signature(function).parameters.values()
        named = sorted(each.name for each in all_of_them if each.kind is each.KEYWORD_ONLY)
        in_order = [each.name for each in all_of_them if each.name not in named]
        return in_order + ["*", *named] * bool(named)

    found = {}
    for name, value in PUBLIC.items():
        found[name] = listed(value) if callable(value) else []
        for method, function in inspect.getmembers(value, inspect.isfunction):
            if method[0] != "_" and function.__module__.startswith("dfresearch"):
                found[f"{name}.{method}"] = listed(function)
    return found


def test_whatever_a_module_exports_is_on_the_api_page():
    documented = set(map(id, PUBLIC.values()))
    for info in pkgutil.walk_packages(dfresearch.__path__, "dfresearch."):
        if not info.name.endswith("__main__"):
            module = importlib.import_module(info.name)
            for name in vars(module).get("__all__", []):
                assert id(getattr(module, name)) in documented, f"{info.name}.{name}"


def test_every_documented_name_and_parameter_is_still_there():
    now, released = parameters(), json.loads((HERE / "saved/names.json").read_text())
    assert now.keys() == released.keys(), (
        "Add a name to names.json; a removal needs an upgrade step."
    )
    for name, old in released.items():
        in_order = old[: old.index("*")] if "*" in old else old
        assert now[name][: len(in_order)] == in_order, name
        assert set(old) <= set(now[name]), name
