"""The one cascade: fit a level of forests, append its class vectors, repeat.

A fitted cascade is a list of `Level`. `fit_level` makes one, fold by fold, so that no row's vector
comes from its own label. `grow_cascade`, at the end, is the loop over the levels.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from .. import checks
from ..base import Array, ProgressBar, Rng, overridden, score_answers, score_outputs, weigh_classes
from ..folds import Folds, assign_folds, make_folds
from ..forest import Recipe, Rows, check_n_trees, fitted, predicts_its_own_way
from ..splits import before_vectors
from ..table import Schema, as_table, quietly
from ..trees.bagging import Progress
from ..trees.predict import Votes, collect_votes
from ..trees.storage import Trees, lay_out
from .transitions import Transition, is_plain, learn_transition, made_columns, selected_rows
from .weighting import TrainingVotes, Weighting, learn_rule

# A solver that stops with its gap below this share of the loss is as good as converged.
NEGLIGIBLE_GAP = 1e-4
MOST_VECTOR_BYTES = 2**33  # The next level, with that many more columns, would take days.


@dataclass(frozen=True, eq=False)
class Member:
    """One fold's forest, with the rule that turns its votes into a class vector.

    The rule must depend on the leaves' values alone, because equal leaves are stored once.
    """

    trees: Trees
    combine: Callable[[Votes], Array] | None = None  # None is the plain mean.
    gap: float = np.nan  # The solver's, if one found the rule.
    converged: bool = True

    @property
    def weights(self) -> Any:
        """Give a copy of the rule's ``weights``; for the plain mean, equal ones."""
        if self.combine is None:
            return np.full(len(self.trees.roots), 1 / len(self.trees.roots))
        weights = getattr(self.combine, "weights", None)
        if weights is None:
            raise AttributeError("This model combines its trees' votes without weights.")
        return deepcopy(weights)

    def learn(self, weighting: Weighting, votes: Votes, y: Any, weight: Any, rng: Rng) -> "Member":
        """Give the member with the rule that a weighting learns from the votes, if any."""
        if len(votes) == 0:
            return self
        rule = learn_rule(weighting, votes, y, weight, rng)
        member = replace(self, trees=replace(self.trees, values=rule.values), combine=rule.combine)
        if (solution := rule.solution) is None:
            return member
        negligible = solution.gap <= NEGLIGIBLE_GAP * max(1, abs(solution.value))
        return replace(member, gap=solution.gap, converged=solution.converged or negligible)

    def votes(self, X: Array, abstain: Array | None = None) -> Votes:
        return collect_votes(self.trees, X, abstain)

    def vectors(self, X: Array, abstain: Array | None = None) -> Array:
        return self.read(self.votes(X, abstain))

    def read(self, votes: Votes) -> Array:
        """Give (rows, outputs) vectors, with this member's own values in the leaves reached."""
        if votes.values is not self.trees.values:
            votes = replace(votes, values=self.trees.values)
        return votes.mean() if self.combine is None else self.combine(votes)


@dataclass(frozen=True, eq=False)
class Level:
    """For each forest, one member per fold."""

    forests: list[list[Member]]
    # The classes whose entries the next level reads: those of some row of positive weight.
    # None is all of them, which is also what a level saved in format 1 falls back on.
    carried: Array | None = None
    transition: Transition = Transition()  # To the next level.

    def vectors(self, X: Array, fold: int | None = None) -> Array:
        """Average each forest's members, or ask one fold's; shape (rows, forests, outputs)."""
        forests = self.forests if fold is None else [[own[fold]] for own in self.forests]
        means = [sum(member.vectors(X) for member in own) / len(own) for own in forests]
        return np.stack(means, axis=1)

    def append(self, X: Array, vectors: Array, earlier: Array) -> tuple[Any, Any]:
        """Give the two parts of what the next level reads: original features, and new columns."""
        kept = vectors if self.carried is None else vectors[:, :, self.carried]
        return X[:, self.transition.kept_features], made_columns(self.transition, X, kept, earlier)


