"""Models reduced to what prediction needs."""

import warnings
from copy import deepcopy
from dataclasses import replace
from functools import partial
from inspect import isgenerator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .base import (
    Estimator,
    check_choice,
    contents,
    overridden,
    package_of,
    start_fit,
    store_parameters,
    upgrade,
)
from .blend import estimators as _blend
from .deep import image_forest as _image_forest
from .deep import scanning as _scanning
from .deep.cascade import Level, Member, run_levels
from .deep.gcforest import Cascade, levels_of
from .deep.image_forest import ImageForestClassifier
from .deep.scanning import MultiGrainedScanner
from .forest import TreeModel, fitted
from .splits import Splits
from .table import Schema
from .threads import map_table
from .trees.layouts import LAYOUTS, lay_out
from .trees.storage import Terms, Trees

# Whoever can load a packed model has these.
KNOWN_PACKAGES = {"builtins", "dfresearch", "numpy", "pandas", "scipy", "sklearn"}


class Packed(Estimator):
    """Levels of trees that are laid out for prediction. A forest is one level of one member.

    ``estimator`` is an unfitted copy of the original, from which `fit` grows new trees. It is None
    if that would have brought other code along.
    """

    _learned: tuple[str, ...] = ("classes_", "_levels", "_input_tags")
    estimator: Any
    layout: str
    n_jobs: int | None

    def __init__(
        self, estimator: Any = None, *, layout: str = "row-blocks", n_jobs: int | None = None
    ) -> None:
        store_parameters(self, locals())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_levels")

    def __sklearn_tags__(self) -> Any:
        if self.estimator is not None:
            return get_tags(self.estimator)
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, **getattr(self, "_input_tags", {}))
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a new model with the original's parameters, and pack it."""
        return self._take(self._start_afresh().fit(X, y, sample_weight, **params))

    def _start_afresh(self) -> Any:
        if self.estimator is None:
            raise ValueError(
                "This packed model cannot be fitted again: it left out the original's parameters, "
                "which named a user's own code, or an earlier release packed it. To use it as it "
                "is, wrap it in sklearn.frozen.FrozenEstimator."
            )
        check_choice("layout", self.layout, LAYOUTS)
        start_fit(self)
        return clone(self.estimator)

    def _take(self, model: Any) -> Self:
        """Keep what a fitted tree, forest or cascade needs for prediction."""
        if isinstance(model, Cascade):
            self._schema, levels = levels_of(model)
        else:
            forest = fitted(model)
            self._schema, levels = forest.schema, [Level([[Member(forest.trees)]])]
        for name in ("classes_", "n_features_in_", "feature_names_in_", "shape_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        tags = get_tags(model).input_tags
        self._input_tags = {
            name: getattr(tags, name) for name in ("allow_nan", "two_d_array", "three_d_array")
        }
        self._levels = [_pack_level(level, self.layout) for level in levels]
        return self

    def _encode(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():  # The full check would slow one row down.
            check_is_fitted(self)
        return self._schema.encode(X)

    def _outputs(self, X: Any) -> np.ndarray:
        return map_table(self._mean, self._encode(X), self.n_jobs)

    def _mean(self, X: np.ndarray) -> np.ndarray:
        forests = self._levels[0].forests
        if len(self._levels) == len(forests) == len(forests[0]) == 1:
            # For one row, averaging over one fold and one forest would double the time.
            return forests[0][0].vectors(X)
        return run_levels(self._levels, X).mean(axis=1)


class PackedRegressor(RegressorMixin, Packed):
    """What :func:`pack` returns for a forest of regression trees."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict as the original does, from (rows, features) to (rows,)."""
        return self._outputs(X)[:, 0]


class PackedClassifier(ClassifierMixin, Packed):
    """What :func:`pack` returns for a tree or a forest of classification trees."""

    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the original's probabilities, from (rows, features) to (rows, classes)."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class, from (rows, features) to (rows,)."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]


class PackedCascade(TransformerMixin, Packed):
    """A cascade is a transformer too."""

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> np.ndarray:
        """Fit, and give the training rows' out-of-fold vectors; shape (rows, forests * classes)."""
        model = self._start_afresh()
        vectors = model.fit_transform(X, y, sample_weight, **params)
        self._take(model)
        return vectors

    def transform(self, X: Any) -> np.ndarray:
        """Give the last level's class vectors; shape (rows, forests * classes)."""
        X = self._encode(X)
        vectors = map_table(partial(run_levels, self._levels), X, self.n_jobs)
        return vectors.reshape(len(X), -1)

    get_feature_names_out = Cascade.get_feature_names_out


class PackedCascadeRegressor(PackedRegressor, PackedCascade):
    """What :func:`pack` returns for a cascade that predicts numbers."""


class PackedCascadeClassifier(PackedClassifier, PackedCascade):
    """What :func:`pack` returns for a cascade that predicts classes."""


class LeftOut(Splits):
    """Stands where a packed scanner or image forest had a user's kind of split."""

    def _samplers(self, training: Any) -> Any:
        raise ValueError("Packing left out this model's splits. Set them again before you fit it.")


def pack(model: Any, layout: str = "row-blocks") -> Any:
    """Lay out a fitted model's trees for small size and fast prediction.

    Parameters
    ----------
    model : fitted tree, forest, blend, cascade, scanner or image forest
        With any kind of split and any weighting. It is not changed.
    layout : str, default="row-blocks"
        Each layout adds one step to those before it, so that the steps can be timed:

        - ``"breadth-first"``: each tree's nodes level by level;
        - ``"depth-first"``: the left child follows its parent;
        - ``"shared-leaves"``: equal leaves are stored once;
        - ``"busy-child"``: the child that took more training rows follows its parent;
        - ``"bins"``: the top levels of 32 trees are interleaved;
        - ``"round-robin"``: a row takes one step in each tree of a bin in turn;
        - ``"row-blocks"``: a block of rows descends together as well.

        An image forest's few small trees have one layout only.

    Returns
    -------
    packed model
        A scikit-learn estimator that predicts, scores and transforms as the original does, to
        the last bit. Its ``fit`` grows and packs a new model with the original's parameters. But
        it keeps no loss, split function or other parameter of your own making, and if the
        original had one, ``fit`` is refused. To use a packed model without growing it anew, as in
        calibration, wrap it in scikit-learn's ``FrozenEstimator``. A packed Siamese forest
        predicts pairs, and does not search a gallery.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"])
    >>> pack(forest).predict_proba([[0.9]])
    array([[0., 1.]])
    >>> pack(forest).score([[0.2], [0.9]], ["no", "yes"])
    1.0
    """
    check_choice("layout", layout, LAYOUTS)
    if isinstance(model, _blend.BlendedForest):
        return _blend.with_trees(model, partial(lay_out, layout=layout))
    if isinstance(model, MultiGrainedScanner):
        return _without_own_splits(_scanning.with_trees(model, partial(lay_out, layout=layout)))
    if isinstance(model, ImageForestClassifier):
        return _without_own_splits(_image_forest.with_trees(model, _pack_sorter))
    if not isinstance(model, TreeModel | Cascade):
        raise TypeError(
            "pack takes a dfresearch tree, forest or cascade, a blend, a scanner or an image "
            f"forest; got {type(model)}."
        )
    check_is_fitted(model)
    if own := overridden(model, "predict", "predict_proba"):
        message = f"A packed model has only the trees: {type(model).__name__}.{own[0]} is not used."
        warnings.warn(message, stacklevel=2)
    is_cascade = isinstance(model, Cascade)
    n_jobs = model.n_jobs if isinstance(model, Cascade) else fitted(model).n_jobs
    travels_alone = not _brings_code([type(model), model.get_params(deep=False)])
    kind = _packed_class(is_cascade, is_classifier(model))
    packed = kind(clone(model) if travels_alone else None, layout=layout, n_jobs=n_jobs)
    if output := getattr(model, "_sklearn_output_config", None):  # Chosen with `set_output`.
        packed.set_output(**output)
    return packed._take(model)


def packed_forest(model: Any) -> tuple[Schema, Trees] | None:
    """Give the columns and the trees of a packed tree or forest, and None for anything else."""
    if not isinstance(model, Packed) or isinstance(model, PackedCascade):
        return None
    check_is_fitted(model)
    return model._schema, model._levels[0].forests[0][0].trees


def _packed_class(is_cascade: bool, has_classes: bool) -> type[Packed]:
    if is_cascade:
        return PackedCascadeClassifier if has_classes else PackedCascadeRegressor
    return PackedClassifier if has_classes else PackedRegressor


def _pack_level(level: Level, layout: str) -> Level:
    forests = [
        [replace(member, trees=lay_out(member.trees, layout)) for member in members]
        for members in level.forests
    ]
    return replace(level, forests=forests)


def _pack_sorter(trees: Trees) -> Trees:
    """Keep the leaves' numbers, which are all that an image forest reads, and drop their values."""
    laid_out = lay_out(trees, "depth-first")  # The next step would renumber them.
    no_values = Terms.empty(trees.n_leaves)
    return replace(laid_out, values=no_values, row_blocks=trees.row_blocks, lanes=trees.lanes)


def _brings_code(value: Any) -> bool:
    """Look for a user's class or function, or a generator, as of folds, which is code under way."""
    parts = contents(value)
    return any(package_of(part) not in KNOWN_PACKAGES or isgenerator(part) for part in parts)


def _without_own_splits(model: Any) -> Any:
    own = [part for part in contents(model) if isinstance(part, Splits) and _brings_code(part)]
    # Told that it has copied an object already, `deepcopy` puts that copy in its place.
    return deepcopy(model, {id(splits): LeftOut() for splits in own}) if own else model


@upgrade.register
def _upgrade_packed(model: Packed) -> None:
    """Before format 3 a packed model was no estimator, and a cascade had a forest's class."""
    if not hasattr(model, "_levels") or hasattr(model, "n_features_in_"):
        return
    schema = model._schema
    takes_pairs = not isinstance(schema, Schema)
    if not takes_pairs:
        schema.noted_on(model)
    elif hasattr(schema, "features"):
        model.n_features_in_ = schema.features.n_features_in_
    else:
        model.n_features_in_ = schema.n_features
    model._input_tags = {
        "allow_nan": True,
        "two_d_array": not takes_pairs,
        "three_d_array": takes_pairs,
    }
    first, *others = [part for part in contents(model._levels) if isinstance(part, Member)]
    is_forest = type(first) is Member and first.combine is None and not (others or takes_pairs)
    model.__class__ = _packed_class(not is_forest, hasattr(model, "classes_"))
