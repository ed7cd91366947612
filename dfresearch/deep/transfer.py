"""The transfer-learning deep forest (TLDF): a cascade for the unlabelled rows of another domain.

Utkin's talk grows the trees on the source, and weighs them so that the forest is sure of the
target's rows z. With ``v(z) = votes(z) @ w`` and w on the simplex, the programme is

    minimise  sum over z of loss(v(z))  +  lam * w @ w

This module has the three losses, the two step rules that minimise them, and the estimator. By
default the estimator leaves the weights equal and changes what the trees are grown on: it aligns
the source (`preprocessing/domains.py`) and guesses the target's labels (`self_train`).
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from .. import checks
from ..base import Array, Rng
from ..folds import check_folds
from ..forest import Recipe, Rows, check_n_trees
from ..preprocessing import domains
from ..preprocessing.images import Shape, read_shape
from ..splits import Axis, Patch
from ..trees.predict import mean_vote
from ..weights.losses import Evaluation, evaluate
from ..weights.sets import project_to_simplex
from ..weights.solvers import Iterates, Solution, centre, choose_rule, duality_gap, frank_wolfe
from .gcforest import SHAPE_OF_TREES, FromTheSlides
from .improved import penalty
from .weighting import Weighting

# A loss takes (rows, classes) class vectors, and gives each row's value and its derivatives.
RowLosses = tuple[Array, Array]


def printed(v: Array) -> RowLosses:
    """``2 - 2 min_c v_c``, to which the slide's programme comes. Convex, with kinks."""
    return mixed(v, v.argmin(axis=1)[:, None] == np.arange(v.shape[1]))


def surrogate(v: Array) -> RowLosses:
    """``2 - 2 max_c v_c``, a lower bound on the entropy in bits. Concave."""
    # Tied classes share the slope, so that rounding does not choose between them.
    top = v >= v.max(axis=1, keepdims=True) - 1e-12
    return mixed(v, top / top.sum(axis=1, keepdims=True))


def entropy(v: Array) -> RowLosses:
    """The entropy in bits. Concave."""
    bits = -np.log2(np.maximum(v, 1e-12))
    return (v * bits).sum(axis=1), bits - 1 / np.log(2)


def mixed(v: Array, mix: Array) -> RowLosses:
    """``2 - 2 sum_c mix_c v_c``. With ``mix`` on the simplex, a lower bound on `printed`."""
    return 2 - 2 * (mix * v).sum(axis=1), -2.0 * mix


def smoothed(v: Array, mix: Array, sharpness: float) -> RowLosses:
    """`printed`, with its kinks rounded off by a charge for the distance from ``mix``."""
    best = project_to_simplex(mix - sharpness * v)
    values, slopes = mixed(v, best)
    return values - ((best - mix) ** 2).sum(axis=1) / sharpness, slopes


@dataclass
class Programme:
    """The objective: it takes the trees' weights, and gives the value and the gradient."""

    loss: Callable[[Array], RowLosses]
    votes: Array  # (target rows, classes, trees)
    lam: float

    def vectors(self, w: Array) -> Array:
        flat = self.votes.reshape(-1, len(w))  # One long product is quicker than one for each row.
        return (flat @ w).reshape(self.votes.shape[:2])

    def __call__(self, w: Array) -> Evaluation:
        values, slopes = self.loss(self.vectors(w))
        gradient = slopes.ravel() @ self.votes.reshape(-1, len(w))
        return values.sum() + self.lam * w @ w, gradient + 2 * self.lam * w


def tangent_minimum(within: Any, w: Array, g: Array, lam: float) -> Array:
    """Minimise a linear function plus the ridge, given their joint gradient at ``w``."""
    if lam <= 1e-9 * np.ptp(g):
        return within.linear_step(g)
    goal = w - centre(g, w) / (2 * lam)
    if hasattr(within, "project"):
        return within.project(goal)

    def distance(new: Array) -> Evaluation:
        return (new - goal) @ (new - goal), 2 * (new - goal)

    steps = islice(choose_rule("projected", within)(distance, within, w), 100)
    return min(steps, key=lambda step: step[1])[0]


def linearised(objective: Programme, within: Any, w: Array) -> Iterates:
    """For a loss that is concave but for the ridge: minimise its tangent exactly, and repeat."""
    while True:
        value, g = evaluate(objective, w)
        yield w, value, duality_gap(within, w, g)
        w = tangent_minimum(within, w, g, objective.lam)