def run_levels(levels: Sequence[Level], X: Array, fold: int | None = None) -> Array:
    """Give each row the vectors of the last level that it reaches; (rows, forests, outputs)."""
    vectors = levels[0].vectors(X, fold)
    positions, columns = np.arange(len(X)), X[:, :0]
    for before, level in pairwise(levels if len(X) else []):
        if not is_plain(before.transition):
            goes = selected_rows(before.transition, vectors[positions])
            if not goes.any():
                break
            positions, X, columns = positions[goes], X[goes], columns[goes]
        features, columns = before.append(X, vectors[positions], columns)
        vectors[positions] = level.vectors(np.hstack([features, columns]), fold)
    return vectors


# A user's subclass of a forest inside a cascade, which must go through the subclass's methods.


@dataclass(frozen=True, eq=False, kw_only=True)
class SubclassMember(Member):
    """Trees that were fitted apart, and so have category codes of their own."""

    categorical: Array  # The positions of the columns that hold the cascade's codes.
    schema: Schema
    outputs: Array  # Where the forest's classes stand among the cascade's.
    forest: Any  # None, unless it predicts in its own way.

    @quietly()
    def votes(self, X: Array, abstain: Array | None = None) -> Votes:
        if len(self.categorical) and len(X):
            X = self.schema.encode(as_table(X, self.categorical))
        return collect_votes(self.trees, X, abstain)

    @quietly()
    def vectors(self, X: Array, abstain: Array | None = None) -> Array:
        if self.forest is None:
            return super().vectors(X, abstain)
        vectors = np.zeros((len(X), self.trees.n_outputs))
        if len(X):
            predict = getattr(self.forest, "predict_proba", self.forest.predict)
            vectors[:, self.outputs] = predict(as_table(X, self.categorical)).reshape(len(X), -1)
        return vectors


def fit_subclass(unfitted: Any, rows: Rows, rng: Rng) -> tuple[SubclassMember, Any]:
    """Call the forest's own ``fit`` on all of ``rows``; give it as a member, and as it is."""
    forest = deepcopy(unfitted)
    forest.splits = before_vectors(forest.splits, rows.n_appended)
    forest.random_state = rng
    categorical = np.flatnonzero(rows.n_categories)
    y = rows.classes[rows.y] if rows.n_classes else rows.y
    weights = {} if (rows.weight == 1).all() else {"sample_weight": rows.weight}
    forest.fit(as_table(rows.X, categorical), y, **weights)
    forest.random_state = unfitted.random_state

    inside = fitted(forest)
    # A fold may lack a class.
    outputs = np.searchsorted(rows.classes, forest.classes_) if rows.n_classes else np.zeros(1, int)
    values = inside.trees.values
    values = values._replace(index=outputs[values.index].astype(np.uint32))
    trees = replace(inside.trees, values=values, n_outputs=max(rows.n_classes, 1))
    asked = forest if predicts_its_own_way(forest) else None
    member = SubclassMember(
        trees, categorical=categorical, schema=forest._schema, outputs=outputs, forest=asked
    )
    return member, forest


def rows_seen(forest: Any, rows: Rows) -> Array:
    """Tell which trees drew which rows, if ``fit`` passed them on as they were; (trees, rows)."""
    inside = fitted(forest)
    inside.bags.check_out_of_bag()
    leaves = inside.reach(as_table(rows.X, np.flatnonzero(rows.n_categories)))
    try:
        return inside.count_draws(leaves).T > 0
    except ValueError as error:
        name = type(forest).__name__
        raise ValueError(f'{name}.fit changes its rows: it needs folds, not cv="oob".') from error


# What is settled before the first level.


@dataclass(repr=False, eq=False, kw_only=True)
class EarlyStopping:
    """When to stop. A cascade that chooses its own depth inherits these parameters."""

    max_levels: int = 20
    patience: int | None = 2
    validation_fraction: float | None = None
    scoring: Any = None

    def _depth(self) -> "EarlyStopping":
        """Give these parameters, checked."""
        get_scorer(self.scoring)
        checks.count("max_levels", self.max_levels)
        if self.patience is not None:
            checks.count("patience", self.patience)
        if self.validation_fraction is not None:
            checks.number("validation_fraction", self.validation_fraction, 1, zero=False)
        return self


