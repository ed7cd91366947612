import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from dfresearch import ForestClassifier, StackedClassifier, TreeClassifier, datasets

X, y = (part[::4] for part in load_iris(return_X_y=True))


@parametrize_with_checks(
    [StackedClassifier([TreeClassifier(max_depth=3), GaussianNB()], cv=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall in several folds",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_leave_one_out_stacking_equals_scikit_learns():
    first = [("bayes", GaussianNB())]
    ours = StackedClassifier(first, LogisticRegression(tol=1e-9), cv=len(y)).fit(X, y)
    theirs = StackingClassifier(first, LogisticRegression(tol=1e-9), cv=LeaveOneOut()).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(("cv", "low", "high"), [(None, 1.0, 1.0), (3, 0.4, 0.6)])
def test_only_in_sample_features_carry_shuffled_labels(cv, low, high):
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    stack = StackedClassifier([TreeClassifier()], cv=cv, random_state=0)
    assert low <= np.mean(stack.fit_transform(noise, labels).argmax(axis=1) == labels) <= high


def test_a_class_of_one_row_keeps_its_column_in_every_fold():
    labels = np.array([7] * 20 + [-3] * 17 + [20])
    stack = StackedClassifier([GaussianNB(), LinearSVC()], cv=3, random_state=0)
    features = stack.fit_transform(X, labels)
    assert stack.classes_.tolist() == [-3, 7, 20]
    np.testing.assert_allclose(features.reshape(-1, 2, 3).sum(axis=2), 1)
    assert features[-1, 2] == 0


def test_text_columns_pass_through_and_reordered_ones_are_named():
    loan = datasets.load_loan()
    stack = StackedClassifier([ForestClassifier(5)], TreeClassifier(), True, random_state=0)
    stack.fit(loan.X, loan.y)
    assert list(stack.final_estimator_.feature_names_in_[:3]) == list(loan.X.columns)
    assert set(stack.predict(loan.X)) <= set(loan.y)
    with pytest.raises(ValueError, match=loan.X.columns[0]):
        stack.predict(loan.X.iloc[:, ::-1])


def test_rows_of_weight_zero_and_threads_have_no_effect():
    stack = StackedClassifier([ForestClassifier(5), GaussianNB()], random_state=0)
    kept = np.arange(len(y)) % 3 > 0
    weighted = clone(stack).set_params(n_jobs=2).fit(X, y, 1.0 * kept)
    np.testing.assert_allclose(
        weighted.predict_proba(X), stack.fit(X[kept], y[kept]).predict_proba(X)
    )


def test_named_learners_have_nested_parameters():
    stack = StackedClassifier([("tree", TreeClassifier()), ("other", LinearSVC())])
    stack.set_params(tree__max_depth=1, other=GaussianNB()).fit(X, y)
    assert stack.estimators_[0].describe().depth.max() == 1
    assert isinstance(stack.estimators_[1], GaussianNB)


@pytest.mark.parametrize("passthrough", [False, True])
def test_scikit_learns_forest_can_be_the_second_level(passthrough):
    stack = StackedClassifier(
        [GaussianNB()], RandomForestClassifier(5), passthrough, random_state=0
    )
    assert stack.fit(X, y).score(X, y) > 0.9


def test_what_a_column_may_hold_is_for_the_learners_to_say():
    table = pd.DataFrame({"x": X[:, 3], "tags": [["a", "b"]] * len(y)})
    learner = make_pipeline(make_column_transformer(("passthrough", ["x"])), GaussianNB())
    stack = StackedClassifier([learner], random_state=0).fit(table, y)
    assert stack.score(table, y) > 0.9
    with pytest.raises(ValueError, match="'tags'"):
        StackedClassifier([TreeClassifier()]).fit(table, y)