def multipliers(objective: Programme, within: Any, w: Array) -> Iterates:
    """Minimise the printed loss through smooth ones: the augmented Lagrangian method.

    A row's minimum is the least mean over all mixtures of its classes. Every round moves the
    mixtures towards the best ones, and any mixtures give a lower bound, hence the gap.
    """
    n_rows, n_classes, _ = objective.votes.shape
    mix = np.full((n_rows, n_classes), 1 / n_classes)
    rule = choose_rule("projected", within)
    bound, sharpness = -np.inf, 10.0
    while True:
        below = replace(objective, loss=partial(mixed, mix=mix))
        lowest = tangent_minimum(within, w, below(w)[1], objective.lam)
        value, g = below(lowest)
        bound = max(bound, value - duality_gap(within, lowest, g))
        value = evaluate(objective, w)[0]
        gap = max(0.0, value - bound)
        yield w, value, gap
        smooth = replace(objective, loss=partial(smoothed, mix=mix, sharpness=sharpness))
        for new, _, smooth_gap in islice(rule(smooth, within, w), 1, 100):
            w = new
            if smooth_gap <= 0.1 * gap:
                sharpness = min(1.5 * sharpness, 1e4)
                break
        mix = project_to_simplex(mix - sharpness * objective.vectors(w))


LOSSES = {"printed": printed, "surrogate": surrogate, "entropy": entropy}


@dataclass
class TargetWeights(Weighting):
    """Tree weights that solve the programme on the target's votes."""

    loss: str
    lam: float | str
    within: Any

    rows = "target"

    def learn(self, votes: Any, y: Any, sample_weight: Any, rng: Any) -> Solution:
        lam = penalty(self.lam, len(votes), votes.n_trees)
        objective = Programme(LOSSES[self.loss], votes.dense(), lam)
        rule = multipliers if self.loss == "printed" else linearised
        options: dict[str, Any] = {"step": rule, "max_iter": 100, "tol": 1e-5}
        return frank_wolfe(objective, votes.n_trees, within=self.within, check=False, **options)


# Guessing the labels of a target domain's rows, with forests that learn from their guesses.

N_SPREADS = 30  # How many links a vote may cross, which is enough to span a cluster.
N_RESCALINGS = 50  # The classes' factors have settled long before.
SHARPNESS = 3  # Cubing brings the totals of probabilities close to counts of winners.
LEAST_VOTE = 1e-6  # So that rescaling can raise a class for which no tree voted.

# Given guesses for all target rows and two masks, it learns from the source and the first mask's
# rows, and gives the class probabilities of the second's.
Vote = Callable[[Array, Array, Array], Array]
Links: TypeAlias = sparse.csr_array  # (rows, rows) weights on each row's neighbours


def self_train(
    vote: Vote, links: Links, trust: float, shares: Array, balance: float, n_rounds: int, rng: Rng
) -> Array:
    """Guess the labels of the linked rows, with any classifier; shape (target rows,)."""
    n_target = links.shape[0]
    votes = vote(np.zeros(n_target, int), np.zeros(n_target, bool), np.ones(n_target, bool))
    for done in range(n_rounds + 1):
        belief = _rebalance(_spread(votes, links, trust), shares, balance)
        guesses = belief.argmax(axis=1)
        if done < n_rounds:
            sure = _surest(belief, (done + 1) / n_rounds)
            # A tree repeats any label that it was trained on, so each half judges the other.
            first = rng.permutation(n_target) % 2 == 0
            for half in (first, ~first):
                votes[half] = (votes[half] + vote(guesses, sure & ~half, half)) / 2
    return guesses


def _join(rows: Rows, guesses: Array) -> Rows:
    """Add the target rows, with these labels, to the source rows."""
    y = np.concatenate([rows.y, guesses])
    weight = np.concatenate([rows.weight, np.full(len(guesses), rows.weight.mean())])
    X = np.vstack([rows.X, rows.X_target])
    return replace(rows, X=X, y=y, weight=weight, sample_weight=weight, groups=np.arange(len(y)))


def _spread(votes: Array, links: Links, trust: float) -> Array:
    """Mix each row's votes with its neighbours' mixtures; shape (rows, classes)."""
    mixed = votes
    for _ in range(N_SPREADS):
        mixed = (1 - trust) * votes + trust * (links @ mixed)
    return mixed


