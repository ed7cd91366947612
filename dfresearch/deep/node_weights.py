"""Learned values for the nodes of a forest, or for its leaves alone.

Every node gets a value, and a row's prediction is the sum of those on its paths. Under a ridge
penalty that is kernel ridge regression, whose kernel is the number of nodes that two rows share.
Adding the values along each path then gives ordinary leaves again.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import norm
from scipy.optimize import minimize_scalar

from .. import checks
from ..base import Array, Rng, weigh_classes
from ..folds import find_copies, make_folds
from ..forest import OUT_OF_BAG, Forest, Recipe, Rows, fitted, predicts_its_own_way, read_rows
from ..trees.predict import Votes, collect_votes
from ..trees.storage import LEFT, RIGHT, Terms, Trees, incidence
from ..weights.sets import project_to_simplex
from ..wild import clip_wild
from .weighting import TrainingVotes, VoteRule, Weighting

# From (rows, outputs) predictions and targets to (rows,) losses and their (rows, outputs) gradient.
Loss = Callable[[Array, Array], tuple[Array, Array]]

PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.01)
SHARES = (0.25, 0.5, 0.75, 1.0)  # Of the new values, in a mixture with the forest's own.
N_FOLDS = 3
FOLD_TREES = 32
MOST_ROWS = 5000  # In the folds. The solver needs more steps on more rows.
# The solver stops when it is sure to be within this share of the least loss. The bound is loose.
ROUGH, EXACT = 0.3, 1e-7
MOST_STEPS = 300


@dataclass(frozen=True)
class ProjectedMean:
    """Average leaves whose values may be negative, and make probabilities of the result."""

    def __call__(self, votes: Votes) -> Array:
        return project_to_simplex(votes.mean())


class PathKernel:
    """The number of nodes that two rows share, scaled to a mean diagonal of one. It is not formed.

    Leaves are numbered from left to right, so those below a node are a run. The sum over a run is
    the difference of two running sums, which takes the place of a pass up or down the tree.
    """

    def __init__(self, trees: Trees, leaves: Array, inner_nodes: bool) -> None:
        n_places = trees.n_leaves + 1  # The last run ends at a spare place.
        self.members = incidence(leaves.T, 1.0, n_places).tocsr()
        runs = np.column_stack([trees.end_leaves(LEFT), trees.end_leaves(RIGHT) + 1])
        self.run_ends = incidence(runs if inner_nodes else runs[:0], [1.0, -1.0], n_places)
        self.n_trees = len(leaves)
        path_lengths = 1 + self.run_ends.sum(axis=1).cumsum()
        self.mean_length = path_lengths[leaves].mean()

    def leaf_values(self, dual: Array) -> Array:
        """Give each node the sum of its rows' (rows, outputs) ``dual``, and add along the paths."""
        in_leaves = self.members @ dual
        in_nodes = self.run_ends.T @ in_leaves[::-1].cumsum(axis=0)[::-1]
        from_above = (self.run_ends @ in_nodes).cumsum(axis=0)
        return (in_leaves + from_above) / self.mean_length

    def __matmul__(self, dual: Array) -> Array:
        return self.members.T @ self.leaf_values(dual) / self.n_trees


def _squared_error(predictions: Array, targets: Array) -> tuple[Array, Array]:
    errors = predictions - targets
    return np.einsum("ij,ij->i", errors, errors), 2 * errors


