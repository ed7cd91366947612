"""Saving and loading. A file is a skops archive with a header: its format and a digest."""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from inspect import isfunction, isroutine
from io import BytesIO
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator

from .. import __version__, checks
from ..base import Array, contents, is_code
from ..forest import TreeModel
from ..migrations import MODEL_CLASSES
from ..proximity import ProximityImputer
from ..trees.bagging import Bags
from ..trees.masks import WORD
from ..trees.storage import SHARED_SUBSET, Terms, Trees, node_dtype

# The format of models in contributing.md. It rises whenever what a fitted model holds changes.
FORMAT = 4
HEADER = "dfresearch.json"


def save(model: Any, path: str | os.PathLike, *, trusted: Iterable[Any] = ()) -> None:
    """Write a model to a file that :func:`load` can open without running code from it.

    This needs the extra ``save``. The file is checked by loading it, and appears whole or not at
    all. Later releases will open it.

    Parameters
    ----------
    model : estimator
        Any of this package's, packed or not, or a scikit-learn pipeline or wrapper around them.
    path : str or path
        A file that is already there is replaced.
    trusted : list of functions, classes or their full names, optional
        Code from elsewhere that the model refers to, such as a loss of your own. Only its name is
        saved, so whoever loads the file must have that code and trust it too. A packed model
        needs no loss or split function.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"])
    >>> with TemporaryDirectory() as folder:
    ...     save(forest, f"{folder}/forest.skops")
    ...     load(f"{folder}/forest.skops").predict([[0.9]]).tolist()
    ['yes']
    """
    skops = checks.import_extra("skops.io", "dfresearch[save]")
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a model and then a path; got {type(model)} as the model.")
    path = Path(path)
    names = trusted_names(trusted)
    _refuse_nameless_code(model)
    with _failing_as("The model cannot be saved"):
        data = _with_header(skops.dumps(spell_out(model)))
    _read(skops, data, names, "The model", "cannot be saved, since it would not load again")
    write_whole(path, data)


def load(path: str | os.PathLike, *, trusted: Iterable[Any] = ()) -> Any:
    """Read a model that :func:`save` wrote. This needs the extra ``save``.

    The file may name only this package's models and their parts, scikit-learn's splitters,
    scorers and calibrators, and what skops trusts. Its trees are checked before any row goes down
    them. That does not vouch for the model's answers, nor for the memory and time that they take.

    Parameters
    ----------
    path : str or path
        A file that :func:`save` wrote.
    trusted : list of functions, classes or their full names, optional
        Further code that the file may name. It will be imported and run with arguments from the
        file, so list only what you know.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, comes from a newer release or names code that is not trusted.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from dfresearch import TreeClassifier
    >>> with TemporaryDirectory() as folder:
    ...     save(TreeClassifier(max_depth=2), f"{folder}/tree.skops")
    ...     load(f"{folder}/tree.skops")
    TreeClassifier(max_depth=2)
    """
    skops = checks.import_extra("skops.io", "dfresearch[save]")
    names = trusted_names(trusted)
    data = Path(path).read_bytes()
    _check_header(data, path)
    return _read(skops, data, names, str(path), "is damaged")


def _read(skops: Any, data: bytes, trusted: list[str], holder: str, fault: str) -> Any:
    """Check the code that an archive names, and only then build its model and check that."""
    with _failing_as(f"{holder} {fault}"):
        names = skops.get_untrusted_types(data=data)
    if unknown := sorted(name for name in names if not (name in trusted or _is_ours(name))):
        raise ValueError(
            f"{holder} refers to code that is not trusted: {', '.join(unknown)}. If you know that "
            f"code, pass trusted={unknown} to both save and load. A packed model needs no loss "
            "or split function."
        )
    with _failing_as(f"{holder} {fault}, or needs code that is not installed"):
        model = skops.loads(data, trusted=names)
    with _failing_as(f"{holder} {fault}"):
        validate(model)
    return model


def _with_header(data: bytes) -> bytes:
    """Add the header, and name our classes by the module that will always find them."""
    buffer = BytesIO()
    with ZipFile(BytesIO(data)) as plain, ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name in plain.namelist():
            member = plain.read(name)
            if name == "schema.json":
                member = re.sub(rb'("__module__": "dfresearch)\.[\w.]+', rb"\1.migrations", member)
            archive.writestr(name, member)
        header = {"format": FORMAT, "release": __version__, "sha256": _digest(archive)}
        archive.writestr(HEADER, json.dumps(header))
    return buffer.getvalue()


