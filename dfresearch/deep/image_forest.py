"""Our best recipe for small images: scanning, oblique splits and learned leaves."""

from copy import copy
from dataclasses import dataclass, fields
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator

from .. import checks
from ..base import Array, Classifier, ProgressBar, Rng, make_rng
from ..forest import Rows, WithSplits, check_n_trees, read_rows
from ..preprocessing import images
from ..preprocessing.images import CodeParameters, ImageCodes, Layout, check_pixels, learn_pixels
from ..splits import Graph, Oblique, Patch, Splits
from ..threads import map_rows
from ..trees.predict import collect_votes
from ..weights.sets import project_to_simplex

N_CANDIDATES = 2  # Few, so that the trees differ: they are there to sort, not to predict.
LEAST_LEAF = 20  # Windows. A leaf with fewer would seldom be visited.
LEAST_PENALTY = 1e-6  # It keeps the ridge solvable beside a row of far greater weight.


@dataclass(repr=False, eq=False)
class TreeSorter(BaseEstimator):
    """Trees as the sorter of `ImageCodes`, with less work for each call than a forest has."""

    recipe: Any
    random_state: Any = None

    def fit(self, patterns: Array, shapes: Array) -> Self:
        sample = Rows(patterns, shapes, np.ones(len(shapes)), int(shapes.max()) + 1)
        self.trees_ = self.recipe.grow(sample, self.random_state).trees
        return self

    def apply(self, patterns: Array) -> Array:
        leaves = collect_votes(self.trees_, patterns).leaves
        leaves -= self.trees_.first_leaves()[:, None]
        return leaves.T


