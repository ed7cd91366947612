"""The Siamese forest on single objects, and on tables with text."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from dfresearch import SiameseDeepForest, draw_pairs, io, pack
from dfresearch.preprocessing import PairFeatures


def small(**settings):
    return SiameseDeepForest(**{"n_estimators": 5, "max_levels": 1, "random_state": 0} | settings)


def clusters(n, p=6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, p)) + 6 * np.eye(3, p)[y], y


def people(first, n=60):
    """Three records of each person, who is known only by a surname."""
    rng = np.random.default_rng(first)
    who = first + np.repeat(np.arange(n), 3)
    columns = {
        "height": rng.normal(size=len(who)),
        "surname": [f"name {k}" for k in who],
        "town": rng.choice(np.array(["Ayr", "Ely", None]), len(who)),
    }
    return pd.DataFrame(columns), who


@pytest.mark.parametrize(
    "p, settings",
    [(6, {}), (64, {}), (64, {"shape": (8, 8)}), (6, {"features": "order-free"})]
    + [(6, {"features": "concatenated", "max_levels": 2, "patience": None, "n_jobs": 2})],
)
def test_a_search_gives_what_pairs_built_by_hand_do(p, settings):
    model = small(**settings).fit(*draw_pairs(*clusters(200, p), 100, random_state=0))
    X, gallery = clusters(10, p, 1)[0], clusters(300, p, 2)[0]
    by_hand = model.predict_proba([[a, b] for a in X for b in gallery])[:, 1].reshape(10, 300)
    assert_allclose(model.pairwise_distances(X, gallery), by_hand)
    distances, positions = model.kneighbors(X, gallery, 9)
    assert_array_equal(positions, np.argsort(by_hand, axis=1, kind="stable")[:, :9])
    assert_allclose(distances, np.sort(by_hand, axis=1)[:, :9])


def test_without_a_gallery_the_neighbours_are_the_other_objects():
    model = small().fit(*draw_pairs(*clusters(200), 200, random_state=0))
    X, y = clusters(300, seed=1)
    positions = model.kneighbors(X, n_neighbors=299, return_distance=False)
    assert all({i, *row} == set(range(300)) for i, row in enumerate(positions))
    assert_array_equal(y[positions[:, 0]], y)
    assert_array_equal(model.pairwise_distances(X), model.pairwise_distances(X).T)


def test_a_search_holds_neither_all_pairs_nor_all_distances():
    model = small(n_estimators=1, features="order-free")
    model.fit(*draw_pairs(*clusters(50), 20, random_state=0))
    X = clusters(2800)[0]
    model.kneighbors(X[:9])
    tracemalloc.start()
    model.kneighbors(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2800**2 / 3
    with pytest.raises(MemoryError, match="2,000,000 objects.*kneighbors"):
        model.pairwise_distances(np.zeros((2_000_000, 6), np.uint8))


def test_bad_searches_are_named():
    X, y = clusters(20)
    with pytest.raises(NotFittedError):
        small().kneighbors(X)
    model, table = small().fit(*draw_pairs(X, y, 30, random_state=0)), pd.DataFrame(X)
    for arguments, message in [
        ((X, None, 20), "n_neighbors must be an integer from 1 to 19"),
        ((X, 3), "Is it n_neighbors"),
        ((X, X[:, :4]), "4 features.*expecting 6"),
        ((table, table.iloc[:, ::-1]), "in the same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.kneighbors(*arguments)


def test_text_becomes_flags_and_a_mismatch_as_by_hand():
    features = PairFeatures("order-free").fit([[[1, "a"], [4, "b"]], [[2, "b"], [2, "b"]]])
    new = [[[1, "a"], [4, "b"]], [[0, "z"], [0, "z"]], [[0, "z"], [0, "y"]], [[0, None], [0, "b"]]]
    # Gaps in the number and in the flags of b and a, their minima, and the mismatch.
    assert features.transform(new).tolist() == [
        [3, 1, 1, 1, 0, 0, 1],
        [0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 1],
        [0, 1, 0, 0, 0, 0, 0.5],
    ]


@pytest.mark.parametrize("features", ["learned", "order-free"])
def test_records_are_matched_by_surnames_that_fit_never_saw(features, tmp_path):
    pairs, dissimilar = draw_pairs(*people(0), 300, random_state=0)
    assert pairs.shape == (300, 2, 3)
    model = small(n_estimators=20, features=features).fit(pairs, dissimilar)
    table, who = people(1000, 20)
    new, truth = draw_pairs(table, who, 100, random_state=0)
    assert model.score(new, truth) > 0.95
    assert np.mean(who[model.kneighbors(table, n_neighbors=1)[1][:, 0]] == who) > 0.95
    io.save(model, tmp_path / "model")
    for other in (pickle.loads(pickle.dumps(pack(model))), io.load(tmp_path / "model")):
        assert_array_equal(other.predict_proba(new.tolist()), model.predict_proba(new))


def test_pairs_keep_the_names_and_declared_types_of_a_tables_columns():
    table, who = people(0, 20)
    table["surname"] = pd.Categorical(np.where(who == 3, "?", who.astype(str)))
    table["size"] = pd.Categorical(np.resize([*"MLS"], 60), [*"SML"], ordered=True)
    pairs, dissimilar = pickle.loads(pickle.dumps(draw_pairs(table, who, 200, random_state=0)))
    assert cross_val_score(small(), pairs, dissimilar, cv=2).min() > 0.9
    model = small().fit(pairs, dissimilar)
    assert model.feature_names_in_.tolist() == list(table)
    with pytest.raises(ValueError, match="Columns out of order"):
        model.predict(draw_pairs(table.iloc[:, ::-1], who, 4)[0])
    with pytest.raises(ValueError, match="Unseen columns: .'city'"):
        model.kneighbors(table.rename(columns={"town": "city"}))
    sizes = draw_pairs(table[["size"]], who, 30, random_state=0)[0]
    expected = [["SML".index(a), "SML".index(b)] for (a,), (b,) in sizes]
    assert PairFeatures("concatenated").fit_transform(sizes).tolist() == expected
    with pytest.raises(ValueError, match="'surname' looks like numbers, but holds '\\?'"):
        small().fit(*draw_pairs(table.astype({"surname": str}), who, 200, random_state=0))