def _digest(archive: ZipFile) -> str:
    """Notice a changed threshold or label too, which would pass every other check."""
    digest = hashlib.sha256()
    for name in sorted(set(archive.namelist()) - {HEADER}):
        digest.update(name.encode())
        digest.update(archive.read(name))
    return digest.hexdigest()


def _check_header(data: bytes, path: Any) -> None:
    with _failing_as(f"{path} is damaged, or was not written by dfresearch.io.save"):
        with ZipFile(BytesIO(data)) as archive:
            header = json.loads(archive.read(HEADER))
            is_whole = header.get("sha256") == _digest(archive)
        is_newer = header["format"] > FORMAT
    if is_newer:
        raise ValueError(
            f"{path} has format {header['format']}, from dfresearch {header.get('release')}. "
            f"This is {__version__}, which reads formats up to {FORMAT}: upgrade to a newer one."
        )
    _require(is_whole, f"{path} is damaged: its contents have changed since it was saved")


def _is_ours(name: str) -> bool:
    module, _, name = name.rpartition(".")
    if not module.startswith("dfresearch."):
        return False
    return getattr(sys.modules.get(module), name, None) in [*MODEL_CLASSES, Spelled]


def _refuse_nameless_code(model: Any) -> None:
    for part in contents(model):
        name = getattr(part if is_code(part) else type(part), "__qualname__", "")
        if "<" in name:  # As in <lambda> and <locals>.
            raise ValueError(
                f"The model refers to {name}, which load could not find by name. Define it with "
                "def or class at the top of a module, and pass it in trusted=. A packed model "
                "needs no loss or split function."
            )


@contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    """A damaged file can upset its readers in any way, and all of them mean the same."""
    try:
        yield
    except MemoryError:
        raise
    except RecursionError as error:
        raise ValueError(
            f"{problem}: a part of it refers to itself, as SciPy's distributions do. Of a search, "
            "save best_estimator_ instead."
        ) from error
    except Exception as error:
        raise ValueError(f"{problem}: {error}") from error


def write_whole(path: Path, data: bytes) -> None:
    """Write beside ``path`` and then rename, which cannot be left half done."""
    path = path.resolve()  # So that a link is followed, not replaced.
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device. Give the name of a file.")
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is write-protected", str(path))
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


# The code that a file may name, beyond what skops trusts by itself.
#
# It is found by rule, so a new estimator, weighting or part of one needs no entry here.

# With these a weighting can combine votes, and need no function of its own.
REDUCTIONS = (np.average, np.max, np.mean, np.median, np.min, np.quantile, np.sum)
# What scikit-learn's calibrators, scorers, searches and column transformers hold. All is plain
# Python, unlike its trees, whose indices nothing checks.
PLAIN_DATA = (
    "builtins.object",
    "functools.partial",
    "numpy.dtype",
    "numpy.number",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)


def trusted_names(trusted: Iterable[Any]) -> list[str]:
    """Name what is always trusted of other packages, and whatever the caller trusts."""
    if isinstance(trusted, str) or is_code(trusted) or not isinstance(trusted, Iterable):
        trusted = [trusted]
    splitters = [kind for kind in vars(model_selection).values() if hasattr(kind, "get_n_splits")]
    scorers = [metrics.get_scorer(name) for name in metrics.get_scorer_names()]
    public = [getattr(metrics, name) for name in metrics.__all__]
    scores = filter(isfunction, contents([public, scorers]))
    return list(map(_name_of, [*REDUCTIONS, *splitters, *scores, *PLAIN_DATA, *trusted]))


def _name_of(code: Any) -> str:
    if isinstance(code, str):
        return code
    if not is_code(code):
        raise TypeError(f"trusted must be a list of functions, classes or names; got {code!r}.")
    return f"{code.__module__}.{code.__name__}"


# Labels, categories and parameters that skops would refuse or change, spelled as plain data.
#
# It stores a dictionary's keys as text, for one, and so reads the key False back as True.


def _as_text(value: Any) -> tuple[str]:
    return (str(value),)


def _as_pickled(value: Any) -> tuple:
    return value.__reduce__()[1]


