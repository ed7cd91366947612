"""Comparing estimators on the book's benchmarks and on one's own tables."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scikit_posthocs as sp
from distributed import LocalCluster
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris, load_wine, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dfresearch import ForestClassifier, ForestRegressor, experiments
from dfresearch.splits import Axis

IRIS, WINE = load_iris(return_X_y=True), load_wine(return_X_y=True)
DATA = {"iris": IRIS, "wine": WINE}
UCI = {"benchmark": "classifiers-uci"}


def compare(models=None, **arguments):
    return experiments.compare(models, verbose=False, **arguments)


class Commonest(BaseEstimator):
    """Has only fit and predict, notes each fit in a file, and fails on a table of some size."""

    def __init__(self, log=None, fails_on=(), extra=0):
        self.log, self.fails_on, self.extra = log, fails_on, extra

    def fit(self, X, y):
        if self.log:
            with open(self.log, "a") as file:
                file.write(".")
        if len(y) in self.fails_on:
            raise RuntimeError("out of luck")
        self.answer = np.bincount(y).argmax()
        return self

    def predict(self, X):
        return np.full(len(X), self.answer)


@pytest.mark.parametrize(
    "benchmark, table, model, scoring",
    [
        ("blend-classes", "automobile", ForestClassifier(500, Axis("random")), "brier"),
        ("blend-numbers", "auto_mpg", ForestRegressor(500, Axis("random")), "relative_error"),
    ],
)
def test_one_of_our_methods_reproduces_its_stored_scores(benchmark, table, model, scoring):
    models = {"extra-trees": model.set_params(bootstrap=False)}
    result = compare(models, benchmark=benchmark, datasets=[table], scoring=scoring)
    folds = result.runs.pivot(index="seed", columns="method", values=scoring)
    assert len(folds) == 10
    assert_allclose(folds["extra-trees"], folds["extra-trees (stored)"], rtol=1e-9)
    assert result.ranks["extra-trees"] == result.ranks["extra-trees (stored)"]
    assert result.ranks.idxmin() == result.scores.iloc[0].idxmin()  # Less is better.


def test_a_forest_with_the_stored_choice_reproduces_its_uci_scores():
    stored = experiments.load("classifiers-uci").query("method == 'forest' and choice == 0")
    tables = ["glass", "sonar", "soybean"]
    runs = compare({"mine": ForestClassifier(200)}, **UCI, datasets=tables).runs
    both = runs[runs.method == "mine"].merge(stored, on=["dataset", "seed"])
    assert len(both) >= 3
    assert_allclose(both.accuracy_x, both.accuracy_y)


def test_statistics_agree_with_scipy_and_scikit_posthocs():
    runs = experiments.load("classifiers-uci")
    methods = ["forest", "svm", "knn", "logistic", "catboost-tuned"]
    scores = runs.pivot_table("accuracy", "dataset", "method")[methods].round(12)
    result = compare(**UCI, methods=methods)
    assert_allclose(result.ranks[methods], stats.rankdata(-scores, axis=1).mean(axis=0))
    assert_allclose(result.friedman, stats.friedmanchisquare(*scores.to_numpy().T))
    gaps = result.ranks.apply(lambda rank: abs(result.ranks - rank)).loc[methods, methods]
    is_apart = sp.posthoc_nemenyi_friedman(scores) < 0.05
    assert is_apart.any(axis=None) and (is_apart == (gaps > result.critical_difference)).all(
        axis=None
    )
    holm = sp.posthoc_wilcoxon(scores.melt(), "value", "method", p_adjust="holm")
    pairs = result.differences()
    assert len(pairs) == 10
    assert_allclose(pairs.p_holm, [holm.loc[pair] for pair in pairs.index])
    interval = stats.ttest_rel(scores.forest, scores.knn).confidence_interval()
    assert_allclose(result.differences("forest").loc[("forest", "knn"), ["low", "high"]], interval)
    assert f"results version {runs.results_version.max()}." in result.to_latex()


def test_a_stored_method_that_lacks_a_table_is_paired_on_the_rest():
    result = compare(**UCI, methods=["forest", "svm", "catboost"])
    assert result.notes == ["Ranks leave out soybean, which catboost lacks."]
    assert result.differences("forest").n["forest"].to_dict() == {"svm": 34, "catboost": 33}


def test_a_stored_method_that_lacks_some_folds_is_paired_on_the_rest():
    runs = experiments.load("blend-numbers").query("dataset == 'auto_mpg'")
    folds = runs.pivot(index="seed", columns="method", values="relative_error")
    methods = ["blend", "svm", "boosters-mean"]
    result = compare(benchmark="blend-numbers", datasets=["auto_mpg"], methods=methods)
    assert [note.split(".")[0] for note in result.notes] == [
        "boosters-mean has only some of the folds"
    ]
    assert_allclose(result.scores[methods].iloc[0], folds[methods].dropna().mean())
    gain = result.differences("blend")["mean"]["blend", "svm"]
    assert_allclose(gain, (folds.blend - folds.svm).mean())


def test_plain_estimators_take_text_and_gaps_and_need_only_predict():
    model = make_pipeline(StandardScaler(), RidgeClassifier())
    tables = ["iris", "car", "soybean", "breast_cancer_wisconsin"]
    result = compare(
        {"ridge": model, "commonest": Commonest()}, **UCI, datasets=tables, methods=["svm"]
    )
    assert (result.scores.ridge > 0.75).all() and result.ranks.commonest == 3
    assert (
        len(result.notes) == 1
        and "car, soybean" in result.notes[0]
        and "iris" not in result.notes[0]
    )


def test_own_tables_with_text_gaps_and_unseen_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(["a", "b"], 60), "age": rng.normal(size=60)})
    y = X.shop.map({"a": "yes", "b": "no"})
    X = X.assign(id=[f"r{i}" for i in range(60)], age=X.age.where(X.age < 1), flag=X.age > 0)
    X.loc[0, "shop"] = None
    data = {
        "frame": (X, y),
        "nullable": (X.convert_dtypes(), y),
        "objects": (X.to_numpy(), list(y)),
    }
    result = compare({"linear": LogisticRegression()}, data=data)
    assert (result.scores.linear > 0.9).all()


def test_plain_estimators_get_dates_as_numbers_from_any_kind_of_table():
    days = np.arange(100)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X = pd.DataFrame({"day": dates, "shop": np.resize(["a", "b"], 100)})
    text = X.astype(str)
    tables = {"typed": X, "text": text, "polars": pl.DataFrame(text.to_dict("list"))}
    data = {name: (table, days + 50.0 * (X.shop == "a")) for name, table in tables.items()}
    assert (compare({"ridge": Ridge()}, data=data).scores.ridge > 0.99).all()


def test_own_tables_are_scored_as_cross_val_score_does():
    result = compare({"bayes": GaussianNB(), "knn": KNeighborsClassifier()}, data=DATA)
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    assert_allclose(
        result.scores.knn.wine, cross_val_score(KNeighborsClassifier(), *WINE, cv=cv).mean()
    )
    assert np.isnan(result.friedman).all() and len(result.differences()) == 1

    X, y = make_friedman1(80, random_state=0)
    models = {"ridge": Ridge(), "stump": DecisionTreeRegressor(max_depth=1)}
    given = {"cv": KFold(3), "scoring": "neg_mean_absolute_error"}
    result = compare(models, data={"2019": (X, y.round().astype(int))}, **given)
    expected = cross_val_score(Ridge(), X, y.round(), **given).mean()
    assert_allclose(result.scores.ridge["2019"], expected)
    assert result.ranks.to_dict() == {"ridge": 1, "stump": 2}
    assert result.differences().n.item() == 1 and np.isnan(result.differences().low.item())
    assert result.plot().axes


def test_equal_methods_tie():
    result = compare(dict.fromkeys("abc", DecisionTreeClassifier()), data=DATA)
    assert (result.ranks == 2).all() and result.friedman == (0, 1)
    assert (result.differences().p_holm == 1).all()
    assert result.to_latex().count("textbf") == 9
    assert r"\begin{tabular}{lrrr}" in result.to_latex()
    assert pickle.loads(pickle.dumps(result)).ranks.equals(result.ranks)


def test_a_failure_is_named_and_loses_no_other_run():
    # Three of wine's folds have 142 training rows, and two have 143.
    models = {"unlucky": Commonest(fails_on=[143]), "bayes": GaussianNB()}
    models["hopeless"] = GaussianNB(var_smoothing="much")
    with pytest.warns(UserWarning) as caught:
        result = compare(models, data=DATA)
    assert str(caught[0].message) == "unlucky failed on wine. RuntimeError: out of luck"
    assert result.runs.method.value_counts().to_dict() == {"bayes": 10, "unlucky": 8}
    assert result.scores.isna().to_dict() == {
        "unlucky": {"iris": False, "wine": True},
        "bayes": {"iris": False, "wine": False},
    }
    assert result.ranks.to_dict() == {"bayes": 1, "unlucky": 2}
    assert "hopeless" in repr(result) and "wine & -- &" in result.to_latex()
    with pytest.raises(ValueError, match="hopeless failed on iris.*var_smoothing"):
        compare({"hopeless": models["hopeless"]}, data=DATA)


def test_resuming_makes_only_what_is_new_or_changed(tmp_path):
    log = tmp_path / "log"

    def count_fits(data, extra=0, others={}, **arguments):  # noqa: B006
        log.write_text("")
        models = {"mine": Commonest(str(log), extra=extra), **others}
        result = compare(models, data=data, out=tmp_path, **arguments)
        assert len(result.runs) == len(models) * len(data) * arguments.get("cv", 5)
        return len(log.read_text())

    assert count_fits({"iris": IRIS}) == 5
    assert count_fits({"iris": IRIS}, others={"bayes": GaussianNB()}) == 0
    assert count_fits(DATA) == 5
    assert count_fits(DATA, extra=1) == 10
    assert count_fits(DATA | {"iris": (IRIS[0] + 1, IRIS[1])}) == 5
    assert count_fits(DATA | {"iris": (IRIS[0], IRIS[1][::-1])}) == 5
    assert count_fits(DATA, scoring="balanced_accuracy") == 10
    assert count_fits(DATA, cv=3) == 6
    assert count_fits(DATA) == 0


def test_an_edited_class_is_run_again(tmp_path):
    def accuracy(shift):
        class Edited(GaussianNB):
            def predict(self, X):
                return (super().predict(X) + shift) % 3

        result = compare({"mine": Edited()}, **UCI, datasets="iris", out=tmp_path)
        return result.scores.mine.iris

    assert accuracy(0) > 0.9 and accuracy(1) < 0.1


def test_processes_and_dask_give_the_same_scores(capsys):
    models = {"tree": DecisionTreeClassifier(max_features=1)}
    alone = experiments.compare(models, data=DATA).scores
    assert "tree" in capsys.readouterr().err
    assert compare(models, data=DATA, n_jobs=2).scores.equals(alone)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster:
        assert compare(models, data=DATA, scheduler=cluster.scheduler_address).scores.equals(alone)


def test_names_stay_text_in_the_table_and_the_diagram():
    models = {"50% & $a_$": GaussianNB(), "{x}^2": DummyClassifier()}
    result = compare(models, data={"[a]_#1": IRIS})
    assert r"50\% \& \$a\_\$ & \{x\}\textasciicircum{}2" in result.to_latex()
    assert r"{}[a]\_\#1 & \textbf{0.9" in result.to_latex()
    figure = result.plot()
    figure.canvas.draw()
    assert any("50% & $a_$" in text.get_text() for text in figure.axes[0].texts)


def test_without_the_extra_only_the_diagram_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "scikit_posthocs", None)
    result = compare(**UCI, methods=["forest", "svm"])
    assert len(result.differences()) == 1
    with pytest.raises(ImportError, match=r"dfresearch\[plot\]"):
        result.plot()


@pytest.mark.parametrize(
    "models, arguments, message",
    [
        ([GaussianNB()], {"data": DATA}, "dict from names"),
        ({"a": GaussianNB()}, {}, "either a benchmark"),
        ({"a": GaussianNB()}, {"data": DATA, **UCI}, "either a benchmark"),
        ({"a": GaussianNB()}, {"data": IRIS}, "either a benchmark"),
        ({"a": GaussianNB()}, {"data": {"short": (IRIS[0], IRIS[1][:9])}}, "table short"),
        ({"a": GaussianNB()}, {"data": DATA, "scoring": "best"}, "scoring"),
        ({"a": GaussianNB(), "b": Ridge()}, {"data": DATA}, "all for classes"),
        ({"a": Ridge()}, UCI, "all for classes"),
        (None, {"benchmark": "idf-mnist"}, "classifiers-uci"),
        (None, {**UCI, "datasets": ["irises"]}, "irises"),
        (None, {**UCI, "methods": ["forests"]}, "forests"),
        (None, {**UCI, "scoring": "roc_auc"}, "accuracy"),
    ],
)
def test_bad_arguments_are_refused(models, arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(models, **arguments)
