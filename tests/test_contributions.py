"""Contributions, against Shapley's formula, a walk down `describe`, and hand-worked trees."""

import pickle
from dataclasses import replace
from itertools import combinations
from math import comb

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError

from dfresearch import DeepForestClassifier, ForestClassifier, ForestRegressor, TreeClassifier, pack
from dfresearch.importance import contributions
from dfresearch.splits import (
    Axis,
    CompletelyRandom,
    Graph,
    Oblique,
    Patch,
    Projections,
    SparseOblique,
)

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(150, 9)), rng.normal(size=(7, 9))
TARGET = X[:, 1] + X[:, 3] * X[:, 5]
LABELS = np.array(["low", "mid", "top"])[np.digitize(TARGET, [-0.6, 0.6])]
WEIGHT = rng.choice([0, 0.5, 1, 3], len(X))
GAPPY = np.where(rng.random(X.shape) < 0.2, np.nan, X)
TABLE = pd.DataFrame(
    {
        "size": GAPPY[:, 1],
        "town": np.where(np.isnan(GAPPY[:, 0]), None, (X[:, 3] * 2).round().astype(int) % 5),
        "grade": pd.cut(X[:, 5], [-9, -0.5, 0.5, 9], labels=["c", "b", "a"]),
        "kind": np.where(TARGET > 0, "up", "down"),
    }
).astype({"town": "category"})
SUMS = [Oblique(), SparseOblique(), Patch((3, 3)), Graph(3), Projections(rng.normal(size=(5, 9)))]


def total(parts):
    return parts.baseline + parts.values.sum(axis=1)


class NaiveTree:
    """One tree, read from `describe`, with the training draws counted in each node."""

    def __init__(self, forest, tree, train, weight=1):
        self.nodes = list(forest.describe(tree).itertuples())
        drawn = forest.bootstrap_counts()[:, tree] * weight
        self.in_leaf = np.bincount(forest.apply(train)[:, tree], drawn)

    def weight(self, at):
        node = self.nodes[at]
        if node.leaf >= 0:
            return self.in_leaf[node.leaf]
        return self.weight(node.yes) + self.weight(node.no)

    def child(self, node, row):
        value = row.iloc[node.features[0]]
        if pd.isna(value):
            return node.missing
        if " in {" in node.question:
            return (
                node.yes if str(value) in node.question[:-1].split("{")[1].split(", ") else node.no
            )
        if row.index[node.features[0]] == "grade":
            value = "cba".index(value)
        return node.yes if value <= node.threshold else node.no

    def expect(self, row, known, at=0):
        node = self.nodes[at]
        if node.leaf >= 0:
            return node.value
        if node.features[0] in known:
            return self.expect(row, known, self.child(node, row))
        below = [self.weight(k) * self.expect(row, known, k) for k in (node.yes, node.no)]
        return sum(below) / self.weight(at)

    def shapley(self, row):
        p = len(row)
        sets = [frozenset(known) for size in range(p + 1) for known in combinations(range(p), size)]
        worth = {known: self.expect(row, known) for known in sets}
        return [
            sum((worth[s | {f}] - worth[s]) / (p * comb(p - 1, len(s))) for s in sets if f not in s)
            for f in range(p)
        ]

    def path(self, row):
        values, node = np.zeros((len(row), len(self.expect(row, ())))), self.nodes[0]
        while node.leaf < 0:
            child = self.child(node, row)
            values[node.features[0]] += self.expect(row, (), child) - self.expect(
                row, (), node.Index
            )
            node = self.nodes[child]
        return values


@pytest.mark.parametrize("method", ["shapley", "path"])
@pytest.mark.parametrize(
    ("make", "y", "weight", "options"),
    [
        (ForestRegressor, TARGET, None, {}),
        (ForestRegressor, TARGET, WEIGHT, {"bootstrap": False}),
        (ForestClassifier, LABELS, WEIGHT, {}),
        (ForestClassifier, LABELS, None, {"splits": CompletelyRandom(), "voting": "hard"}),
    ],
)
def test_values_follow_their_definition_with_categories_and_gaps(method, make, y, weight, options):
    forest = make(3, max_depth=5, random_state=0, **options).fit(TABLE, y, weight)
    factor = 1 if forest.bootstrap else weight
    trees = [NaiveTree(forest, tree, TABLE, factor) for tree in range(3)]
    assert any(" in {" in node.question for tree in trees for node in tree.nodes)
    rows = pd.concat([TABLE[:4], TABLE[TABLE.town.isna()][:1], TABLE[TABLE["size"].isna()][:1]])
    expected = [[getattr(tree, method)(row) for tree in trees] for _, row in rows.iterrows()]
    parts = contributions(forest, rows, method=method)
    assert abs(np.atleast_3d(parts.values) - np.mean(expected, axis=1)).max() < 1e-6
    assert parts.names == list(TABLE) and parts.method == method