@dataclass(repr=False, eq=False, kw_only=True)
class ImageForestClassifier(CodeParameters, Classifier, WithSplits):
    """A classifier for small images and for series, strongest where they are few.

    Small oblique trees sort the windows of an image by their shape. The image's *code* counts the
    visits to each leaf in each cell of a coarse grid. Ridge regression then learns the values of
    the leaves, and of pairs of leaves, from the principal components of the codes.
    :class:`~dfresearch.preprocessing.ImageCodes` makes those, with or without trees.

    Pixels may have any range. The defaults were chosen on MNIST and checked on 8 × 8 digits.

    Parameters
    ----------
    shape : tuple of int, optional
        The shape that a row had before it was flattened in C order, such as ``(28, 28)`` or
        ``(32, 32, 3)``. By default the shape that the rows come in. Flat rows are taken for a
        square if the number of columns allows, else for a series, with a warning if they could
        be square images in three colours.
    channel_axis : int, None or "auto", default="auto"
        As in :class:`MultiGrainedScanner`. But if ``"auto"`` finds a series of two to four
        channels, it standardises each, and windows slide across them too. Name the axis to have
        every window take all channels.
    window : int or tuple of int, optional
        By default about a sixth of each side, and at least 3. Windows lie one pixel apart, or
        further along a side of 48 or more.
    n_estimators : int, default=16
        The number of trees.
    max_depth : int, default=4
        Their depth.
    splits : a kind of split from :mod:`dfresearch.splits`, optional
        ``None`` is ``Oblique(scale=False)``. Trees read the principal components of a window,
        so ``Patch`` and ``Graph`` do not apply.
    cells : int, default=5
        Cells along each axis of the grid.
    smoothing : float, default=0.5
        A cell counts visits under a Gaussian of this many cell widths. 0 gives sharp cells.
    power : float, default=0.5
        The counts are raised to this power.
    n_components : int, default=256
        The most principal components of the codes to keep.
    degree : {1, 2}, default=2
        Learn values for leaves only, or for their pairs too.
    lam : float, default=0.1
        The ridge penalty. It is solved exactly for up to 5,000 images, shifted copies included,
        and approximately beyond.
    shift : int, default=1
        Also learn from copies moved by this many pixels, both ways along each axis that has at
        least 16. For images that makes five times the work in ``fit``. 0 adds no copies.
    class_weight, n_jobs, random_state, verbose
        As in :class:`ForestClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    shape_ : tuple of int
        The shape that was given or assumed.
    channel_axis_ : int or None
        The axis of ``shape_`` that was taken for channels.

    Notes
    -----
    1. Each window loses its brightness and contrast, and is reduced to a few principal
       components. The trees learn which of 32 sampled windows it is nearest to, and see no label.
    2. A window counts towards its leaf in every cell, by its contrast times a Gaussian around the
       cell's centre. So blank paper does not count, and a small move changes the counts little.
    3. The counts are raised to ``power``. A Poisson count's variance equals its mean, but that of
       its square root is near 1/4 at any mean, so common strokes do not drown rare ones.
    4. The code is scaled to unit length, so that bold and faint images agree. Each cell's
       brightness and contrast are appended, with a small weight.
    5. Let z be a 1 followed by the code's principal components. Ridge regression with the kernel
       (zᵀz′)² gives each training image i a coefficient α_ic for each class c. The sum over
       images folds into the matrix A_c = Σ α_ic z_i z_iᵀ, and a new image scores the class's share
       plus zᵀ A_c z. So the model's size does not grow with the number of images.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ImageForestClassifier(shape=(8, 8), random_state=0).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.9
    True
    """

    _stand_ins: ClassVar = {"splits": Oblique(scale=False)}
    _learned_last = "_forms"
    _learned = ("shape_", "_codes", "_prior", "_forms")

    n_estimators: int = 16
    max_depth: int = 4
    splits: Splits | None = None
    degree: int = 2
    lam: float = 0.1
    class_weight: Any = None
    verbose: int = 0

    def _allows_nan(self) -> bool:
        return False

    @property
    def channel_axis_(self) -> int | None:
        return self._codes.channel_axis_

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, and learn the values of their leaves.

        Parameters
        ----------
        X : array-like of shape (rows, features) or (rows, ...)
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional
            Weighs the rows in the regression. A row of weight zero has no effect.

        Returns
        -------
        self
        """
        self._start_fit(X, y=y, sample_weight=sample_weight)
        self._check_parameters()
        self._schema, X = learn_pixels(self, X, sample_weight)
        rows = read_rows(self, X, y, sample_weight, None)
        rows = rows.take(rows.weight > 0)
        layout = images.plan_layout(self.shape, self.channel_axis, self._schema)
        self._schema = self._schema.with_shape(layout.shape)
        self._check_room(rows.n_classes, len(rows.X), layout)
        rng = make_rng(self.random_state)
        codes = self._make_codes(layout).set_params(random_state=rng)
        codes.fit(rows.X.reshape(len(rows.X), *layout.shape))
        self._codes = codes.set_params(random_state=None)
        Z = np.ones((codes.n_copies_, len(rows.X), 1 + codes.n_features_out_), np.float32)
        copies = codes.transform_copies(rows.X)
        for k in ProgressBar(range(len(Z)), unit="copy", disable=not self.verbose):
            Z[k, :, 1:] = next(copies)

        weight = np.maximum(rows.weight / rows.weight.max(), 1e-30)
        self._prior = np.bincount(rows.y, weight, rows.n_classes) / weight.sum()
        targets = np.tile(rows.goals() - self._prior, (len(Z), 1))
        penalty = np.tile(np.maximum(self.lam * weight.mean() / weight, LEAST_PENALTY), len(Z))
        self._forms = fit_forms(Z.reshape(len(targets), -1), targets, penalty, self.degree, rng)
        self.shape_ = codes.shape_
        self._finish_fit()
        return self

    def predict_proba(self, X: Any) -> Array:
        """Project the regression's outputs onto the simplex. They are not calibrated.

        Parameters
        ----------
        X : array-like of shape (rows, features) or (rows, ...)

        Returns
        -------
        ndarray of shape (rows, classes)
            Columns follow ``classes_``.
        """
        X = check_pixels(self, self._encode(X))
        # A copy, so that n_jobs can be changed after the fit.
        components = next(copy(self._codes).set_params(n_jobs=self.n_jobs).transform_copies(X))

        def scores(rows: slice) -> Array:
            ones = np.ones((len(components[rows]), 1))
            return self._prior + read_forms(self._forms, np.hstack([ones, components[rows]]))

        return project_to_simplex(map_rows(scores, len(X), self.n_jobs))

    def _check_parameters(self) -> None:
        check_n_trees(self.n_estimators)
        checks.count("n_components", self.n_components)
        checks.count("max_depth", self.max_depth)
        checks.choice("degree", self.degree, [1, 2])
        checks.number("lam", self.lam, zero=False)
        if isinstance(self.splits, Patch | Graph):
            raise ValueError("The trees read a window's components: Patch and Graph do not apply.")

    def _check_room(self, n_classes: int, n_rows: int, layout: Layout) -> None:
        n_copies = n_rows * len(images.plan_moves(layout, self.shift))
        width = 1 + min(self.n_components, n_copies, images.N_SAMPLED)
        # For each class the ridge holds three copies of its form, and three numbers for each row.
        n_bytes = n_classes * (20 * width**self.degree + 24 * n_copies)
        what = f"The regression on {n_rows:,} rows"
        checks.memory(n_bytes, what, "Lower n_components, degree or shift.", n_classes)

    def _make_codes(self, layout: Layout) -> ImageCodes:
        windows = images.plan_windows(layout, self.window)
        splits = self._stand_ins["splits"] if self.splits is None else self.splits
        # Less its mean, a window of two pixels has one component.
        n_candidates = N_CANDIDATES if prod(windows.size) > 2 else 1
        recipe = self._recipe(splits=splits, max_features=n_candidates, min_samples_leaf=LEAST_LEAF)
        shared = {field.name: getattr(self, field.name) for field in fields(CodeParameters)}
        if len(layout.shape) == 1:  # The codes find any other in unflattened rows.
            shared["shape"] = layout.shape
        return ImageCodes(sorter=TreeSorter(recipe), **shared)


# Ridge regression on features and their pairwise products, which are never formed.

EXACT_ROWS = 5000  # Their kernel matrix takes 200 MB, and a few seconds to factorise.
BLOCK = 1000  # Beyond, this many rows are solved at a time, whose matrix is quick to factorise.
PASSES = 8  # Over all blocks: half to come near the solution, and half to average around it.


def read_forms(forms: Array, Z: Array) -> Array:
    """Give zᵀAz for each row z and each output's form A; shape (rows, outputs).

    The first column of Z is 1, so a form with a single row is a linear function.
    """
    left = Z[:, : forms.shape[1]]
    return np.stack([np.einsum("ij,ij->i", left @ form, Z) for form in forms], axis=1)


def fit_forms(Z: Array, targets: Array, penalty: Array, degree: int, rng: Rng) -> Array:
    """Give (outputs, 1 or features, features) forms; ``penalty`` is λ over each row's weight.

    The dual problem has one unknown for each row and output. Up to EXACT_ROWS it is solved at
    once. Beyond, random blocks of rows are solved in turn, so that time grows only linearly, and
    the forms of the later passes are averaged to cancel the pull of the latest block.
    """
    n, width = len(Z), Z.shape[1] if degree == 2 else 1
    n_blocks, n_passes = (1, 1) if n <= EXACT_ROWS else (-(-n // BLOCK), PASSES)
    dual, forms = np.zeros(targets.shape), np.zeros((targets.shape[1], width, Z.shape[1]), Z.dtype)
    total = np.zeros(forms.shape)
    for done in range(n_passes):
        for rows in np.array_split(rng.permutation(n), n_blocks):
            block = Z[rows]
            exact = block.astype(np.float64)
            kernel = exact @ exact.T
            kernel **= degree
            kernel.flat[:: len(rows) + 1] += penalty[rows]
            residual = targets[rows] - read_forms(forms, block) - penalty[rows, None] * dual[rows]
            factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
            step = cho_solve(factor, residual, check_finite=False)
            dual[rows] += step
            for form, change in zip(forms, step.T.astype(Z.dtype), strict=True):
                form += (block[:, :width].T * change) @ block
            if done >= n_passes // 2:
                total += forms
    return total / (n_blocks * (n_passes - n_passes // 2))
