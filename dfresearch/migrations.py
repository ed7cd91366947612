"""How stored models name their classes, and what those of older formats need.

A pickle or a saved file names each of our classes by its bare name, which this module looks up.
So a class may move freely. If it is renamed it needs a line in `RENAMED`, and if what it holds
changes it needs an `upgrade`. This module and `restore` keep their names for ever.
"""

import copyreg
import pkgutil
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from inspect import isclass
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from .base import Estimator, contents, upgrade
from .deep.cascade import Member
from .deep.gcforest import Cascade, DeepForestClassifier, DeepForestRegressor
from .deep.image_forest import ImageForestClassifier, TreeSorter
from .deep.scanning import MultiGrainedScanner
from .deep.siamese import SiameseDeepForest
from .deep.stacking import StackedClassifier
from .deep.transfer import TransferDeepForest
from .forest import ForestClassifier, ForestRegressor, TreeModel
from .preprocessing.images import WindowCoder, plan_moves
from .table import Schema
from .trees.bagging import Bags
from .trees.storage import Terms, Trees

# Models are made of the classes here. `io.load` trusts them all, so none may open a file or pass
# its own arrays to a kernel. The three from `trees` do, and `io/files.py` checks them.
PARTS = "migrations table splits forest folds blend deep weights preprocessing proximity"

# From a name in stored data, alone or after its old module, to today's.
RENAMED = {
    "blend._model.Member": "BlendMember",
    "PackedCascadeClassifier": "PackedCascade",
    "PackedCascadeRegressor": "PackedCascade",
    "PackedClassifier": "Packed",
    "PackedRegressor": "Packed",
    "PairSchema": "PairColumns",
}

# What is stored, but is no part of a model or is imported only when it is needed.
ELSEWHERE = {
    "Claim": "experiments",
    "Contributions": "importance",
    "Experiment": "experiments",
    "Spelled": "io.files",
    "Table": "experiments",
    "Unavailable": "experiments",
    "draw_pairs": "preprocessing.pairs",
}

# Formats 1 to 3 named a class by its module. These modules, by their folders, are gone.
OLD_MODULES = {
    "": "_imputer _pack _schema",
    "blend.": "_estimators _model _views",
    "deep.": "_deep_forest _discriminative _draw_pairs _image_forest _improved _leaf_codes "
    "_leaf_weights _level _neuroforest _pair_distances _pairs _scanning _siamese _stacking "
    "_subset_weights _transfer _tree_weights _windows estimators weightings",
    "deep.cascade.": "_level _subclasses _weighting",
    "deep.estimators.": "_deep_forest _discriminative _image_forest _improved _neuroforest "
    "_scanning _siamese _stacking _transfer",
    "deep.weightings.": "_leaves _network _subsets _trees",
    "experiments.": "_core _core.definition _core.table _reporting _reporting.table _running "
    "_running.definition",
    "forest.": "_estimators _recipe",
    "importance.": "_contributions",
    "io.": "_values",
    "preprocessing.": "_domains _draw_pairs _edges _image_codes _ink _objects _pair_columns "
    "_pair_distances _pairs _window_codes _windows",
    "proximity.": "_imputer",
    "splits.": "_axis _oblique _own _structured",
    "trees.": "_arrays _bag _nodes _trees grow._bags",
    "weights.": "_door _frank_wolfe _sets",
}


class LeafCoder:
    """Holds what an image forest's coder held before format 3, until the forest is upgraded."""


class LeftOut:
    """Stands where format 3 packed a scanner or an image forest with a user's kind of split."""