class Plan(NamedTuple):
    """How to grow a cascade."""

    forests: list[Any]  # unfitted
    out_of_bag: bool
    weighting: Weighting | None
    # From a level's rows to a function that gives, for a fold's (rows,) training mask, other rows
    # to grow on. Without it, a fold grows on its training rows.
    augment: Callable[[Rows, Rng], Callable[[Array], Rows]] | None
    transition: Transition
    depth: EarlyStopping
    rng: Rng
    verbose: int


# Fitting one level.


def draw_streams(n_forests: int, rng: Rng) -> list[list[Rng]]:
    """Give each forest two streams, so that learning weights does not change its trees."""
    seeds = rng.randint(2**31 - 1, size=n_forests)
    return [[np.random.RandomState([seed, use]) for use in range(2)] for seed in seeds]


def fit_level(
    plan: Plan, rows: Rows, folds: Folds, factors: Array, progress: Progress
) -> tuple[Level, Array, Array]:
    """Give a level, its (rows, forests, outputs) vectors, and (forests, columns) gain shares.

    ``rows`` are those that reach the level, and trees grow with their weights times ``factors``.
    """
    # Out of bag, a heavy row would be in nearly every bag, so its factor must not drive the draws.
    in_draws = np.sign(factors) if plan.out_of_bag else factors
    reweighed = replace(rows, weight=rows.weight * in_draws)
    n_forests = len(plan.forests)
    members: list[list[Member]] = [[] for _ in plan.forests]
    vectors = np.zeros((len(rows.y), n_forests, max(rows.n_classes, 1)))
    gains = np.zeros((n_forests, rows.X.shape[1]))
    augmented = plan.augment(rows, plan.rng) if plan.augment else None
    streams = [] if augmented else draw_streams(n_forests, plan.rng)
    n_tests = folds.count_tests()
    if not n_tests.all():  # As with the first rows of a time series: nothing is known of them.
        vectors[n_tests == 0] = rows.take(folds.train[0]).mean_goal()

    for train, test in folds:
        source, held = reweighed, rows.take(test)
        train = train & (source.weight > 0)
        if augmented:
            source = augmented(train)
            train = np.ones(len(source.y), bool)
            streams = draw_streams(n_forests, plan.rng)
        for f, forest in enumerate(plan.forests):
            stream, for_weights = streams[f]
            member, seen, own_gains = _grow(forest, source, train, factors, plan, stream, progress)
            weighed = _with_class_weights(forest, rows)
            if plan.weighting and plan.weighting.rows == "held-out":
                own = replace(held, weight=weighed.weight[test])
                votes = member.votes(held.X, seen)
                member, answers = _cross_fit(plan.weighting, member, votes, own, for_weights)
            else:
                if plan.weighting:
                    own = _with_class_weights(forest, source).take(train)
                    member = _learn_apart(plan.weighting, forest, member, own, for_weights)
                answers = member.vectors(held.X, seen)
            # A row that every tree saw gets the mean target, which says nothing of its own.
            answers[np.isnan(answers[:, 0])] = weighed.mean_goal()
            members[f].append(replace(member, trees=lay_out(member.trees)))
            vectors[test, f] += answers / n_tests[test, None]
            gains[f] += own_gains
    shares = np.array([own / (own.sum() or 1.0) for own in gains])
    return Level(members), vectors, shares


def _grow(
    forest: Any, rows: Rows, train: Array, factors: Array, plan: Plan, rng: Rng, progress: Progress
) -> tuple[Member, Array | None, Array]:
    """Give a fold's forest, out of bag which (trees, rows) it saw, and its gains."""
    in_gains = factors if plan.out_of_bag else 1.0  # With folds, the rows' weights hold them.
    if predicts_its_own_way(forest) or overridden(forest, "fit", "predict_votes"):
        own = replace(rows, weight=rows.weight * in_gains).take(train)
        member, forest = fit_subclass(forest, own, rng)
        progress(len(member.trees.roots))
        gains = forest.feature_importances_
        gains = gains if len(gains) == rows.X.shape[1] else np.zeros(rows.X.shape[1])
        return member, rows_seen(forest, rows) if plan.out_of_bag else None, gains
    weight = _with_class_weights(forest, rows).weight * train
    grown = _recipe(forest, rows).grow(rows.relabel(weight=weight), rng, progress, in_gains)
    return Member(grown.trees), grown.bags.seen() if plan.out_of_bag else None, grown.gains