IN_ISO_FORM = (date, datetime, time)  # These read text by `fromisoformat`.
# From a value to the arguments from which its class makes it again.
SPELLINGS: dict[type, Callable[[Any], tuple]] = {
    **dict.fromkeys([*IN_ISO_FORM, pd.Timedelta, pd.Timestamp, UUID], _as_text),
    **dict.fromkeys([Decimal, Fraction, frozenset, pd.Interval, range, timedelta], _as_pickled),
    dict: lambda value: (list(value.items()),),
    pd.Index: lambda index: (index.tolist(),),
    pd.Period: lambda period: (str(period.start_time), period.freqstr),
    pd.Series: lambda series: (series.to_numpy(), series.index.tolist()),
}
# Files hold these keys, so none may change.
KEYS = {kind: kind.__name__.lower() for kind in SPELLINGS} | {pd.Timedelta: "pandas timedelta"}
KINDS = {key: kind for kind, key in KEYS.items()}


class Spelled:
    """A value as it is saved. Loading calls this class, and gets the value itself."""

    arguments: tuple

    def __new__(cls, key: str, *parts: Any) -> Any:
        kind: Any = KINDS[key]
        return kind.fromisoformat(*parts) if kind in IN_ISO_FORM else kind(*parts)

    def __reduce__(self) -> tuple:
        return Spelled, self.arguments


def spell_out(whole: Any) -> Any:
    """Give a copy, with `Spelled` in place of such values."""
    # Told that it has copied an object already, `deepcopy` puts that copy in its place.
    copies: dict[int, Any] = {}
    for value in filter(_needs_spelling, contents(whole)):
        parts = spell_out(SPELLINGS[type(value)](value))  # The ends of an interval may be dates.
        copies[id(value)] = object.__new__(Spelled)
        copies[id(value)].arguments = (KEYS[type(value)], *parts)
    plain = deepcopy(whole, copies)
    for part in contents(plain):  # After `set_fit_request`, which points back at its model.
        if type(part).__name__.endswith("MetadataRequest") and not isinstance(part.owner, str):
            part.owner = type(part.owner).__name__
    return plain


def _needs_spelling(value: Any) -> bool:
    if type(value) is dict:
        return set(map(type, value)) not in (set(), {str}, {int})
    return type(value) in KEYS


# Checks of a loaded model. The kernels check no bounds, so every index must be right already.

FLOATS = (np.float32, np.float64)
NODE_DTYPES = [node_dtype(t, f) for t in FLOATS for f in (np.int16, np.int32)]
MOST = 2**31 - 1  # The kernels count in int32.


def validate(model: Any) -> None:
    """Raise a ValueError that says what is wrong, if anything is."""
    _require(isinstance(model, BaseEstimator), "it holds no model")
    for part in contents(model):
        # Called later, one of our classes would make an object that nothing has checked.
        _require(not (isinstance(part, type) and part in MODEL_CLASSES), "it holds a bare class")
        if type(part) in MODEL_CLASSES:
            _check_attributes(part)
        # Other parts are read by NumPy alone, which checks its own bounds. SciPy's loops are
        # compiled too, and by default it looks only at the arrays' lengths.
        if isinstance(part, Trees):
            _check_trees(part)
        elif isinstance(part, Bags):
            _check_bags(part)
        elif isinstance(part, TreeModel) and part.__sklearn_is_fitted__():
            _check_forest(part)
        elif isinstance(part, ProximityImputer) and hasattr(part, "_totals"):
            sparse.csr_array(part._totals, part._totals_shape).check_format(full_check=True)
        elif sparse.issparse(part) and hasattr(part, "check_format"):
            part.check_format(full_check=True)


def _check_attributes(part: Any) -> None:
    kind = type(part)
    for name in getattr(part, "__dict__", ()):
        _require(not isroutine(getattr(kind, name, None)), f"{kind.__name__}.{name} is replaced")
    for field in fields(part) if is_dataclass(part) else ():
        _require(hasattr(part, field.name), f"{kind.__name__}.{field.name} is missing")


def _check_trees(trees: Trees) -> None:
    checks.count("the number of features", trees.n_features, 1, MOST)
    checks.count("the number of outputs", trees.n_outputs, 1, MOST)
    checks.count("the number of lanes", trees.lanes, 1, WORD)
    _check_array("the roots", trees.roots, np.int32)
    _check_array("the nodes", trees.nodes, *NODE_DTYPES)
    _check_rows("the leaves' values", trees.values, trees.n_outputs)
    _check_rows("the nodes' terms", trees.terms, trees.n_features)
    _check_branches(trees)
    _check_questions(trees)
    if trees.leaf_weights is not None:
        _check_array("the leaves' weights", trees.leaf_weights, *FLOATS, size=trees.n_leaves)


