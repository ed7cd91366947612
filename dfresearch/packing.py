"""Forest packing: a fitted model, reduced to what prediction needs.

`lay_out` in `trees/storage.py` rearranges the trees themselves.
"""

import warnings
from copy import copy
from dataclasses import replace
from inspect import isgenerator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import checks
from .base import Estimator, contents, learned_names, overridden, own_class, package_of
from .splits import Splits
from .trees.storage import BIN_SIZE, LAYOUTS, Trees, lay_out

# Whoever can load a packed model has these.
KNOWN_PACKAGES = {"builtins", "dfresearch", "numpy", "pandas", "scipy", "sklearn"}
ABOUT_TRAINING_ROWS = ("_bags", "_row_weight", "oob_decision_function_", "oob_prediction_")


class Packable(Estimator):
    """An estimator whose ``fit`` stores trees."""

    def _finish_fit(self) -> None:
        """If this is a packed model, pack what it has learned."""
        if self._packed_as is None:
            return
        for name in learned_names(self):
            learned = self.__dict__.pop(name)
            if name not in ABOUT_TRAINING_ROWS:
                setattr(self, name, _pack_part(learned, self._packed_as))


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

        Cascades and scanners share their leaves from the start, whatever the layout. An image
        forest's few small trees stay as they are.

    Returns
    -------
    packed model
        A copy that predicts, scores and transforms as the original does, to the last bit. Its
        ``fit`` grows and packs a new model. But it keeps no loss, split function or subclass of
        your own, and if the original had code of yours, ``fit`` is refused. To use a packed
        model without growing it anew, as in calibration, wrap it in scikit-learn's
        ``FrozenEstimator``. Its trees no longer tell their leaves apart, so proximities and
        explanations need the original.

    Examples
    --------
    >>> from dfresearch import ForestClassifier
    >>> forest = ForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"])
    >>> pack(forest).predict_proba([[0.9]])
    array([[0., 1.]])
    >>> pack(forest).score([[0.2], [0.9]], ["no", "yes"])
    1.0
    """
    checks.choice("layout", layout, LAYOUTS)
    if not isinstance(model, Packable):
        raise TypeError(
            "pack takes a dfresearch tree, forest or cascade, a blend, a scanner or an image "
            f"forest; got {type(model)}."
        )
    check_is_fitted(model)
    if own := overridden(model, "predict", "predict_proba"):
        message = f"A packed model has only the trees: {type(model).__name__}.{own[0]} is not used."
        warnings.warn(message, stacklevel=2)

    packed = own_class(model)()
    parameters = packed.get_params(deep=False)
    kept = [name for name in parameters if not _brings_code(getattr(model, name))]
    for name in [*kept, *learned_names(model)]:
        setattr(packed, name, getattr(model, name))
    is_whole = type(model) is type(packed) and len(kept) == len(parameters)
    packed._left_out = model._left_out or not is_whole
    packed._packed_as = layout
    if output := getattr(model, "_sklearn_output_config", None):  # Chosen with `set_output`.
        packed.set_output(**output)
    packed._finish_fit()
    return packed


def _pack_part(part: Any, layout: str | None) -> Any:
    """Copy a part of a model, with its trees laid out and without a user's kind of split."""
    if isinstance(part, list):
        return [_pack_part(each, layout) for each in part]
    if isinstance(part, Trees):
        return _pack_trees(part, layout) if layout else part
    if isinstance(part, Splits) and _brings_code(part):
        return None
    if package_of(part) != "dfresearch" or not hasattr(part, "__dict__"):
        return part
    if isinstance(part, BaseEstimator):  # One inside another may read the leaves' numbers.
        layout = None
    packed = copy(part)
    vars(packed).update({name: _pack_part(each, layout) for name, each in vars(part).items()})
    return packed


def _pack_trees(trees: Trees, layout: str) -> Trees:
    lanes = {"round-robin": BIN_SIZE, "row-blocks": Trees.lanes}.get(layout, 1)
    return replace(lay_out(trees, layout), row_blocks=layout == "row-blocks", lanes=lanes)


def _brings_code(value: Any) -> bool:
    """Look for a user's class or function, or a generator, as of folds, which is code under way."""
    parts = contents(value)
    return any(package_of(part) not in KNOWN_PACKAGES or isgenerator(part) for part in parts)