def _checked(loss: Loss | None, rows: Rows) -> Loss:
    """Guard a user's loss, and scale it to equal the squared error where the mean is predicted."""
    if loss is None:
        return _squared_error

    def checked(predictions: Array, targets: Array) -> tuple[Array, Array]:
        losses, gradient = loss(predictions.copy(), targets.copy())
        if np.shape(losses)[:1] != (len(targets),) or np.shape(gradient) != targets.shape:
            raise ValueError(f"loss must give each row's loss, and a {targets.shape} gradient.")
        if not (np.isfinite(losses).all() and np.isfinite(gradient).all()):
            raise ValueError("loss gave NaN or infinity. A class's prediction can be negative.")
        return scale * losses.reshape(len(targets), -1).sum(axis=1), scale * gradient

    scale, targets = 1.0, rows.goals()
    start = np.broadcast_to(rows.mean_goal(), targets.shape)
    losses, gradient = checked(start, targets)
    move = 1e-6 * (targets - start)
    change = np.sum(checked(start + move, targets)[0] - losses)
    if abs(change - np.sum(gradient * move)) > 0.05 * abs(change):
        raise ValueError("The gradient that loss gives does not match the change in its value.")
    scale = _squared_error(start, targets)[0].sum() / (abs(losses.sum()) or 1.0)
    return checked


def _minimise(
    kernel: PathKernel, rows: Rows, loss: Loss, penalties: Any, tolerance: float
) -> Iterator[Array]:
    """Yield the best (leaves, outputs) values for each penalty, starting from those for the last.

    The predictions are ``prior + K @ dual``, and the penalty is ``lam * dual @ K @ dual``. These
    are conjugate gradients in the nodes' values, carried out on ``dual``: one product with K a
    step. ``point``, ``steepest`` and ``direction`` each hold a dual, and K times it.
    """
    prior, targets = rows.mean_goal(), rows.goals()
    weight = rows.weight[:, None] / rows.weight.mean()

    def evaluate(step: float) -> tuple[float, Array]:
        dual, change = point + step * direction
        losses, gradient = loss(prior + change, targets)
        value = np.sum(weight[:, 0] * losses) + lam * np.sum(dual * change)
        return value, weight * gradient + 2 * lam * dual

    point, direction = np.zeros((2, 2, *targets.shape))
    for lam in penalties:
        last_size = np.inf
        for _ in range(MOST_STEPS):
            value, gradient = evaluate(0)
            steepest = -np.array([gradient, kernel @ gradient])
            size = np.sum(steepest[0] * steepest[1])
            if size <= 4 * lam * tolerance * abs(value):  # size / (4 lam) bounds the excess.
                break
            direction = steepest + size / last_size * direction
            step = size / (2 * np.sum(direction[1] * (weight * direction[1] + lam * direction[0])))
            if loss is not _squared_error:  # For which that step is the best.
                step = minimize_scalar(lambda s: evaluate(s)[0], (0, step), tol=1e-3).x
            point, last_size = point + step * direction, size
        yield prior + kernel.leaf_values(point[0])[:-1]


