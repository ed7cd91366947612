import numpy as np
import pytest

from dfresearch import DeepForestClassifier, ForestClassifier, ForestRegressor, pack
from dfresearch import splits as s
from dfresearch.trees.storage import LAYOUTS

SPLITS = [
    s.Axis(),
    s.CompletelyRandom(),
    s.Oblique(),
    s.SparseOblique(),
    s.Patch((3, 3)),
    s.Graph(3),
]


def descend(table, X):
    """Yield each node of a described tree with the rows that reach it and those that say yes."""
    reach = {0: np.arange(len(X))}
    for node in table.itertuples():
        rows, yes = reach[node.Index], None
        if node.leaf < 0:
            z = X[rows][:, list(node.features)] @ node.weights
            yes = np.where(np.isnan(z), node.missing == node.yes, z <= node.threshold)
            reach[node.yes], reach[node.no] = rows[yes], rows[~yes]
        yield node, rows, yes


@pytest.mark.parametrize("classes", [0, 2, 26])
@pytest.mark.parametrize(("leaf", "gaps"), [(1, 0), (4, 0), (1, 0.1)])
def test_splits_are_the_best_and_leaves_hold_in_bag_means(classes, leaf, gaps):
    rng, n = np.random.default_rng(0), 1200
    X = np.c_[rng.normal(size=n), rng.standard_cauchy(n), rng.poisson(3, n), rng.random(n) < 0.1]
    y = X[:, 0] + X[:, 2] + rng.normal(size=n)
    y = y.argsort().argsort() * classes // n if classes else y
    X[rng.random(X.shape) < gaps] = np.nan
    w = rng.uniform(0.5, 2, n)
    make = ForestClassifier if classes else ForestRegressor
    drawn = leaf > 1  # A bootstrap uses the weights up in its draws.
    model = make(1, max_features=None, min_samples_leaf=leaf, bootstrap=drawn, random_state=0)
    model.fit(X, y, w)
    w = model.bootstrap_counts()[:, 0] if drawn else w
    sums = np.c_[w, w[:, None] * (np.eye(classes)[y] if classes else y[:, None])][w > 0]
    X = X[w > 0]

    def purity(part):
        return (part[..., 1:] ** 2).sum(axis=-1) / part[..., 0]

    for node, rows, yes in descend(model.describe(), X):
        total = sums[rows].sum(axis=0)
        if yes is None:
            np.testing.assert_allclose(node.value, total[1:] / total[0], atol=1e-6)
            assert len(rows) >= leaf
            continue
        cuts = [x <= np.unique(x)[:, None] for x in X[rows].T]
        cuts += [cut | np.isnan(x) for cut, x in zip(cuts, X[rows].T, strict=True)]
        cuts = np.vstack([yes, *cuts])
        left = cuts[np.minimum(cuts.sum(axis=1), (~cuts).sum(axis=1)) >= leaf] @ sums[rows]
        scores = purity(left) + purity(total - left)
        assert scores[0] == pytest.approx(scores.max(), rel=1e-9)


@pytest.mark.parametrize("splits", SPLITS, ids=repr)
def test_a_naive_walk_reaches_the_same_leaves(splits):
    X, new = np.random.default_rng(0).normal(size=(2, 150, 9))
    model = ForestClassifier(1, splits, random_state=0).fit(X, X[:, 0] > X[:, 4])
    leaves = model.apply(new)[:, 0]
    for node, rows, yes in descend(model.describe(), new):
        assert yes is not None or (leaves[rows] == node.leaf).all()


@pytest.mark.parametrize("make", [ForestClassifier, ForestRegressor, DeepForestClassifier])
@pytest.mark.parametrize("splits", SPLITS, ids=repr)
def test_neither_packing_nor_threads_change_an_answer(make, splits):
    X, new = np.random.default_rng(0).normal(size=(2, 60, 9))
    extra = {"max_levels": 2, "patience": None} if make is DeepForestClassifier else {}
    one, two = (
        make(3, splits, n_jobs=n, random_state=0, **extra).fit(X, X[:, :3].argmax(axis=1))
        for n in (1, 2)
    )
    method = "predict" if make is ForestRegressor else "predict_proba"
    for other in [two, *(pack(one, layout) for layout in LAYOUTS)]:
        np.testing.assert_array_equal(getattr(other, method)(new), getattr(one, method)(new))