class Packed:
    """Before format 4, a packed forest or cascade had a class of its own, and a list of levels."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        schema, levels, original = state["_schema"], state["_levels"], state.get("estimator")
        first, *others = [part for part in contents(levels) if isinstance(part, Member)]
        is_plain = type(first) is Member and first.combine is None and not others
        model: Any = original
        if not isinstance(schema, Schema):
            model = model or SiameseDeepForest()
            state.setdefault("n_features_in_", schema.reader.schema.n_features)
        elif is_plain and type(self) is Packed:  # Before format 3, a cascade had this class too.
            model = model or (ForestClassifier() if "classes_" in state else ForestRegressor())
            state["_trees"] = state.pop("_levels")[0].forests[0][0].trees
        elif model is None:
            model = DeepForestClassifier() if "classes_" in state else DeepForestRegressor()
        if "n_features_in_" not in state:
            schema.noted_on(self)
        state["_packed_as"] = state.pop("layout", "row-blocks")
        state["_left_out"] = state.pop("estimator", None) is None
        vars(self).update(vars(model) | state)
        self.__class__ = type(model)


class PackedCascade(Packed):
    pass


def _classes_in(name: str) -> list[type]:
    module = import_module(name)
    classes = [kind for kind in vars(module).values() if isclass(kind) and kind.__module__ == name]
    for child in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        classes += _classes_in(child.name)
    return classes


MODEL_CLASSES = [kind for part in PARTS.split() for kind in _classes_in(f"dfresearch.{part}")]
MODEL_CLASSES += [Bags, Terms, Trees]
_BY_NAME = {kind.__name__: kind for kind in MODEL_CLASSES}


def _find(module: str, name: str) -> Any:
    name = RENAMED.get(f"{module}.{name}") or RENAMED.get(name, name)
    if name in ELSEWHERE:
        return getattr(import_module(f"dfresearch.{ELSEWHERE[name]}"), name)
    if name not in _BY_NAME:
        raise AttributeError(f"This release of dfresearch has no {name}. A newer one may.")
    return _BY_NAME[name]


__getattr__ = partial(_find, "")  # A saved file asks for its classes here.


def restore(name: str, *arguments: Any) -> Any:
    """Make the blank object that a pickle then fills in."""
    kind = _find("", name)
    return kind.__new__(kind, *arguments)


def _reduce(part: Any) -> tuple:
    _, (kind, *arguments), *state = part.__reduce_ex__(2)
    return restore, (kind.__name__, *arguments), *state


for _kind in MODEL_CLASSES:
    copyreg.pickle(_kind, _reduce)

for _folder, _names in OLD_MODULES.items():
    for _name in _names.split():
        _stand_in = ModuleType(f"dfresearch.{_folder}{_name}")
        vars(_stand_in)["__getattr__"] = partial(_find, _folder + _name)
        sys.modules[_stand_in.__name__] = _stand_in


@upgrade.register
def _upgrade_to_format_3(model: Estimator) -> None:
    state = model.__dict__
    schema = state.get("_schema")
    if isinstance(model, ImageForestClassifier) and {"_coder", "classes_"} <= state.keys():
        _move_into_codes(model, state)
    if isinstance(model, TransferDeepForest) and "classes_" in state:
        state.setdefault("drifted_", None)  # It had not looked for a drift.
    if isinstance(model, StackedClassifier) and schema:  # It read its columns, and so knew of text.
        state.setdefault("_passes_frame", bool(schema.categories))
    has_splits = isinstance(model, TreeModel | Cascade | MultiGrainedScanner)
    if has_splits and isinstance(schema, Schema) and "takes_nan" not in vars(schema):
        model._schema = replace(schema, takes_nan=get_tags(model).input_tags.allow_nan)


def _move_into_codes(model: ImageForestClassifier, state: dict[str, Any]) -> None:
    """Before format 3, an image forest itself held what its `ImageCodes` now do."""
    old = state.pop("_coder")
    codes = model._make_codes(state["_layout"])
    sorter = TreeSorter(codes.sorter.recipe)
    sorter.trees_ = old.trees
    n_bins = np.diff(old.trees.first_leaves(), append=old.trees.n_leaves).astype(np.int32)
    codes._coder = WindowCoder(old.windows, old.basis, sorter, n_bins, old.pooling, old.power)
    for name in ("_layout", "_offset", "_unit", "_centre"):
        setattr(codes, name, state.pop(name))
    codes._axes = state.pop("_components")
    codes._schema = Schema("ImageCodes", model.n_features_in_, None, {}).noted_on(codes)
    codes.n_features_out_ = codes._axes.shape[1]
    codes.n_copies_ = len(plan_moves(codes._layout, codes.shift))
    model.shape_ = codes.shape_ = codes._layout.shape
    model._codes = codes