@dataclass(repr=False, eq=False)
class NodeWeights(Weighting):
    """Learn a value for every node of every tree, all together.

    A tree sets its leaves as if it had to predict alone. Here the splits stay. Each node gets a
    value, a tree adds up those on a row's path, and ridge regression chooses them so that the
    *mean* over trees is close to the targets, or to the one-hot labels. A classifier then projects
    that mean onto the simplex. The sums are stored in the leaves, so no tree grows any larger.

    For a forest, see :meth:`refine`. As a cascade's ``weighting=`` it works inside each fold, on
    the rows that grew the trees, so ``cv="oob"`` cannot be used.

    Parameters
    ----------
    lam : float or "auto", default="auto"
        The factor λ of the penalty: the sum of the nodes' squared values, times the mean number of
        nodes on a path, divided by the number of trees. ``"auto"`` grows forests of up to 32 trees
        in three folds of up to 5,000 rows. On their held-out rows it chooses λ, and the share of
        the new values in a mixture with the old. That share is zero if nothing clearly gains. A
        forest's folds know of no groups: with several rows for each patient, say, choose a number
        by grouped cross-validation.
    loss : callable, optional
        ``loss(predictions, targets)`` returns each row's loss, and its gradient in the predictions.
        It should be smooth and convex. Both arguments and the gradient have shape (rows, classes),
        or (rows, 1) in regression. Labels come one-hot, and predictions may lie outside the
        simplex. Row weights are applied for you. By default, the squared error, for which
        ``"auto"`` first pulls targets that lie far from the rest back to those. A heavy tail
        keeps its part in the mean.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from dfresearch import ForestRegressor
    >>> X, y = make_friedman1(800, random_state=0)
    >>> forest = ForestRegressor(random_state=0).fit(X[:400], y[:400])
    >>> refined = NodeWeights().refine(forest, X[:400], y[:400])
    >>> refined.score(X[400:], y[400:]) > forest.score(X[400:], y[400:]) + 0.03
    True
    """

    rows = "training"
    needs_folds = True
    _inner_nodes = True

    lam: float | str = "auto"
    _: KW_ONLY
    loss: Loss | None = None

    def refine(self, forest: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Give a forest with the splits of a fitted one, and new values in its leaves.

        Parameters
        ----------
        forest : fitted ForestClassifier or ForestRegressor
            It is not changed.
        X, y, sample_weight
            The rows to learn from, as in ``fit``: usually those that grew the forest. With
            others, ``lam="auto"`` tries its choices on the forest's own trees.

        Returns
        -------
        ForestClassifier or ForestRegressor
            It packs, exports and explains like any other. Its parameter ``refinement`` is this
            object, so a clone grows and refines a new forest, as cross-validation needs. Every row
            has now shaped every tree, so it has no out-of-bag scores. Its proximities and
            ``feature_importances_`` depend only on the splits, and are those of ``forest``.
        """
        if not isinstance(forest, Forest):
            raise ValueError(f"refine takes a ForestClassifier or ForestRegressor; got {forest!r}.")
        if predicts_its_own_way(forest):
            name = type(forest).__name__
            raise ValueError(f"This {name} is refined already, or predicts in its own way.")
        checks.indexes(X, y=y, sample_weight=sample_weight)
        model: Any = copy(fitted(forest).model)
        schema = model._schema
        # On a copy, since reading labels sets `classes_`. These rows may lack some of the forest's.
        rows = read_rows(copy(forest), schema.encode(X), y, sample_weight, schema.n_categories())
        if rows.n_classes:
            known = model.classes_
            if unknown := [label for label in rows.classes.tolist() if label not in known.tolist()]:
                raise ValueError(f"y has labels {unknown[:10]} that the forest does not know.")
            y = np.searchsorted(known, rows.classes)[rows.y]
            rows = replace(rows, y=y, n_classes=len(known), classes=known)
        for name in OUT_OF_BAG:
            vars(model).pop(name, None)
        model.set_params(refinement=self, oob_score=False)
        model._refine(rows)
        return model

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Any:
        """Give new values for the leaves. A cascade calls this; :meth:`refine` is for you."""
        if not isinstance(votes, TrainingVotes):
            raise TypeError(f"{type(self).__name__} needs the trees, not only their votes.")
        values, _ = self._learn_values(votes.trees, votes, votes.rows, votes.recipe, rng)
        return VoteRule(values, ProjectedMean() if votes.rows.n_classes else None)

    def _learn_values(
        self, trees: Trees, votes: Votes, rows: Rows, recipe: Recipe, rng: Rng
    ) -> tuple[Terms, dict[str, float]]:
        """Give the leaves' new values, and the penalty and the share behind them."""
        what = f"The values of {trees.n_leaves:,} leaves times {trees.n_outputs} classes"
        advice = "Use fewer trees or a larger min_samples_leaf."
        checks.memory(48 * trees.n_leaves * trees.n_outputs, what, advice, rows.n_classes)
        if recipe.bootstrap == "balanced":  # The new values must not undo it.
            weight = weigh_classes("balanced", np.arange(rows.n_classes), rows.y, rows.weight)
            rows = replace(rows, weight=weight)
        if self.lam == "auto":
            # The rows that grew the trees reach every leaf. Others can judge the trees themselves.
            are_own = np.bincount(votes.leaves.ravel(), minlength=trees.n_leaves).all()
            lam, share = self._choose(rows, recipe, None if are_own else trees, rng)
        else:
            lam, share = checks.number('lam, unless "auto",', self.lam, zero=False), 1.0
        if share == 0:
            return trees.values, {"lam": lam, "share": share}
        [new] = self._solve(trees, votes, rows, [lam])
        old = trees.leaf_values()
        return Terms.from_dense(share * new + (1 - share) * old), {"lam": lam, "share": share}

    def _solve(self, trees: Trees, votes: Votes, rows: Rows, lams: Any) -> Iterator[Array]:
        if self.lam == "auto" and self.loss is None:
            rows = clip_wild(rows)  # One wild target would move every prediction.
        kernel = PathKernel(trees, votes.leaves, self._inner_nodes)
        tolerance = ROUGH if self.lam == "auto" else EXACT
        return _minimise(kernel, rows, _checked(self.loss, rows), lams, tolerance)

    def _choose(
        self, rows: Rows, recipe: Recipe, given: Trees | None, rng: Rng
    ) -> tuple[float, float]:
        """Give the penalty and the share that do best in folds, on these trees or new ones."""
        rows = rows.take(rng.permutation(len(rows.y)) < MOST_ROWS)
        again = np.zeros(len(rows.y), bool)
        if rows.groups is None:
            # Copies may be oversampled rows, which must share a fold, or rows that will come again,
            # which must not. Half are treated in each way, and a gain must hold without the latter.
            first = find_copies(rows.X)
            again = (np.bincount(first)[first] > 1) & (rng.random(len(first))[first] < 0.5)
            rows = replace(rows, groups=np.where(again, np.arange(len(first)), first))
        recipe = replace(recipe, n_estimators=min(recipe.n_estimators, FOLD_TREES))
        targets = rows.goals()
        old, new = np.empty(targets.shape), np.empty((len(PENALTIES), *targets.shape))
        for train, test in make_folds(N_FOLDS, rows, rng):
            trees = given or recipe.grow(rows.take(train), rng).trees
            votes = collect_votes(trees, rows.X)
            held = votes[test]
            old[test] = held.mean()
            solutions = self._solve(trees, votes[train], rows.take(train), PENALTIES)
            new[:, test] = [values[held.leaves].mean(axis=0) for values in solutions]
        loss = _checked(self.loss, rows)
        before = loss(old, targets)[0]
        # A gain counts only as far as it exceeds its standard error. SciPy's norm cannot overflow.
        risks = {(np.inf, 0.0): 0.0}
        for lam, own in zip(PENALTIES, new, strict=True):
            for share in SHARES:
                mixed = share * own + (1 - share) * old
                after = loss(project_to_simplex(mixed) if rows.n_classes else mixed, targets)[0]
                change = rows.weight * (after - before)
                sums = [c.sum() + norm(c - c.mean()) for c in (change, change * ~again)]
                risks[lam, share] = max(sums)
        return min(risks, key=risks.__getitem__)


@dataclass(repr=False, eq=False)
class LeafWeights(NodeWeights):
    """Learn the values of a forest's leaves together: :class:`NodeWeights` without inner nodes.

    Its kernel is the classic proximity.

    Parameters
    ----------
    lam : float or "auto", default=0.03
        The factor λ of the penalty: the squared distance of the leaves' values from the class
        shares or the mean target, summed over leaves and divided by the number of trees.
        ``"auto"`` is as in :class:`NodeWeights`.
    loss : callable, optional
        As in :class:`NodeWeights`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import DeepForestClassifier, ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> deep = DeepForestClassifier(10, weighting=LeafWeights(), random_state=0).fit(X, y)
    >>> forest = ForestClassifier(10, random_state=0).fit(X, y)
    >>> LeafWeights().refine(forest, X, y).predict(X[:2])
    array([0, 0])
    """

    _inner_nodes = False

    lam: float | str = 0.03