@pytest.mark.parametrize("splits", [Axis(), Axis("random"), CompletelyRandom(), *SUMS], ids=repr)
def test_the_parts_add_up_to_the_prediction_for_every_kind_of_split(splits):
    train = X if isinstance(splits, Oblique) else GAPPY
    rows = np.vstack([NEW, train[:20]])
    forest = ForestClassifier(8, splits, random_state=0).fit(train, LABELS, WEIGHT)
    parts = contributions(forest, rows)
    assert parts.values.shape == (27, 9, 3) and parts.names == list(range(9))
    assert parts.method == ("path" if splits in SUMS else "shapley")
    assert abs(total(parts) - forest.predict_proba(rows)).max() < 1e-12
    assert np.allclose(contributions(forest, rows[3:4]).values, parts.values[3:4])
    forest = ForestRegressor(8, splits, bootstrap=False, random_state=0).fit(train, TARGET)
    parts = contributions(forest, rows)
    assert parts.values.shape == (27, 9) and parts.baseline == pytest.approx(TARGET.mean())
    assert abs(total(parts) - forest.predict(rows)).max() < 1e-12


@pytest.mark.parametrize("splits", [Axis(), SparseOblique()], ids=repr)
def test_an_unseen_category_is_explained_as_a_gap(splits):
    table = TABLE.assign(other=X[:, 3])
    forest = ForestRegressor(8, splits, random_state=0).fit(table, TARGET)
    unseen, gaps = (table[:3].assign(kind=["up", kind, kind]) for kind in ("sideways", None))
    parts = contributions(forest, unseen)
    assert np.array_equal(parts.values, contributions(forest, gaps).values)
    assert np.allclose(total(parts), forest.predict(unseen))
    assert parts.rows.kind.isna().tolist() == [False, True, True]


def test_a_sum_credits_the_columns_that_pushed_the_row_and_a_gap_takes_all():
    rows = np.array([[2.0, 2, 5], [-2, -2, 5]])
    splits = Projections(np.array([[1.0, 1, 0]]))
    stump = ForestRegressor(1, splits, bootstrap=False).fit(rows, [10, -10])  # x0 + x1 > 0
    asked = [[3, 0, 9], [3, -1, 9], [1, 2, 9], [-1, -3, 9], [0, 0, 9]]
    expected = [[10, 0, 0], [10, 0, 0], [2, 8, 0], [-1, -9, 0], [-5, -5, 0]]
    assert np.allclose(contributions(stump, asked).values, expected)
    assert np.allclose(abs(contributions(stump, [[3, np.nan, 9]]).values), [[0, 10, 0]])


@pytest.mark.parametrize("splits", [Oblique(), SparseOblique(), Patch((6,))], ids=repr)
def test_sums_recover_the_terms_of_a_linear_target_wherever_its_zero_is(splits):
    rows = np.random.default_rng(1).normal(size=(600, 6))
    terms = rows * [0, 3, -2, 0, 0, 0]
    moved = rows + 100 if isinstance(splits, Patch) else (rows + 100) * np.logspace(-9, 9, 6)
    forest = ForestRegressor(20, splits, random_state=0).fit(moved[:500], terms[:500].sum(axis=1))
    values = contributions(forest, moved[500:]).values
    assert np.linalg.norm(values - terms[500:]) < 0.45 * np.linalg.norm(terms[500:])


@pytest.mark.parametrize("method", ["shapley", "path"])
def test_trees_without_splits_and_awkward_values(method):
    tree = TreeClassifier().fit(X, np.zeros(len(X)))
    parts = contributions(tree, NEW, method=method)
    assert parts.baseline == [1] and not parts.values.any()
    close = np.array([[1.0], [np.nextafter(1, 2)], [1e30], [1e200]])
    for rows in (close, np.arange(4, dtype=np.uint8)[:, None]):
        forest = ForestRegressor(30, random_state=0).fit(rows, [0, 1, 2, 3])
        assert np.allclose(total(contributions(forest, rows, method=method)), forest.predict(rows))


