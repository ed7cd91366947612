"""What long tables take for speed must give what the plain ways give."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dfresearch import ForestClassifier, ForestRegressor, datasets, pack
from dfresearch.splits import Axis, SparseOblique
from dfresearch.trees.columns import LONG, NO_CODES, Columns
from dfresearch.trees.predict import MANY_ROWS, MOST_ROWS


@pytest.mark.parametrize("n_classes", [0, 2, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranked_columns_give_scikit_learns_splits(n_classes, dtype):
    rng = np.random.default_rng(n_classes)
    # Multiples of 1/64 keep clear of the least gap that scikit-learn will split.
    X = np.round(np.c_[rng.normal(size=(LONG, 2)), rng.standard_cauchy(LONG)] * 6400) / 64
    X = np.c_[X + (dtype == np.float64) * 1e-9, rng.integers(9, size=LONG)].astype(dtype)
    assert NO_CODES not in Columns(X, np.zeros(4, int)).codes.slot
    signal = X[:, 0] + np.clip(X[:, 2], -300, 300) + 30 * X[:, 3] + 90 * rng.normal(size=LONG)
    y = pd.qcut(signal, n_classes, labels=False) if n_classes else signal
    weight = rng.random(LONG)  # With large leaves, this makes every best split unique.
    shared = {"min_samples_leaf": 25, "max_features": None}
    ours = (ForestClassifier if n_classes else ForestRegressor)(1, bootstrap=False, **shared)
    theirs = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**shared)
    method = "predict_proba" if n_classes else "predict"
    answers = [getattr(model.fit(X, y, weight), method)(X) for model in (ours, theirs)]
    np.testing.assert_allclose(*answers, atol=1e-9)


def test_a_rare_class_inside_the_last_code_is_cut_off_exactly():
    x = np.random.default_rng(0).permutation(LONG)[:, None] + 0.5
    tree = ForestClassifier(1, bootstrap=False).fit(x, x[:, 0] > LONG - 3).describe()
    assert tree.threshold.dropna().tolist() == [LONG - 3]


@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_small_integers_grow_the_same_trees_with_and_without_codes(min_samples_leaf):
    letter = datasets.load_letter()
    X, y = np.asarray(letter.X[:3000], np.uint8), letter.y[:3000]
    forest = ForestClassifier(3, min_samples_leaf=min_samples_leaf, random_state=0)
    leaves = []
    for shift, has_codes in [(0, True), (200, False)]:  # Large bytes are taken for pixels.
        slots = Columns(X + shift, np.zeros(16, int)).codes.slot
        assert ((slots != NO_CODES) == has_codes).all()
        leaves.append(forest.fit(X + shift, y).apply(np.asarray(letter.X_test, np.uint8) + shift))
    np.testing.assert_array_equal(*leaves)


@pytest.mark.parametrize("splits", [Axis(), Axis("random"), SparseOblique()], ids=repr)
def test_many_rows_together_reach_the_leaves_that_few_do(splits):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)).round(1)).add_prefix("x")
    X = X.assign(**{f"c{k}": pd.Categorical(rng.integers(k, size=3000)) for k in (3, 64, 200)})
    y = X.x0 + X.x1 + X.c64.cat.codes % 2 + X.c200.cat.codes % 3 > 1.5
    X = X.mask(rng.random(X.shape) < 0.05)

    forest = ForestClassifier(30, splits, random_state=0).fit(X, y)
    assert 500 < MANY_ROWS <= len(X)
    for answer in (forest.apply, pack(forest).predict_proba):
        in_parts = np.vstack([answer(X[i : i + 500]) for i in range(0, 3000, 500)])
        np.testing.assert_array_equal(answer(X), in_parts)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_table_of_several_blocks_gets_the_votes_that_its_parts_do(dtype):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 256, (MOST_ROWS + 3, 4)).astype(dtype)
    forest = ForestRegressor(3, max_depth=5, random_state=0).fit(X[:900], rng.random(900))
    for answer in (forest.predict, forest.predict_votes):
        in_parts = np.concatenate([answer(part) for part in np.array_split(X, 40)])
        np.testing.assert_array_equal(answer(X), in_parts)


@pytest.mark.parametrize("kind", ["category", "string", object])
def test_one_row_is_read_as_it_is_among_others(kind):
    adult = datasets.load_adult()
    X = adult.X[:200].astype(dict.fromkeys(adult.X.select_dtypes("category"), kind))
    X = X.assign(age=X.age.astype("Int64").mask(X.age > 55), tall=X.age > 30)
    forest = ForestClassifier(10, random_state=0).fit(X, adult.y[:200])
    singly = [forest.predict_proba(X[i : i + 1])[0] for i in range(len(X))]
    np.testing.assert_array_equal(singly, forest.predict_proba(X))
    with pytest.raises(ValueError, match="'sex' held categories"):
        forest.predict(X[:1].assign(sex=1))
    with pytest.raises(ValueError, match="'age' held numbers"):
        forest.predict(X[:1].assign(age="old"))


def test_packed_trees_store_equal_sets_of_categories_once():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(4, size=(2000, 6)), rng.integers(2, size=2000)
    X = pd.DataFrame(codes).astype("category").mask(rng.random(codes.shape) < 0.05)
    forest = ForestClassifier(10, random_state=0).fit(X, y)
    n_questions = sum((forest.describe(tree).leaf < 0).sum() for tree in range(10))
    packed = pack(forest)
    assert len(pickle.dumps(packed)) < 17 * n_questions  # A node alone takes 15 bytes.
    for model in (packed, pack(packed, "breadth-first"), pack(forest, "depth-first")):
        for rows in (X, X[:100]):
            np.testing.assert_array_equal(model.predict_proba(rows), forest.predict_proba(rows))