def _recipe(forest: Any, rows: Rows) -> Recipe:
    return forest._recipe(splits=before_vectors(forest.splits, rows.n_appended))


def _with_class_weights(forest: Any, rows: Rows) -> Rows:
    if not rows.n_classes or forest.class_weight is None:
        return rows
    weight = weigh_classes(forest.class_weight, rows.classes, rows.y, rows.weight)
    return replace(rows, weight=np.maximum(weight, 1e-12 * weight.max()))


def _learn_apart(weighting: Weighting, forest: Any, member: Member, rows: Rows, rng: Rng) -> Member:
    """Learn from rows other than the held-out ones: those that grew the trees, or the target's."""
    if weighting.rows == "training":
        plain, recipe = member.votes(rows.X), _recipe(forest, rows)
        votes: Votes = TrainingVotes(**vars(plain), trees=member.trees, rows=rows, recipe=recipe)
        return member.learn(weighting, votes, rows.y, rows.weight, rng)
    votes = member.votes(rows.X_target)
    return member.learn(weighting, votes, None, np.ones(len(votes)), rng)


def _cross_fit(
    weighting: Weighting, member: Member, votes: Votes, held: Rows, rng: Rng
) -> tuple[Member, Array]:
    """Learn from all held-out rows, but give each half the vectors of the other half's rule."""
    voted = np.asarray((votes.leaves >= 0).any(axis=0))

    def learn(own: Array) -> Member:
        return member.learn(weighting, votes[own], held.y[own], held.weight[own], rng)

    first: Array = assign_folds(held.y, held.groups, 2, rng) == 0
    vectors = np.full((len(held.y), votes.n_outputs), np.nan)
    for half in (first, ~first):
        if (half & voted).any():
            vectors[half & voted] = learn(~half & voted).read(votes[half & voted])
    return learn(voted), vectors


# The loop over the levels.


class GrownCascade(NamedTuple):
    levels: list[Level]  # Those kept.
    vectors: Array  # (rows, forests, outputs) from the last of them
    importances: Array  # (features,)
    scores: list[float]  # One for each level that was grown.
    folds: Any = None


def grow_cascade(plan: Plan, rows: Rows, cv: Any) -> GrownCascade:
    """Grow levels on all the rows, after choosing their number on some of them if asked to."""
    fraction = plan.depth.validation_fraction
    if fraction is None:
        return _grow_levels(plan, rows, cv)
    if isinstance(cv, Folds):
        raise ValueError(
            "validation_fraction holds out random rows, which would go against the splitter "
            "given as cv. Leave it out, or give cv as a number."
        )
    place = assign_folds(rows.y, rows.groups, len(rows.y), plan.rng)
    held = np.floor((place + 1) * fraction) > np.floor(place * fraction)
    if held.all() or not held.any():
        raise ValueError(f"validation_fraction={fraction} of {len(held)} rows leaves none.")
    trial = _grow_levels(plan, rows.take(~held), cv, validation=rows.take(held))
    fixed = EarlyStopping(max_levels=len(trial.levels), patience=None)
    return _grow_levels(plan._replace(depth=fixed), rows, cv)._replace(scores=trial.scores)