def test_shapley_values_are_exact_on_a_path_of_64_columns():
    rows = np.vstack([1 - np.eye(64), np.ones(64)])
    weight = np.linspace(1, 9, 65)
    forest = ForestRegressor(1, bootstrap=False).fit(rows, np.arange(65) == 64, weight)
    parts = contributions(forest, rows)
    assert parts.method == "shapley" and abs(total(parts) - forest.predict(rows)).max() < 1e-12
    assert forest.describe().depth.max() == 64
    # Knowing a column divides the chance of reaching that leaf by its share at that node.
    tree, at, shares = NaiveTree(forest, 0, rows, weight), 0, {}
    while (node := tree.nodes[at]).leaf < 0:
        shares[node.features[0]], at = tree.weight(node.no) / tree.weight(at), node.no
    for column, share in shares.items():
        # The coefficient of degree k adds up the sets of k other columns that are known.
        sets = np.poly([-other for f, other in shares.items() if f != column])[::-1]
        exact = (1 - share) * sum(s / (64 * comb(63, k)) for k, s in enumerate(sets))
        assert parts.values[-1, column] == pytest.approx(exact, abs=1e-7)


@pytest.mark.parametrize("splits", [Axis(), SparseOblique()], ids=repr)
def test_many_rows_are_explained_as_each_is_alone_on_any_number_of_threads(splits):
    forest = ForestRegressor(300, splits, max_depth=2, n_jobs=2, random_state=0).fit(X, TARGET)
    values = contributions(forest, np.tile(NEW, (600, 1))).values
    assert np.allclose(values, np.tile(contributions(forest, NEW).values, (600, 1)), atol=1e-14)


def test_images_keep_their_axes_and_threads_change_nothing():
    forest = ForestClassifier(5, Patch((3, 3)), random_state=0).fit(X.reshape(-1, 3, 3), LABELS)
    expected = contributions(forest, NEW).values
    values = contributions(forest.set_params(n_jobs=2), NEW.reshape(-1, 3, 3)).values
    assert np.array_equal(values, expected)


def test_the_frame_and_the_plot_show_the_chosen_row_and_class():
    forest = ForestClassifier(5, random_state=0).fit(TABLE, LABELS)
    rows = TABLE[10:14]
    parts = pickle.loads(pickle.dumps(contributions(forest, rows)))
    expected = pd.DataFrame(parts.values[:, :, 2], rows.index, rows.columns)
    assert parts.to_frame("top").equals(expected)
    ax = parts.plot(1, "top", n_columns=2)
    plt.close(ax.figure)
    largest = expected.iloc[1].abs().nlargest(2).index
    first, _, rest = (label.get_text() for label in ax.get_yticklabels())
    assert first.startswith(largest[0]) and rest == "2 other columns"
    assert np.allclose([bar.get_width() for bar in ax.patches[:2]], expected.iloc[1][largest])
    assert ax.patches[0].get_x() == pytest.approx(parts.baseline[2])
    end = ax.patches[-1].get_x() + ax.patches[-1].get_width()
    assert end == pytest.approx(forest.predict_proba(rows)[1, 2])
    ax = parts.plot(-1)
    plt.close(ax.figure)
    assert ax.get_xlabel().endswith(forest.predict(rows)[-1])
    for call, words in [(parts.to_frame, "label must be one of"), (lambda: parts.plot(4), "row")]:
        with pytest.raises(ValueError, match=words):
            call()


def test_a_regressors_plot_ends_at_its_prediction():
    forest = ForestRegressor(3, random_state=0).fit(X, TARGET)
    ax = contributions(forest, NEW).plot()
    plt.close(ax.figure)
    assert sum(bar.get_width() for bar in ax.patches) + ax.patches[0].get_x() == pytest.approx(
        forest.predict(NEW)[0]
    )


def test_bad_requests_name_their_cause():
    class Doubled(ForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    forest, old = (ForestRegressor(2, Oblique()).fit(X, TARGET) for _ in range(2))
    old._trees = replace(old._trees, leaf_weights=None)
    for model, rows, method, error, words in [
        (forest, NEW, "shapley", ValueError, 'sum of columns. Use method="path"'),
        (forest, NEW, "exact", ValueError, "method"),
        (forest, NEW[:, :2], "auto", ValueError, "2 features"),
        (old, NEW, "auto", ValueError, "Fit it again"),
        (pack(forest), NEW, "auto", TypeError, "give the original"),
        (ForestRegressor(), NEW, "auto", NotFittedError, "not fitted"),
        (DeepForestClassifier(), NEW, "auto", TypeError, "got DeepForestClassifier"),
        (RandomForestRegressor(), NEW, "auto", TypeError, "got RandomForestRegressor"),
        (Doubled(2).fit(X, TARGET), NEW, "auto", TypeError, "its own predict"),
    ]:
        with pytest.raises(error, match=words):
            contributions(model, rows, method=method)


def test_contributions_too_large_for_memory_are_refused_with_their_size():
    rows = np.zeros((10**5, 1000), np.uint8)
    tree = TreeClassifier().fit(rows[:4000], np.arange(4000) // 2)
    with pytest.raises(MemoryError, match="100000 by 1000 by 2000 contributions"):
        contributions(tree, rows)