def _rebalance(votes: Array, shares: Array, firmness: float) -> Array:
    """Rescale the classes so that their totals approach ``shares``; rows sum to one."""
    sharp = (votes + LEAST_VOTE) ** SHARPNESS
    factors = np.ones(len(shares))
    for _ in range(N_RESCALINGS):
        belief = sharp * factors / (sharp @ factors)[:, None]
        factors = (factors * shares / np.maximum(belief.mean(axis=0), 1e-100)) ** firmness
    return belief


def _surest(belief: Array, share: float) -> Array:
    """Mark this share of each class's rows, those with the widest lead; shape (rows,)."""
    labels = belief.argmax(axis=1)
    ordered = np.sort(belief, axis=1)
    lead = ordered[:, -1] - ordered[:, :-1].max(axis=1, initial=0)
    least = pd.Series(lead).groupby(labels).transform("quantile", 1 - share)
    return lead >= least.to_numpy()


# The estimator.

LEAST_TARGET = 30  # Fewer rows say too little about a domain's values, clusters and class shares.
MOST_ROUNDS = 1000  # Also of levels. All are run, so far more would take days.
LEAST_GUESSERS = 10  # Trees for one round's guesses, which are averaged over the rounds.


@dataclass(repr=False, eq=False, kw_only=True)
class TransferDeepForest(FromTheSlides):
    """A cascade that learns from labelled source rows to classify unlabelled target rows.

    If the measurements have drifted, it moves the source rows towards the target. If the rows are
    images, or the domains still differ, it also labels the target by self-training and grows its
    forests on both. ``as_printed=True`` gives the TLDF of Utkin's talk, which only reweighs trees
    grown on the source. The fitted model is for rows of the target domain.

    Without labels, a selection that leaves a wide gap between the domains looks like a drift, and
    a drift along the direction in which the rows vary most looks like a selection. Set ``align`` if
    you know why the domains differ. After self-training, the probabilities of the rows of
    ``X_target`` itself are too confident, since the trees have learned their guessed labels.

    Parameters
    ----------
    n_estimators
        As in :class:`DeepForestClassifier`. Self-training guesses with half as many trees, and at
        least ten, even if ``forests`` is given.
    splits
        As in :class:`DeepForestClassifier`, but rows with a shape get patch splits by default.
    shape : tuple of int, "auto" or None, default="auto"
        The shape of a row before it was flattened. With (height, width), and channels last or
        first, rows are aligned and compared as images. ``None`` assumes no order. ``"auto"`` takes
        the shape that rows without gaps come in, and tells series from images as
        :class:`MultiGrainedScanner` does. Flat rows are a table's, with a warning if they have as
        many columns as a square image of at least 8×8.
    align : bool or "auto", default="auto"
        Move the source rows towards the target, with
        :class:`~dfresearch.preprocessing.DomainAligner`. ``"auto"`` does so if that brings the
        source nearer to nearly every target row, in the numeric columns that bear on the classes.
        Otherwise images are self-trained with ``balance=0``, and other rows not at all. With
        ``True`` or ``False``, ``n_rounds`` and ``balance`` always apply. ``True`` does great harm
        if the target is another selection of rows.
    n_rounds : int or None, default=8
        Rounds of self-training, each of which trusts more of the guessed labels. With 0 the first
        guess is final. With ``None`` no tree is grown on target rows.
    smooth : bool, default=True
        Average each guess with those of neighbouring target rows, as strongly as neighbours
        agree in the source.
    balance : float, default=0.8
        How firmly the guesses are held to the source's class shares, from 0 (not at all) to 1.
    loss : {"printed", "surrogate", "entropy"}, optional
        Weigh each forest's trees to lower the sum, over the target's class vectors v, of
        2 − 2 min v, 2 − 2 max v, or the entropy in bits. By default the weights are equal.
    lam, within
        As in :class:`TreeWeights`, counting target rows.
    as_printed : bool, default=False
        Grow every tree on all source rows as they are, and weigh the trees by ``loss``, which is
        then ``"printed"`` by default. ``shape``, ``align``, ``n_rounds`` and ``cv`` are ignored.
    max_levels : int, default=1
        Exactly this many levels are grown: source accuracy cannot choose a depth for the target.
    cv : int, splitter or None, default=3
        As in :class:`DeepForestClassifier`. Each fold does its own self-training.
    forests, max_features, min_samples_leaf, class_weight, n_jobs, random_state, verbose
        As in :class:`DeepForestClassifier`.
    edges : bool, default=True
        Let self-training compare images by their :class:`~dfresearch.preprocessing.EdgeHistograms`,
        if those serve the source about as well as its pixels.
    weighting : Weighting, optional
        Another way to combine the votes, in place of ``loss``. It learns from held-out source rows,
        unless its ``rows`` asks for others.

    Attributes
    ----------
    shape_ : tuple of int or None
        The shape that was given, or that the rows came in.
    drifted_ : bool or None
        Whether ``align="auto"`` found a drift, and so aligned. ``None`` if it did not look.
    classes_, n_levels_, feature_importances_, weights_
        As in :class:`DeepForestClassifier`.
    level_scores_
        As in :class:`DeepForestClassifier`. The scores are those of the source rows.

    Notes
    -----
    Self-training starts from the class vectors V that trees grown on the aligned source give to
    the target's rows. Each round then takes three steps.

    1. *Smooth.* A matrix A links each target row to its ten nearest neighbours, with weights that
       sum to one. The new vectors solve U = (1 − α) V + α A U, a form of label spreading. The trust
       α is the share of such links in the source that join rows of one class, rescaled so that
       chance gives 0, and at most 0.95. The same score chooses how to measure nearness: by values,
       by ranks or, for images, by edge histograms. If edges win, the guessing trees read them too.
    2. *Balance.* A confused forest lets a few classes swallow the rest. So the probabilities are
       cubed, multiplied by a factor r for each class, and rescaled to sum to one. The factors
       repeat r ← (r π / ū) ** ``balance``, where π is the class's share of the source and ū its
       mean probability. At ``balance=1`` they settle only when the two are equal.
    3. *Learn.* The surest rows of each class join the source: an eighth in the first of eight
       rounds, then two eighths, and so on. A tree repeats any label that it learned, so the target
       is halved at random, and each half is judged by trees that learned from the other.

    The cascade is then grown on the aligned source and the whole target with its guessed labels.
    Guessing assumes that each class forms a cluster of its own, which in tables it seldom does.

    ``align="auto"`` asks of each target row whether the aligned source is nearer than the source as
    it was. It aligns if seven rows in eight say so, or more after a long move; for images three in
    four suffice. It also aligns if the same question, put to the source's rows, finds next to none
    against. A row number or a timestamp says nothing of the classes, and is left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> inches = X[1::2] / 2.54  # other flowers, measured in other units
    >>> model = TransferDeepForest(20, random_state=0).fit(X[::2], y[::2], X_target=inches)
    >>> model.drifted_, model.score(inches, y[1::2]) > 0.9
    (True, True)
    """

    _learned = ("drifted_", "_image_shape", "_self_trains")
    _for_default_forests = SHAPE_OF_TREES  # n_estimators also sizes self-training's forests.
    _rows_on_offer = ("held-out", "training", "target")

    n_estimators: int = field(default=50, kw_only=False)
    max_levels: int = 1
    shape: Sequence[int] | str | None = "auto"
    align: bool | str = "auto"
    n_rounds: int | None = 8
    smooth: bool = True
    balance: float = 0.8
    edges: bool = True
    loss: str | None = None
    weighting: Weighting | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_target: Any = None, groups: Any = None
    ) -> Self:
        """Learn from the source, and adapt to the target.

        Parameters
        ----------
        X, y, sample_weight, groups
            The source, as in :meth:`DeepForestClassifier.fit`.
        X_target : array-like or DataFrame of shape (target rows, features), optional
            Without it nothing is adapted. A ``Pipeline`` does not transform it.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, sample_weight, X_target=X_target, groups=groups)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_target: Any = None,
        groups: Any = None,
    ) -> Array:
        """Fit, and give the out-of-fold vectors of the aligned source rows.

        Parameters
        ----------
        X, y, sample_weight, X_target, groups
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows, forests * classes)
        """
        self._start_fit(X, y=y, sample_weight=sample_weight, groups=groups)
        self._check_parameters()
        rows = self._read_rows(X, y, sample_weight)
        rows = replace(rows, X_target=domains.read_target(self._schema, rows.X, X_target))
        self.shape_: Shape | None = None
        self._image_shape: Shape | None = None
        self.drifted_: bool | None = None
        self._self_trains = False
        if not self.as_printed:
            rows = replace(rows, X=self._adapt(rows))
        guesses_labels = self._self_trains and self.n_rounds is not None
        return self._fit_rows(rows, (X, y, groups), self._add_target if guesses_labels else None)

    def _adapt(self, rows: Rows) -> Array:
        """Decide whether to align and whether to self-train, and give the source to learn from."""
        used = rows.sample_weight > 0
        source, target = rows.X[used], rows.X_target
        self.shape_, self._image_shape = read_shape(self.shape, self._schema, source, target)
        self._schema = self._schema.with_shape(self.shape_)
        if len(target) < LEAST_TARGET:
            if len(target):
                message = f"X_target has {len(target)} rows; aligning and self-training need"
                warnings.warn(f"{message} {LEAST_TARGET}, and are skipped.", stacklevel=3)
            return rows.X
        self._self_trains = True
        if not self.align:
            return rows.X

        numeric = np.flatnonzero(rows.n_categories == 0)
        aligned = domains.align_rows(source, target, numeric, self._image_shape)
        if self.align == "auto":
            images = self._image_shape is not None
            self.drifted_, self._self_trains = domains.find_drift(
                source[:, numeric], rows.y[used], aligned[:, numeric], target[:, numeric], images
            )
            if not self.drifted_:
                return rows.X
        X = rows.X.astype(aligned.dtype)
        X[used] = aligned
        return X

    def _check_parameters(self) -> None:
        checks.choice("loss", self.loss, [None, *LOSSES])
        check_folds(self.cv, [None])
        if self.n_rounds is not None:
            checks.count("n_rounds, unless None,", self.n_rounds, 0, MOST_ROUNDS)
        checks.count("max_levels", self.max_levels, 1, MOST_ROUNDS)
        check_n_trees(self.n_estimators)
        if not (isinstance(self.align, str) and self.align == "auto"):
            checks.flag('align, unless "auto",', self.align)
        for name in ("smooth", "edges", "as_printed"):
            checks.flag(name, getattr(self, name))
        checks.number("balance", self.balance, 1)
        if self.loss is not None and self.weighting is not None:
            raise ValueError("Give either loss or weighting: each says how to combine the votes.")
        super()._check_parameters()

    def _weighting(self) -> Weighting | None:
        if self.weighting is None and (self.loss or self.as_printed):
            return TargetWeights(self.loss or "printed", self.lam, self.within)
        return self.weighting

    def _make_forests(self, out_of_bag: bool) -> list[Any]:
        forests = super()._make_forests(out_of_bag)
        if self.shape_ and self.splits is None and self.forests is None:
            sides = [min(n, max(2, int(n**0.5))) for n in self.shape_]
            forests[-1].splits = Patch(self.shape_, max_size=sides, threshold="random")
        return forests

    def _add_target(self, rows: Rows, rng: Rng) -> Callable[[Array], Rows]:
        """Give a function that adds the target's rows, with guessed labels, to a fold's own."""
        n_own = rows.X.shape[1] - rows.n_appended
        numeric = np.flatnonzero(rows.n_categories[:n_own] == 0)
        image_shape = self._image_shape if self.edges else None
        view, trust = domains.choose_view(rows.X[:, numeric], rows.y, image_shape, rng)
        target = view(rows.X_target[:, numeric])
        links = domains.link_neighbours(target)
        seen = rows
        if view not in domains.TABLE_VIEWS:  # Guesses, too, are better from edges than from pixels.
            edges = view(rows.X[:, numeric]).astype(np.float32)
            seen = replace(rows, X=edges, X_target=target.astype(np.float32), n_categories=None)

        def with_guesses(train: Array) -> Rows:
            # Guessed labels carry the source's labels, so each fold must make its own guesses.
            guesses = self._guess(seen.take(train), links, trust if self.smooth else 0.0, rng)
            return _join(rows.take(train), guesses)

        return with_guesses

    def _guess(self, rows: Rows, links: Links, trust: float, rng: Rng) -> Array:
        """Guess the labels of ``rows.X_target``; shape (target rows,)."""
        n_source, n_target = len(rows.y), len(rows.X_target)
        both = _join(rows, np.zeros(n_target, int))
        shares = np.bincount(rows.y, rows.weight, rows.n_classes) / rows.weight.sum()
        balance = 0.0 if self.drifted_ is False else self.balance  # A selection changes the shares.
        n_trees = max(LEAST_GUESSERS, self.n_estimators // 2)
        extra_trees = Recipe(n_trees, Axis("random"), n_jobs=self.n_jobs)

        def vote(guesses: Array, train: Array, test: Array) -> Array:
            both.y[n_source:] = guesses
            weight = both.weight * np.concatenate([np.ones(n_source), train])
            grown = extra_trees.grow(both.relabel(weight=weight), rng)
            return mean_vote(grown.trees, rows.X_target[test])

        return self_train(vote, links, trust, shares, balance, cast(int, self.n_rounds), rng)
