"""Proximities, outlier scores and embeddings, against dense versions of their definitions."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import NotFittedError

from dfresearch import DeepForestClassifier, ForestClassifier, ForestRegressor, checks
from dfresearch.proximity import embed, matrix, outlier_scores, proximities
from dfresearch.splits import Axis, CompletelyRandom, Graph, Oblique, Patch, SparseOblique

SPLITS = [Axis(), CompletelyRandom(), Oblique(), SparseOblique(), Patch((3, 3)), Graph(3)]
KINDS = ["classic", "oob", "gap"]
rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(120, 9)), rng.normal(size=(15, 9))
Y = np.digitize(X[:, 1] + X[:, 3], [-0.6, 0.6])
WEIGHT = rng.choice([0, 0.5, 1, 3], len(Y))


@pytest.fixture(scope="module")
def forest():
    return ForestClassifier(40, min_samples_leaf=2, random_state=0).fit(X, Y)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK", 2000)


def naive(forest, kind, new=None):
    counts = forest.bootstrap_counts()
    meet = forest.apply(X if new is None else new)[:, None] == forest.apply(X)
    unseen = (counts == 0 if new is None else np.ones((len(new), counts.shape[1]), bool))[:, None]
    if kind == "classic":
        return meet.mean(axis=2)
    if kind == "oob":
        both = unseen & (counts == 0)
        return (meet & both).sum(axis=2) / np.maximum(both.sum(axis=2), 1)
    shares = meet * counts / (meet * counts).sum(axis=1, keepdims=True)
    return (shares * unseen).sum(axis=2) / unseen.sum(axis=2)


@pytest.mark.parametrize("new", [None, NEW])
@pytest.mark.parametrize("kind", KINDS)
def test_proximities_follow_their_definitions(forest, kind, new):
    assert np.allclose(proximities(forest, X, new, kind=kind).toarray(), naive(forest, kind, new))


@pytest.mark.parametrize("splits", SPLITS, ids=repr)
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_gap_times_the_labels_is_the_forests_prediction(splits, weight):
    shared = {"min_samples_leaf": 4, "oob_score": True, "random_state": 0}
    forest = ForestClassifier(100, splits, class_weight={0: 2}, **shared).fit(X, Y, weight)
    labels = np.eye(3)[Y]
    assert abs(proximities(forest, X) @ labels - forest.oob_decision_function_).max() < 1e-12
    assert abs(proximities(forest, X, NEW) @ labels - forest.predict_proba(NEW)).max() < 1e-12
    forest = ForestRegressor(40, splits, max_samples=0.5, **shared).fit(X, X[:, 1], weight)
    assert abs(proximities(forest, X) @ X[:, 1] - forest.oob_prediction_).max() < 1e-12


@pytest.mark.parametrize("k", [1, 7, 500])
@pytest.mark.parametrize("new", [None, NEW])
@pytest.mark.parametrize("kind", KINDS)
def test_nearest_keeps_the_largest_but_not_the_row_itself(forest, kind, new, k):
    full = proximities(forest, X, new, kind=kind).toarray()
    if new is None:
        np.fill_diagonal(full, 0)
    np.put_along_axis(full, np.argsort(-full, kind="stable")[:, k:], 0, axis=1)
    nearest = proximities(forest, X, new, kind=kind, n_neighbors=k)
    assert np.array_equal(nearest.toarray(), full) and nearest.nnz == np.count_nonzero(full)


def clean_classes(n_rows, n_informative=4, n_wrong=0):
    """Three classes, sorted, that lie far apart in the first few of four columns."""
    labels = np.arange(n_rows) * 3 // n_rows
    rows = np.random.default_rng(0).normal(size=(n_rows, 4))
    rows[:, :n_informative] += 30 * labels[:, None]
    labels[:n_wrong] = 1
    return rows, labels


@pytest.fixture(scope="module", params=[(4, 0), (1, 0), (4, 3)], ids=["clean", "noisy", "wrong"])
def crowded(request):
    rows, labels = clean_classes(900, *request.param)
    weight = np.resize([1, 1, 0, 1.5], len(rows))
    return ForestClassifier(40, random_state=0).fit(rows, labels, weight), rows, labels, weight


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_nearest_in_large_leaves_breaks_ties_by_position(crowded, kind, is_new):
    forest, rows, _, _ = crowded
    new = rows[::3] + 0.5 if is_new else None
    for k in (4, 320):
        full = proximities(forest, rows, new, kind=kind).toarray()
        if not is_new:
            np.fill_diagonal(full, 0)
        np.put_along_axis(full, np.argsort(-full, kind="stable")[:, k:], 0, axis=1)
        nearest = proximities(forest, rows, new, kind=kind, n_neighbors=k)
        assert np.array_equal(nearest.toarray(), full) and nearest.nnz == np.count_nonzero(full)


@pytest.mark.parametrize("kind", KINDS)
def test_outlier_scores_in_large_leaves_follow_their_definition(crowded, kind, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK", 2**15)
    forest, rows, labels, weight = crowded
    near = proximities(forest, rows, kind=kind).toarray() * (labels[:, None] == labels)
    np.fill_diagonal(near, 0)
    own, scores = labels == 2, outlier_scores(forest, rows, labels, kind=kind)
    raw = 1 / (near[own] ** 2 @ (weight > 0))
    centred = raw - np.median(raw[weight[own] > 0])
    # Twins make the median deviation zero, so the two are compared up to a factor.
    assert np.allclose(scores[own] / (scores[own].std() or 1) * centred.std(), centred, atol=1e-12)


def test_clean_classes_do_not_make_every_pair_of_rows_meet(monkeypatch):
    rows, labels = clean_classes(4500)
    forest = ForestClassifier(30, random_state=0).fit(rows, labels)
    n_meetings, plain = [], matrix.Product.rows

    def counted(product, some):
        n_meetings.append(product.meetings[some].sum())
        return plain(product, some)

    monkeypatch.setattr(matrix.Product, "rows", counted)
    nearest = proximities(forest, rows, kind="classic", n_neighbors=10).tocoo()
    assert nearest.nnz == 45000 and np.array_equal(labels[nearest.row], labels[nearest.col])
    for kind in ("gap", "classic"):
        assert np.isfinite(outlier_scores(forest, rows, labels, kind=kind)).all()
    assert sum(n_meetings) < 30 * 4500 * 1500 / 20


def test_a_request_too_large_is_refused_with_its_size_but_its_nearest_are_given(monkeypatch):
    rows = np.arange(3000.0)[:, None]
    stump = ForestClassifier(1, max_depth=1, random_state=0).fit(rows, rows[:, 0] < 1500)
    monkeypatch.setattr(checks, "_memory", lambda: 2**25)
    monkeypatch.setattr(matrix, "BLOCK", 2**18)
    with pytest.raises(MemoryError, match=r"3000 by 3000.*4.5e\+06.*0.101 GiB.*n_neighbors"):
        proximities(stump, rows, kind="classic")
    assert proximities(stump, rows, kind="classic", n_neighbors=2).nnz == 6000


def test_proximities_of_50000_rows_never_form_a_dense_square():
    rows = np.random.default_rng(0).random((50_000, 2))
    forest = ForestClassifier(3, min_samples_leaf=5, random_state=0).fit(
        rows, np.arange(50_000) % 2
    )
    proximities(forest, rows, rows[:1])
    tracemalloc.start()
    near = proximities(forest, rows, kind="classic")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (near.diagonal() == 1).all() and peak < 50_000**2 / 10  # A bit for each pair is more.


def test_rows_never_out_of_bag_are_empty_with_a_warning():
    forest = ForestClassifier(3, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="never out of bag"):
        sums = proximities(forest, X).sum(axis=1)
    assert np.allclose(sums, (forest.bootstrap_counts() == 0).any(axis=1))


def test_bad_requests_name_their_cause(forest):
    unbagged = ForestClassifier(3, bootstrap=False).fit(X, Y)
    for call, error, words in [
        (lambda: proximities(forest, NEW), ValueError, "120 training rows.*got 15"),
        (lambda: proximities(forest, X[::-1]), ValueError, "same order"),
        (lambda: proximities(forest, X, kind="near"), ValueError, "kind"),
        (lambda: proximities(forest, X, n_neighbors=0), ValueError, "n_neighbors"),
        (lambda: proximities(unbagged, X), ValueError, "bootstrap=True"),
        (lambda: proximities(ForestClassifier(), X), NotFittedError, "not fitted"),
        (lambda: proximities(DeepForestClassifier(), X), TypeError, "tree or forest"),
        (lambda: embed(forest, X, 120), ValueError, "120 rows"),
        (lambda: outlier_scores(forest, X, Y[1:]), ValueError, "inconsistent"),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("kind", KINDS)
def test_outlier_scores_follow_their_definition(forest, kind):
    near = naive(forest, kind) * (Y[:, None] == Y) * (1 - np.eye(len(Y)))
    raw, scores = len(Y) / (near**2).sum(axis=1), outlier_scores(forest, X, Y, kind=kind)
    for label in range(3):
        centred = raw[label == Y] - np.median(raw[label == Y])
        assert np.allclose(scores[label == Y], centred / np.median(abs(centred)))


def test_outlier_scores_stay_finite_for_lone_rows_and_uniform_classes():
    rows, labels = np.repeat([0.0, 1, 2], [20, 20, 1])[:, None], np.repeat(list("abc"), [20, 20, 1])
    forest = ForestClassifier(5, bootstrap=False).fit(rows, labels)
    assert not outlier_scores(forest, rows, labels).any()
    labels[0] = "b"
    scores = outlier_scores(forest, rows, labels)
    assert np.isfinite(scores).all() and np.flatnonzero(scores).tolist() == [0]


def test_a_regressors_rows_form_one_class():
    forest = ForestRegressor(20, random_state=0).fit(X, X[:, 0])
    assert np.array_equal(outlier_scores(forest, X, X[:, 0]), outlier_scores(forest, X))


@pytest.mark.parametrize("kind", KINDS)
def test_embedding_is_classical_scaling(forest, kind):
    near = naive(forest, kind)
    squared, centre = 1 - (near + near.T) / 2, np.eye(len(Y)) - 1 / len(Y)
    np.fill_diagonal(squared, 0)
    values, vectors = np.linalg.eigh(-centre @ squared @ centre / 2)
    expected = (vectors[:, -3:] * values[-3:] ** 0.5)[:, ::-1]
    assert np.allclose(abs(embed(forest, X, 3, kind=kind)), abs(expected))


def test_a_full_embedding_recovers_the_forests_distances(forest):
    distances = squareform(pdist(embed(forest, X, len(X) - 1, kind="classic"), "sqeuclidean"))
    assert np.allclose(distances, 1 - naive(forest, "classic"))


def test_a_forest_without_splits_puts_all_rows_at_one_point():
    forest = ForestClassifier(3).fit(X, np.zeros(len(X)))
    assert abs(embed(forest, X, kind="classic")).max() < 1e-6
