"""The one cascade loop: fit a level, append its class vectors, repeat."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from ..base import ProgressBar, check_count, overridden, score_outputs, weigh_classes
from ..folds import Folding, Folds, deal
from ..forest import Sample, check_n_trees, fitted, recipe_of
from ..splits import before_vectors
from ..table import Schema
from ..trees.columns import Columns, to_columns
from ..trees.predict import Votes, collect_votes
from ..trees.storage import Trees
from ..weights.sets import check_weight_vector
from ..weights.solvers import Solution
from .weighting import (
    NEGLIGIBLE_GAP,
    Lesson,
    NewLeaves,
    OwnRule,
    WeightedMean,
    Weighting,
    is_compact,
    is_regression,
    without_abstentions,
)

# The rows on which a level is fitted.


@dataclass(frozen=True, eq=False)
class Rows:
    X: np.ndarray  # (rows, features + n_appended)
    y: np.ndarray  # (rows,) positions in `classes`, or targets
    weight: np.ndarray  # (rows,) all positive
    sample_weight: np.ndarray  # (rows,) the same before the classes' weights
    groups: np.ndarray  # (rows,) rows of one group are never parted
    classes: np.ndarray  # The labels; none in regression.
    n_categories: np.ndarray  # (features + n_appended,) 0 for a numeric column
    X_target: np.ndarray  # Rows that pass through the levels without labels.
    n_appended: int = 0  # The last columns are the class vectors of the level before.

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def take(self, which: np.ndarray) -> "Rows":
        """Select some of the labelled rows."""
        fields = ("X", "y", "weight", "sample_weight", "groups")
        return replace(self, **{name: getattr(self, name)[which] for name in fields})

    def mean_target(self) -> np.ndarray:
        """Give the class shares or the mean; shape (outputs,)."""
        if not self.n_classes:
            return np.array([np.average(self.y, weights=self.weight)])
        totals = np.bincount(self.y, self.weight, self.n_classes)
        return totals / totals.sum()


# A fitted level of a cascade, and what it gives for new rows.


@dataclass(frozen=True, eq=False)
class Member:
    """One fold's forest, with the rule that turns its votes into a class vector.

    The rule must depend on the leaves' values alone, because packing renumbers leaves.
    """

    trees: Trees
    combine: Callable[[Votes], np.ndarray] | None = None  # None is the plain mean.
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

    def votes(self, X: np.ndarray, abstain: np.ndarray | None = None) -> Votes:
        return collect_votes(self.trees, X, abstain)

    def vectors(self, X: np.ndarray) -> np.ndarray:
        return self.read(self.votes(X))

    def read(self, votes: Votes) -> np.ndarray:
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
    carried: np.ndarray | None = None

    def vectors(self, X: np.ndarray) -> np.ndarray:
        """Average each forest's members on new rows; shape (rows, forests, outputs)."""
        out = np.zeros((len(X), len(self.forests), self.forests[0][0].trees.n_outputs))
        for f, members in enumerate(self.forests):
            for member in members:
                out[:, f] += member.vectors(X)
            out[:, f] /= len(members)
        return out

    def append(self, X: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Put this level's (rows, forests, outputs) vectors after the original features."""
        # Probabilities do not need float64, and images would take twice the room in it.
        dtype = np.float32 if vectors.shape[2] > 1 else np.float64
        kept = vectors if self.carried is None else vectors[:, :, self.carried]
        return np.hstack([X, kept.reshape(len(X), kept.shape[1] * kept.shape[2]).astype(dtype)])


def run_levels(levels: Sequence[Level], X: np.ndarray) -> np.ndarray:
    """Give the last level's (rows, forests, outputs) vectors."""
    vectors = levels[0].vectors(X)
    for before, level in pairwise(levels):
        vectors = level.vectors(before.append(X, vectors))
    return vectors


# The score by which a cascade chooses its depth.


def check_scoring(scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be a name or a scorer of scikit-learn; got {scoring!r}.")
    get_scorer(scoring)


def score_level(scoring: Any, vectors: np.ndarray, rows: Rows) -> float:
    """Score the mean of (rows, forests, outputs) vectors. Higher is better."""
    outputs = vectors.mean(axis=1)
    if scoring is None:
        return score_outputs(outputs, rows.y, rows.weight, rows.n_classes > 0)
    scorer = get_scorer(scoring)
    options = {"sample_weight": rows.sample_weight} if np.ptp(rows.sample_weight) else {}
    if rows.n_classes:
        in_play = outputs.any(axis=0) | (np.bincount(rows.y, minlength=rows.n_classes) > 0)
        shares = outputs[:, in_play] / outputs.sum(axis=1, keepdims=True)
        score = scorer(_Shares(rows.classes[in_play]), shares, rows.classes[rows.y], **options)
    else:
        score = scorer(_Numbers(), outputs, rows.y, **options)
    if np.isnan(score):
        raise ValueError(f"scoring={scoring!r} gives NaN on these rows, so no depth is best.")
    return float(score)


# A scorer wants a model to ask. These two take the answers as their input, and hand them back.
class _Shares(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, shares: np.ndarray) -> np.ndarray:
        return shares

    def predict(self, shares: np.ndarray) -> np.ndarray:
        return self.classes_[shares.argmax(axis=1)]


class _Numbers(RegressorMixin, BaseEstimator):
    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]


# A user's subclass of a forest inside a cascade, which must go through the subclass's methods.

PREDICTING = ("predict", "predict_proba", "predict_votes")


def has_own_methods(forest: Any) -> bool:
    return bool(overridden(forest, "fit", *PREDICTING))


def predicts_its_own_way(forest: Any) -> bool:
    """Tell whether the forest's class vector may be something other than its trees' mean."""
    return bool(
        overridden(forest, "predict_proba" if hasattr(forest, "predict_proba") else "predict")
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class SubclassMember(Member):
    """Trees that were fitted apart, and so have category codes of their own."""

    categorical: np.ndarray  # The positions of the columns that hold the cascade's codes.
    schema: Schema
    outputs: np.ndarray  # Where the forest's classes stand among the cascade's.
    forest: Any  # None, unless it predicts in its own way.

    def votes(self, X: np.ndarray, abstain: np.ndarray | None = None) -> Votes:
        if len(self.categorical) and len(X):
            X = self.schema.encode(_as_table(X, self.categorical))
        return collect_votes(self.trees, X, abstain)

    def vectors(self, X: np.ndarray) -> np.ndarray:
        if self.forest is None:
            return super().vectors(X)
        vectors = np.zeros((len(X), self.trees.n_outputs))
        if len(X):
            predict = getattr(self.forest, "predict_proba", self.forest.predict)
            vectors[:, self.outputs] = predict(_as_table(X, self.categorical)).reshape(len(X), -1)
        return vectors


def fit_subclass(
    unfitted: Any, rows: Rows, rng: np.random.RandomState, progress: Callable[[int], object]
) -> tuple[SubclassMember, Any]:
    """Call the forest's own ``fit`` on all of ``rows``; give it as a member, and as it is."""
    forest = deepcopy(unfitted)
    forest.splits = before_vectors(forest.splits, rows.n_appended)
    forest.random_state = rng
    categorical = np.flatnonzero(rows.n_categories)
    y = rows.classes[rows.y] if rows.n_classes else rows.y
    weights = {} if (rows.weight == 1).all() else {"sample_weight": rows.weight}
    forest.fit(_as_table(rows.X, categorical), y, **weights)
    forest.random_state = unfitted.random_state

    inside = fitted(forest)
    progress(len(inside.trees.roots))
    # A fold may lack a class.
    outputs = np.searchsorted(rows.classes, forest.classes_) if rows.n_classes else np.zeros(1, int)
    values = inside.trees.values
    values = values._replace(index=outputs[values.index].astype(np.uint32))
    member = SubclassMember(
        replace(inside.trees, values=values, n_outputs=max(rows.n_classes, 1)),
        categorical=categorical,
        schema=inside.schema,
        outputs=outputs,
        forest=forest if predicts_its_own_way(forest) else None,
    )
    return member, forest


def rows_seen(forest: Any, rows: Rows) -> np.ndarray:
    """Tell which trees drew which rows, if ``fit`` passed them on as they were; (trees, rows)."""
    inside = fitted(forest)
    leaves = inside.reach(_as_table(rows.X, np.flatnonzero(rows.n_categories)))
    try:
        return inside.count_draws(leaves).T > 0
    except ValueError as error:
        name = type(forest).__name__
        raise ValueError(
            f'{name}.fit changes its rows, so it needs folds, not cv="oob".'
        ) from error


def _as_table(X: np.ndarray, categorical: np.ndarray) -> Any:
    if not len(categorical):
        return X.copy()  # The subclass may change it.
    return pd.DataFrame(X).astype(dict.fromkeys(categorical.tolist(), "category"))


# Fitting one level, fold by fold, so that no row's vector comes from its own label.

Progress = Callable[[int], object]


class Streams(NamedTuple):
    """One forest's random numbers. A weighting must not change which trees are grown."""

    trees: np.random.RandomState
    weights: np.random.RandomState


@dataclass(frozen=True, eq=False)
class Classroom:
    """What the forests of one fold grow on."""

    rows: Rows
    columns: Columns  # Those of all `rows`, so that folds can share them.
    taught: np.ndarray  # (rows,) bool
    streams: list[Streams]  # One for each forest.

    @classmethod
    def of_all(cls, rows: Rows, n_forests: int, rng: np.random.RandomState) -> "Classroom":
        streams = [
            Streams(np.random.RandomState([seed, 0]), np.random.RandomState([seed, 1]))
            for seed in rng.randint(2**31 - 1, size=n_forests)
        ]
        columns = to_columns(rows.X, rows.n_categories)
        return cls(rows, columns, np.ones(len(rows.y), bool), streams)


# Given a level's rows and its number of forests, a teacher gives a function from the (rows,) mask
# of what a fold may see to that fold's classroom.
Teacher = Callable[[Rows, int, np.random.RandomState], Callable[[np.ndarray], Classroom]]


def plain_teacher(
    rows: Rows, n_forests: int, rng: np.random.RandomState
) -> Callable[[np.ndarray], Classroom]:
    """Teach each fold the rows that it may see, as they are."""
    whole = Classroom.of_all(rows, n_forests, rng)
    return lambda may_see: replace(whole, taught=may_see)


@dataclass(frozen=True, eq=False)
class LevelPlan:
    forests: list[Any]  # unfitted
    out_of_bag: bool
    weighting: Weighting | None
    teacher: Teacher


class FittedLevel(NamedTuple):
    level: Level
    vectors: np.ndarray  # (rows, forests, outputs)
    gains: np.ndarray  # (forests, columns) each forest's shares


def fit_level(
    plan: LevelPlan, rows: Rows, folds: Folds, rng: np.random.RandomState, progress: Progress
) -> FittedLevel:
    n_forests = len(plan.forests)
    members: list[list[Member]] = [[] for _ in plan.forests]
    vectors = np.zeros((len(rows.y), n_forests, max(rows.n_classes, 1)))
    gains = np.zeros((n_forests, rows.X.shape[1]))
    classroom_for = plan.teacher(rows, n_forests, rng)
    n_tests = folds.count_tests()
    if not n_tests.all():  # As with the first rows of a time series: nothing is known of them.
        vectors[n_tests == 0] = rows.take(folds.taught[0]).mean_target()
    for taught, held in folds:
        classroom = classroom_for(taught)
        X_held = rows.X if held.all() else rows.X[held]
        for f, forest in enumerate(plan.forests):
            streams = classroom.streams[f]
            member, abstain, own_gains = _grow(forest, classroom, plan, streams.trees, progress)
            own = _with_class_weights(forest, rows)
            exam = Exam(X_held, own.y[held], own.weight[held], own.groups[held], abstain)
            if plan.weighting is None:
                answers = exam.answers(member)
            elif plan.weighting.rows == "held-out":
                member, answers = _cross_fit(plan.weighting, member, exam, streams.weights)
            else:
                member = _learn_apart(plan.weighting, member, forest, classroom, streams.weights)
                answers = exam.answers(member)
            # A row that every tree saw gets the mean target, which says nothing of its own.
            answers[np.isnan(answers[:, 0])] = own.mean_target()
            members[f].append(member)
            vectors[held, f] += answers / n_tests[held, None]
            gains[f] += own_gains
    shares = np.array([own / (own.sum() or 1.0) for own in gains])
    return FittedLevel(Level(members), vectors, shares)


class Exam(NamedTuple):
    """The rows that get their class vectors from one fold's forest."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray
    abstain: np.ndarray | None  # Out of bag: which trees saw which rows.

    def answers(self, member: Member) -> np.ndarray:
        if self.abstain is None:
            return member.vectors(self.X)
        return member.read(member.votes(self.X, self.abstain))


def _grow(
    forest: Any,
    classroom: Classroom,
    plan: LevelPlan,
    rng: np.random.RandomState,
    progress: Progress,
) -> tuple[Member, np.ndarray | None, np.ndarray]:
    """Give a fold's forest, which rows its trees saw if that is needed, and its gains."""
    rows = classroom.rows
    if has_own_methods(forest):
        guest, forest = fit_subclass(forest, rows.take(classroom.taught), rng, progress)
        gains = forest.feature_importances_
        gains = gains if len(gains) == rows.X.shape[1] else np.zeros(rows.X.shape[1])
        return guest, rows_seen(forest, rows) if plan.out_of_bag else None, gains
    recipe = recipe_of(forest)
    recipe = replace(recipe, splits=before_vectors(recipe.splits, rows.n_appended))
    weight = _with_class_weights(forest, rows).weight * classroom.taught
    grown = recipe.grow(Sample(classroom.columns, rows.y, weight, rows.n_classes), rng, progress)
    return Member(grown.trees), grown.bags.seen() if plan.out_of_bag else None, grown.gains


def _with_class_weights(forest: Any, rows: Rows) -> Rows:
    if not rows.n_classes or forest.class_weight is None:
        return rows
    weight = weigh_classes(forest.class_weight, rows.classes, rows.y, rows.weight)
    return replace(rows, weight=np.maximum(weight, 1e-12 * weight.max()))


def teach(weighting: Weighting, member: Member, lesson: Lesson) -> Member:
    """Give the member with the rule that the weighting learns from the lesson."""
    votes = lesson.votes if is_compact(weighting.learn) else without_abstentions(lesson.votes)
    answer = weighting.learn(votes, lesson.y, lesson.weight / lesson.weight.mean(), lesson.rng)
    name = f"{type(weighting).__name__}.learn"
    solution = answer.solution if isinstance(answer, NewLeaves) else answer
    if isinstance(solution, Solution):
        negligible = solution.gap <= NEGLIGIBLE_GAP * max(1, abs(solution.value))
        member = replace(member, gap=solution.gap, converged=solution.converged or negligible)

    if isinstance(answer, NewLeaves):
        trees = replace(member.trees, values=answer.values)
        return replace(member, trees=trees, combine=answer.combine)
    if callable(answer):
        is_ours = is_compact(answer.__call__)
        theirs = OwnRule(answer, name, is_regression(lesson.votes, lesson.y))
        return replace(member, combine=answer if is_ours else theirs)
    weights = check_weight_vector(answer, lesson.votes.n_trees, name)
    if not weights.any():
        raise ValueError(f"{name} returned weights that are all zero.")
    if abs(weights.sum() - 1) > 1e-9:
        weights /= weights.max()  # So that the sum cannot overflow.
        weights /= weights.sum()
    return replace(member, combine=WeightedMean(weights) if np.ptp(weights) else None)


def _learn_apart(
    weighting: Weighting,
    member: Member,
    forest: Any,
    classroom: Classroom,
    rng: np.random.RandomState,
) -> Member:
    """Learn from rows other than the held-out ones: the target's, or those that grew the trees."""
    if weighting.rows == "training":
        rows = _with_class_weights(forest, classroom.rows).take(classroom.taught)
        return teach(weighting, member, Lesson(member.votes(rows.X), rows.y, rows.weight, rng))
    X = classroom.rows.X_target
    if len(X) == 0:
        return member
    return teach(weighting, member, Lesson(member.votes(X), None, np.ones(len(X)), rng))


def _cross_fit(
    weighting: Weighting, member: Member, exam: Exam, rng: np.random.RandomState
) -> tuple[Member, np.ndarray]:
    """Learn from all held-out rows, but give each half of them what the other half taught."""
    votes: Votes = member.votes(exam.X, exam.abstain)
    voted = np.asarray((votes.leaves >= 0).any(axis=0))

    def learn(which: np.ndarray) -> Member:
        which = which & voted
        if not which.any():
            return member
        lesson = Lesson(votes[which], exam.y[which], exam.weight[which], rng)
        return teach(weighting, member, lesson)

    first: np.ndarray = deal(exam.y, exam.groups, 2, rng) == 0
    vectors = np.full((len(exam.y), votes.n_outputs), np.nan)
    for half in (first, ~first):
        if (half & voted).any():
            vectors[half & voted] = learn(~half).read(votes[half & voted])
    return learn(voted), vectors


MAX_CELLS = 2**27  # In one copy of a level's class vectors.


@dataclass(frozen=True)
class Depth:
    """When to stop. `DeepForestClassifier` describes the fields."""

    max_levels: int
    patience: int | None = None
    validation_fraction: float | None = None
    scoring: Any = None

    def __post_init__(self) -> None:
        check_scoring(self.scoring)
        check_count("max_levels", self.max_levels)
        if self.patience is not None:
            check_count("patience", self.patience)
        fraction = self.validation_fraction
        if fraction is not None and not (isinstance(fraction, float) and 0 < fraction < 1):
            raise ValueError(f"validation_fraction must be between 0 and 1; got {fraction!r}.")


class GrownCascade(NamedTuple):
    levels: list[Level]  # Those kept.
    vectors: np.ndarray  # (rows, forests, outputs) from the last of them
    importances: np.ndarray  # (features,)
    scores: list[float]  # One for each level that was grown.


def grow_cascade(
    plan: LevelPlan,
    depth: Depth,
    rows: Rows,
    folding: Folding,
    rng: np.random.RandomState,
    verbose: int,
) -> GrownCascade:
    """Grow levels on all the rows, after choosing their number on some of them if asked to."""
    fraction = depth.validation_fraction
    if fraction is None:
        return _grow_levels(plan, depth, rows, folding, None, rng, verbose)
    place = deal(rows.y, rows.groups, len(rows.y), rng)
    held = np.floor((place + 1) * fraction) > np.floor(place * fraction)
    if not held.any():
        raise ValueError(f"validation_fraction={fraction} of {len(held)} rows leaves none.")
    rest, validation = rows.take(~held), rows.take(held)
    trial = _grow_levels(plan, depth, rest, folding.take(~held), validation, rng, verbose)
    final = _grow_levels(plan, Depth(len(trial.levels)), rows, folding, None, rng, verbose)
    return final._replace(scores=trial.scores)


def _grow_levels(
    plan: LevelPlan,
    depth: Depth,
    rows: Rows,
    folding: Folding,
    validation: Rows | None,
    rng: np.random.RandomState,
    verbose: int,
) -> GrownCascade:
    folds = folding.folds(rows.y, rng).teaching_all()
    tested = folds.count_tests() > 0
    scored = validation or (rows if tested.all() else rows.take(tested))
    _check_size(rows, len(plan.forests))
    n_trees = sum(check_n_trees(forest.n_estimators) for forest in plan.forests)
    present = np.unique(rows.y) if rows.n_classes else np.zeros(1, int)
    levels: list[Level] = []
    scores: list[float] = []
    credit = np.empty((0, rows.X.shape[1]))
    current = rows
    while True:
        total = n_trees * len(folds)
        name = f"Level {len(levels) + 1}"
        with ProgressBar(total=total, desc=name, unit="tree", disable=not verbose) as bar:
            level, vectors, gains = fit_level(plan, current, folds, rng, bar.update)
            if len(present) < rows.n_classes:
                level = replace(level, carried=present)
            levels.append(level)
            answers = run_levels(levels, validation.X) if validation else vectors[tested]
            scores.append(score_level(depth.scoring, answers, scored))
            bar.set_postfix(score=f"{scores[-1]:.4f}")
        credit = _pass_back(gains, credit, len(present))

        if depth.patience is None or np.argmax(scores) == len(scores) - 1:
            importances = credit.sum(axis=0) / (credit.sum() or 1.0)
            best = GrownCascade(levels.copy(), vectors, importances, scores)
        n_idle = len(levels) - len(best.levels)
        if len(levels) == depth.max_levels or n_idle == depth.patience:
            return best

        n_appended = len(plan.forests) * len(present)
        current = replace(
            rows,
            X=level.append(rows.X, vectors),
            X_target=level.append(rows.X_target, level.vectors(current.X_target)),
            n_categories=np.append(rows.n_categories, np.zeros(n_appended, np.int64)),
            n_appended=n_appended,
        )


def _pass_back(gains: np.ndarray, credit: np.ndarray, n_outputs: int) -> np.ndarray:
    """Credit a class vector's gain to the original columns on which its forest relied.

    ``credit`` and the result are (forests, features), for the level before and for this one.
    """
    n_before, n_features = credit.shape
    by_forest = gains[:, n_features:].reshape(len(gains), n_before, n_outputs).sum(axis=2)
    return gains[:, :n_features] + by_forest @ credit


def _check_size(rows: Rows, n_forests: int) -> None:
    cells = len(rows.y) * n_forests * rows.n_classes
    if cells > MAX_CELLS:
        raise MemoryError(
            f"The class vectors of {len(rows.y)} rows, {n_forests} forests and "
            f"{rows.n_classes} classes take {cells / 2**27:.1f} GiB a copy, and a level needs "
            "several copies. Use a plain forest, or fewer rows or classes."
        )