def _grow_levels(plan: Plan, rows: Rows, cv: Any, validation: Rows | None = None) -> GrownCascade:
    folds = make_folds(cv, rows, plan.rng).training_on_all()
    tested = folds.count_tests() > 0
    scored = validation or rows.take(tested)
    n_bytes = 32 * len(rows.y) * len(plan.forests) * rows.n_classes  # A level holds four copies.
    what = f"The class vectors of {len(rows.y):,} rows and {len(plan.forests)} forests"
    advice = "Use a plain forest, or fewer rows or classes."
    checks.memory(n_bytes, what, advice, rows.n_classes, MOST_VECTOR_BYTES)
    n_trees = len(folds) * sum(check_n_trees(forest.n_estimators) for forest in plan.forests)
    present = np.unique(rows.y)
    carried = present if len(present) < rows.n_classes else None
    levels: list[Level] = []
    scores: list[float] = []
    reaches = np.ones(len(rows.y), bool)  # Which rows reach the level.
    # For those rows: the columns that it reads, their folds, and the factors of their weights.
    read, own_folds, factors = rows, folds, np.ones(len(rows.y))
    vectors = np.zeros((len(rows.y), len(plan.forests), max(rows.n_classes, 1)))
    credit = settled = np.zeros(1)  # For this level, and for those at which rows have left.
    while True:
        name = f"Level {len(levels) + 1}"
        with ProgressBar(total=n_trees, desc=name, unit="tree", disable=not plan.verbose) as bar:
            level, latest, gains = fit_level(plan, read, own_folds, factors, bar.update)
            levels.append(replace(level, carried=carried))
            vectors = vectors.copy()  # The best level so far keeps its own.
            vectors[reaches] = latest
            answers = run_levels(levels, validation.X) if validation else vectors[tested]
            scores.append(_score_level(plan.depth.scoring, answers, scored))
            bar.set_postfix(score=f"{scores[-1]:.4f}")
        credit = gains if len(levels) == 1 else _pass_back(gains, credit, levels[-2].transition)

        if plan.depth.patience is None or np.argmax(scores) == len(scores) - 1:
            whole = settled + credit * reaches.mean()
            importances = whole.sum(axis=0) / (whole.sum() or 1.0)
            best = GrownCascade(levels.copy(), vectors, importances, scores, folds)
        n_idle = len(levels) - len(best.levels)
        if len(levels) == plan.depth.max_levels or n_idle == plan.depth.patience:
            return best

        here = rows.take(reaches)
        rule, goes, factors = learn_transition(plan.transition, len(levels), here, latest, plan.rng)
        reaches[reaches] = goes
        own_folds = Folds(folds.train[:, reaches], folds.test[:, reaches])
        if not (own_folds.train & (factors > 0)).any(axis=1).all():
            return best
        levels[-1] = replace(levels[-1], transition=rule)
        read = _append(levels[-1], here.take(goes), latest[goes], read.take(goes))
        settled = settled + credit * (np.sum(~goes) / len(vectors))


def _append(level: Level, rows: Rows, vectors: Array, read: Rows) -> Rows:
    """Give ``rows`` the next level's columns. ``read`` holds them as this level read them."""
    n_features = read.X.shape[1] - read.n_appended
    features, columns = level.append(rows.X, vectors, read.X[:, n_features:])
    X, n_appended = np.hstack([features, columns]), columns.shape[1]
    if X.size == 0:
        raise ValueError(f"{type(level.transition).__name__} leaves the next level no columns.")
    target = X[:0]
    if rows.X_target is not None and len(rows.X_target):
        earlier = read.X_target[:, n_features:]
        target = np.hstack(level.append(rows.X_target, level.vectors(read.X_target), earlier))
    n_categories = np.pad(rows.n_categories[level.transition.kept_features], (0, n_appended))
    return replace(rows, X=X, X_target=target, n_categories=n_categories, n_appended=n_appended)


def _pass_back(gains: Array, credit: Array, transition: Transition) -> Array:
    """Credit a class vector's gain to the original columns on which its forest relied.

    ``credit`` and the result are (forests, features), for the level before and for this one.
    """
    kept = np.arange(credit.shape[1])[transition.kept_features]
    if overridden(transition, "make_columns"):  # Such columns belong to no one forest.
        credit = credit.mean(axis=0, keepdims=True)
    by_forest = gains[:, len(kept) :].reshape(len(gains), len(credit), -1).sum(axis=2)
    passed = by_forest @ credit
    passed[:, kept] += gains[:, : len(kept)]
    return passed


def _score_level(scoring: Any, vectors: Array, rows: Rows) -> float:
    """Score the mean of (rows, forests, outputs) vectors. Higher is better."""
    outputs = vectors.mean(axis=1)
    if scoring is None:
        return score_outputs(outputs, rows.y, rows.weight, rows.n_classes > 0)
    y, classes = rows.y, None
    if rows.n_classes:
        in_play = outputs.any(axis=0) | (np.bincount(rows.y, minlength=rows.n_classes) > 0)
        outputs = outputs[:, in_play] / outputs.sum(axis=1, keepdims=True)
        y, classes = rows.classes[rows.y], rows.classes[in_play]
    score = score_answers(scoring, outputs, y, rows.sample_weight, classes)
    if np.isnan(score):
        raise ValueError(f"scoring={scoring!r} gives NaN on these rows, so no depth is best.")
    return score