def _check_rows(name: str, rows: Any, n_columns: int) -> None:
    _require(type(rows) is Terms, f"{name} are not sparse rows")
    _check_array(f"the starts of {name}", rows.start, np.uint32)
    start = rows.start.astype(np.int64)
    is_ordered = len(start) and start[0] == 0 and (np.diff(start) >= 0).all()
    _require(is_ordered, f"the starts of {name} are out of order")
    _check_array(f"the indices of {name}", rows.index, np.uint32, size=start[-1])
    _check_array(name, rows.value, np.float64, size=start[-1])
    _check_range(f"an index of {name}", rows.index, 0, n_columns)
    _require(np.isfinite(rows.value).all(), f"{name} are not all finite")


def _check_branches(trees: Trees) -> None:
    """Make sure that every descent ends at a leaf."""
    n_nodes = len(trees.nodes)
    _require(len(trees.roots), "a forest has no trees")
    targets = np.concatenate([trees.roots, trees.nodes["child"].ravel()])
    _check_range("a root or a child", targets, -trees.n_leaves, n_nodes)
    n_parents = np.bincount(targets[targets >= 0], minlength=n_nodes)
    _require((n_parents == 1).all(), "the nodes do not form trees: one has no parent, or two")
    # With one parent each, a cycle cannot be entered from a root, so the layers end.
    n_reached = sum(map(len, trees.layers()))
    _require(n_reached == n_nodes, "the nodes do not form trees: some form a cycle")


def _check_questions(trees: Trees) -> None:
    features = trees.nodes["feature"]
    _check_range("a node's feature", features, SHARED_SUBSET, trees.n_features)
    _require(not np.isnan(trees.nodes["threshold"]).any(), "a threshold is NaN")
    sizes, rows = np.diff(trees.terms.start), np.flatnonzero(features < 0)
    if SHARED_SUBSET in features:
        _require((features[rows] == SHARED_SUBSET).all(), "only some nodes share their terms")
        rows = trees.nodes["threshold"][rows]
        _require(((rows >= 0) & (rows < len(sizes))).all(), "a node's set is out of range")
    elif len(trees.terms.index) or len(rows):
        _require(len(sizes) == len(features), "the nodes' terms are miscounted")
    _require(sizes[rows.astype(int)].all(), "a node lacks its terms")


def _check_bags(bags: Bags) -> None:
    checks.count("the number of training rows", bags.n_rows, 1, MOST)
    checks.count("the number of draws", bags.n_draws, 0, MOST)
    _check_array("the samples' seeds", bags.seeds, np.uint64)
    _check_array("the samples' rows", bags.eligible, np.int32, np.int64)
    _require(len(bags.eligible), "the samples have no rows")
    _check_range("a sample's row", bags.eligible, 0, bags.n_rows)
    if bags.chances is not None:
        _check_array("the rows' chances", bags.chances, np.float64, size=len(bags.eligible))
        rises = (np.diff(bags.chances, prepend=0) >= 0).all()
        _require(rises and 0.5 < bags.chances[-1] <= MOST, "the rows' chances do not add up")


def _check_forest(model: TreeModel) -> None:
    trees = model._trees
    _require(type(trees) is Trees, "a forest lacks its trees")
    _require(trees.n_features == model._schema.n_features, "the columns do not match the trees")
    if not model._packed_as:
        _require(type(model._bags) is Bags, "a forest lacks its samples")
        _require(len(trees.roots) == len(model._bags.seeds), "the samples do not match the trees")
    n_outputs = len(model.classes_) if hasattr(model, "classes_") else 1
    _require(trees.n_outputs == n_outputs, "the classes do not match the trees")


def _check_array(name: str, array: Any, *dtypes: Any, size: int | None = None) -> None:
    is_right = type(array) is np.ndarray and array.ndim == 1 and array.dtype in dtypes
    _require(is_right and size in (None, len(array)), f"{name} have the wrong type or shape")


def _check_range(name: str, values: Array, start: int, stop: int) -> None:
    is_right = len(values) == 0 or start <= int(values.min()) <= int(values.max()) < stop
    _require(is_right, f"{name} is out of range")


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(f"{problem}.")
