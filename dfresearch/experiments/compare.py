"""Comparing estimators over many tables: on the book's folds, or on a reader's own data."""

import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import base, compose, impute, metrics, model_selection, pipeline, preprocessing, utils

from .. import checks
from ..base import Array, seeded
from ..table import Schema, as_pandas, quietly
from . import claims, results, runner
from .definition import Run, Setting, Unavailable
from .report import escape, number, tabular

ALPHA = 0.05
MOST_CATEGORIES = 100  # With a column of their own. The rarer ones share one.


class Benchmark(NamedTuple):
    """The tables and folds on which models meet, and the runs that are there already."""

    folds: list[Run]  # Each has the settings of a table, and its number as the seed.
    # From a setting and a seed to the training rows, their targets, the test rows, and a function
    # from a fitted model and those rows to its measurements.
    draw: Callable[[Setting, int], tuple]
    measurement: str
    stored: pd.DataFrame
    labels: dict[str, str]
    citation: str


def compare(
    models: Mapping[str, Any] | None = None,
    *,
    benchmark: str | None = None,
    datasets: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    data: Mapping[str, tuple] | None = None,
    cv: Any = None,
    scoring: Any = None,
    out: results.Location | None = None,
    n_jobs: int = 1,
    scheduler: str | None = None,
    verbose: bool = True,
) -> "Comparison":
    """Score estimators on the same folds of many tables, to rank them and test their differences.

    A model gets each table as it is. If that fails, it gets an array in which medians fill the
    gaps, each category has a column, and dates are standardised numbers. If that fails too, a
    warning names the model, the table and the error, and all other runs go on. A ``random_state``
    of None becomes the number of the fold.

    Parameters
    ----------
    models : dict from names to scikit-learn estimators, optional
        All classifiers or all regressors. To tune one, wrap it in ``GridSearchCV``.
    benchmark : {"classifiers-uci", "blend-classes", "blend-numbers"}, optional
        Run the models on the folds of this experiment, beside its stored methods. Its classes are
        numbered from zero. A stored method with the name of a model gets the suffix " (stored)".
    datasets : list of str, optional
        Which of the benchmark's tables to use. By default all, or the blend's set-aside ones.
    methods : list of str, optional
        Which stored methods take part: by default, all.
    data : dict from names to (X, y), optional
        Your own tables, in place of a benchmark.
    cv : int or splitter, optional
        The folds of your tables. By default five, shuffled, and stratified for classes.
    scoring : str or scorer, optional
        On your tables, as in ``cross_val_score``: by default accuracy or R². On a benchmark, one of
        its measurements: by default ``"accuracy"`` or ``"relative_error"``.
    out : path, optional
        A folder in which each run is saved as it finishes. A second call makes only the runs that
        are missing, or whose model, table or code has changed.
    n_jobs : int, default=1
        The number of processes; -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler to hand the runs to.
    verbose : bool, default=True
        Show a progress bar for each model.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> result = compare(
    ...     {"Bayes": GaussianNB()}, benchmark="classifiers-uci", datasets=["glass", "sonar"],
    ...     methods=["forest"], verbose=False,
    ... )
    >>> result.ranks.to_dict()
    {'forest': 1.0, 'Bayes': 2.0}
    """
    if not isinstance(models, Mapping | None):
        raise ValueError("models must be a dict from names to estimators: {'mine': model}.")
    models = {str(name): base.clone(model) for name, model in (models or {}).items()}
    tagged = [model for model in models.values() if hasattr(model, "__sklearn_tags__")]
    kinds = {utils.get_tags(model).estimator_type for model in tagged}
    if benchmark and data is None and cv is None:
        tables = runner.book().benchmark(benchmark, datasets, methods, scoring, list(models))
        kinds.add("classifier" if "accuracy" in tables.stored else "regressor")
    elif models and isinstance(data, Mapping) and data and benchmark is datasets is methods is None:
        tables = _split_tables(data, cv or 5, scoring, kinds)
    else:
        raise ValueError(
            "Give either a benchmark, perhaps with datasets and methods, or models and data, "
            "a dict from each table's name to its (X, y), perhaps with cv."
        )
    if {"classifier", "regressor"} <= kinds:
        raise ValueError("The models and tables must be all for classes or all for numbers.")

    runs = []
    maker = runner.Runner(out, n_jobs, scheduler, verbose)
    origin = {"experiment": f"compare-{benchmark or 'data'}", "quick": False}
    for name, model in models.items():
        function = functools.partial(_fit_and_score, model, tables.draw)
        plan = [{"method": name} | fold for fold in tables.folds]
        runs += maker.make(function, plan, origin | {"source": runner.code_hash(model)}, name)
    failures = list(dict.fromkeys(maker.skipped))
    if failures and not runs:
        raise ValueError(f"No run succeeded. {failures[0]}")
    for failure in failures:
        warnings.warn(failure, stacklevel=2)
    frames = [results.to_frame(runs)] * bool(runs) + [tables.stored.assign(encoded=0)]
    return Comparison(pd.concat(frames, ignore_index=True), failures, tables, list(models))


def _split_tables(data: Mapping[str, tuple], cv: Any, scoring: Any, kinds: set[str]) -> Benchmark:
    folds, tables, given = [], {}, metrics.get_scorer(scoring)
    for name, table in data.items():
        try:
            X, y = table
            checks.indexes(X, y=y)
            X, y = utils.indexable(X, checks.target(y, len(y)))
            has_classes = "classifier" in kinds or not ("regressor" in kinds or y.dtype.kind == "f")
            kind = model_selection.StratifiedKFold if has_classes else model_selection.KFold
            splitter = kind(cv, shuffle=True, random_state=0) if isinstance(cv, Integral) else cv
            splits = list(model_selection.check_cv(splitter).split(X, y))
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot split the table {name} as (X, y): {error}") from error
        table = X, y, splits, given or metrics.get_scorer("accuracy" if has_classes else "r2")
        tables[str(name)] = table
        # As a setting, the hash makes only this table's saved runs stale when it changes.
        setting = {"dataset": str(name), "contents": runner.code_hash(table)}
        folds += [setting | {"seed": seed} for seed in range(len(splits))]

    def draw(setting: Setting, seed: int) -> tuple:
        X, y, splits, scorer = tables[setting["dataset"]]
        train, test = splits[seed]
        X_train, X_test = utils._safe_indexing(X, train), utils._safe_indexing(X, test)
        return X_train, y[train], X_test, lambda model, X: {"score": scorer(model, X, y[test])}

    return Benchmark(folds, draw, "score", pd.DataFrame(), {}, "")


def _fit_and_score(model: Any, draw: Any, setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, score = draw(setting, seed)
    errors = []
    for encoded in (0, 1):
        try:
            X_fit, X_new = _encode(X, X_test) if encoded else (X, X_test)
            start = time.process_time()
            with warnings.catch_warnings():
                # Made into an array, a gap among numbered categories becomes a huge number.
                warnings.filterwarnings("error", "invalid value encountered in cast")
                scores = score(seeded(model, seed).fit(X_fit, y), X_new)
            if not np.isfinite(list(scores.values())).all():
                raise ValueError("the score is not a finite number")
            return scores | {"seconds": time.process_time() - start, "encoded": encoded}
        except Exception as error:
            errors.append(f"{type(error).__name__}: {error}")
    causes = "\nWith the table as an array of numbers: ".join(dict.fromkeys(errors))
    raise Unavailable(f"{setting['method']} failed on {setting['dataset']}. {causes}")


@quietly()
def _encode(X: Any, X_test: Any) -> tuple[Array, Array]:
    """Fill the gaps and give each category a column, from the training rows alone."""
    train, test = (pd.DataFrame(as_pandas(rows)).infer_objects() for rows in (X, X_test))
    schema, numbers = Schema.learn(SimpleNamespace(), train)
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES)
    fill = impute.SimpleImputer(strategy="median")
    # Seconds since 1970 would swamp the other columns.
    scale = pipeline.make_pipeline(fill, preprocessing.StandardScaler())
    steps = [("words", one_hot, list(schema.categories)), ("times", scale, list(schema.times))]
    encoder = compose.ColumnTransformer(steps, remainder=fill, sparse_threshold=0)
    return encoder.fit_transform(numbers), encoder.transform(schema.encode(test))


class Comparison:
    """What :func:`compare` returns. The tables are the units of all its tests.

    Attributes
    ----------
    scores : DataFrame of shape (tables, methods)
        Means over the folds that the methods share. NaN where a method lacks a table, or failed.
    ranks : Series
        Each method's mean rank on the tables that all have, from the best. 1 is best, and tied
        methods share the mean of their ranks.
    friedman : tuple of float
        Friedman's statistic for those ranks, and its p-value. NaN for fewer than three methods or
        two tables.
    critical_difference : float
        Nemenyi's: the widest gap in mean rank that chance allows, at the level 5%.
    runs : DataFrame
        One row for each method, table and fold, with its ``seconds``.
    notes : list of str
        What failed, what is missing, and which models got their tables encoded.
    citation : str
        The stored results that were used, with their version.

    Examples
    --------
    >>> result = compare(benchmark="classifiers-uci", methods=["forest", "knn", "logistic"])
    >>> result.scores.shape, result.ranks.idxmin()
    ((34, 3), 'forest')
    >>> list(result.differences("forest"))
    ['mean', 'low', 'high', 'n', 'p_value', 'p_holm']
    """

    def __init__(self, runs: pd.DataFrame, failures: list[str], tables: Benchmark, models: list):
        self.runs, self.citation, self._labels = runs, tables.citation, tables.labels
        self._sign = 1 if tables.measurement in ("accuracy", "score") else -1
        n_folds = pd.DataFrame(tables.folds).groupby("dataset", sort=False).size()
        folds = runs.pivot(index=["dataset", "seed"], columns="method", values=tables.measurement)
        folds = folds.reindex(columns=list(dict.fromkeys([*models, *runs["method"]])))
        # The folds on which a model did not fail are no fair sample of a table.
        counts = folds[models].groupby("dataset").transform("count")
        folds[models] = folds[models].where(counts.eq(n_folds, axis=0, level="dataset"))
        self._folds = folds.dropna(axis=1, how="all")
        self.scores = _shared_means(self._folds).reindex(n_folds.index)
        self.notes = [*failures, *self._describe_gaps(list(folds), n_folds)]

        ranks = (self._sign * self.scores.dropna()).rank(axis=1, ascending=False)
        self.ranks = ranks.mean().sort_values(kind="stable")
        n_tables, n_methods = ranks.shape
        self.friedman, self.critical_difference = (math.nan, math.nan), math.nan
        if n_methods > 2 and n_tables > 1:
            all_tie = ranks.nunique(axis=1).max() == 1
            test = (0, 1) if all_tie else stats.friedmanchisquare(*ranks.to_numpy().T)
            self.friedman = float(test[0]), float(test[1])
        if n_methods > 1 and n_tables:
            q = stats.studentized_range.isf(ALPHA, n_methods, np.inf)
            self.critical_difference = q * math.sqrt(n_methods * (n_methods + 1) / (12 * n_tables))

    def _describe_gaps(self, methods: list[str], n_folds: pd.Series) -> Iterator[str]:
        counts = self._folds.groupby("dataset").count().reindex(n_folds.index, fill_value=0)
        if absent := [method for method in methods if method not in counts]:
            yield f"Left out, with no whole table scored: {', '.join(absent)}."
        for method, count in counts.items():
            if len(lacked := count.index[count == 0]):
                yield f"Ranks leave out {', '.join(lacked)}, which {method} lacks."
            if count.between(1, n_folds - 1).any():
                yield f"{method} has only some of the folds. Scores and ranks use those alone."
        for method, own in self.runs[self.runs["encoded"] == 1].groupby("method"):
            tables = ", ".join(own["dataset"].unique())
            yield f"{method} got these as arrays, filled and one-hot encoded: {tables}."

    def differences(self, method: str | None = None) -> pd.DataFrame:
        """Compare methods in pairs, each on all the tables and folds that those two share.

        Parameters
        ----------
        method : str, optional
            Compare this one with each of the others. By default, every pair is compared.

        Returns
        -------
        DataFrame
            For each pair, the ``mean`` of the first's score minus the second's, its 95% t-interval
            from ``low`` to ``high``, the number of tables ``n``, the ``p_value`` of Wilcoxon's
            signed-rank test, and ``p_holm``: that, after Holm's correction for all these rows.
        """
        checks.choice("method", method, [None, *self.scores])
        pairs = list(itertools.combinations(self.ranks.index, 2))
        if method is not None:
            pairs = [(method, other) for other in self.ranks.index if other != method]
        rows = []
        for first, second in pairs:
            both = _shared_means(self._folds[[first, second]].dropna())
            gains = (both[first] - both[second]).to_numpy()
            p_value = stats.wilcoxon(gains).pvalue if gains.any() else 1.0
            rows.append((first, second, *claims.estimate(gains), p_value))
        columns = ["first", "second", "mean", "low", "high", "n", "p_value"]
        frame = pd.DataFrame(rows, columns=columns).set_index(["first", "second"])
        rising = frame["p_value"].sort_values()
        return frame.assign(p_holm=(rising * np.arange(len(rows), 0, -1)).cummax().clip(upper=1))

    def plot(self) -> Any:
        """Draw the critical-difference diagram. This needs the extra ``plot``.

        Returns
        -------
        matplotlib.figure.Figure
            A bar joins methods whose mean ranks are within the critical difference.
        """
        plt = checks.import_extra("matplotlib.pyplot", "dfresearch[plot]")
        posthocs = checks.import_extra("scikit_posthocs", "dfresearch[plot]")
        if math.isnan(self.critical_difference):
            raise ValueError("A diagram needs two methods, and a table that all methods have.")
        ranks = self.ranks.rename(self._labels)
        is_close = ranks.apply(lambda rank: (ranks - rank).abs() <= self.critical_difference)
        with plt.rc_context({"text.parse_math": False}):  # A name may hold dollar signs.
            figure, ax = plt.subplots(figsize=(7.2, 1.3 + 0.16 * len(ranks)), layout="constrained")
            posthocs.critical_difference_diagram(
                ranks,
                is_close.astype(float),
                ax=ax,
                label_fmt_left="{label} ({rank:.2f}) ",
                label_fmt_right=" ({rank:.2f}) {label}",
                elbow_props={"color": "0.35", "linewidth": 1},
                crossbar_props={"color": "C0", "linewidth": 3},
            )
            ax.set_title(f"Mean rank. Critical difference: {self.critical_difference:.2f}")
            ax.spines["top"].set_visible(True)
        return figure

    def to_latex(self, digits: int = 3) -> str:
        """Give the scores as a ``tabular``, with each table's best in bold and a row of mean ranks.

        It needs the packages booktabs and graphicx, and is scaled down if it is too wide for the
        page. The notes and the citation stand above it, as comments.

        Parameters
        ----------
        digits : int, default=3
            Decimals of the scores.

        Returns
        -------
        str
        """
        scores = self.scores.rename(index=self._labels, columns=self._labels)
        heading = r"\rotatebox{{90}}{{{}}}" if len(scores.columns) > 7 else "{}"
        rows = [["Data set", *(heading.format(escape(name)) for name in scores)]]
        for name, row in scores.iterrows():
            rows.append([escape(name), *_with_bold_best(row, self._sign, digits)])
        rows.append([r"\midrule Mean rank", *_with_bold_best(self.ranks[list(self.scores)], -1, 2)])
        comments = "\n".join([*self.notes, self.citation]).strip().splitlines()
        return "\n".join([*(f"% {comment}" for comment in comments), tabular(rows, align="r"), ""])

    def __repr__(self) -> str:
        heading = f"Mean ranks on {len(self.scores.dropna())} tables (1 is best)"
        ranks = self.ranks.to_string(header=False, float_format="{:.2f}".format)
        return "\n".join([heading, ranks, *self.notes])


def _shared_means(folds: pd.DataFrame) -> pd.DataFrame:
    """Average each table over the folds that all its methods have; (tables, methods)."""
    has_table = folds.notna().groupby("dataset").transform("any")
    means = folds[(folds.notna() == has_table).all(axis=1)].groupby("dataset").mean()
    return means.map(lambda mean: float(f"{mean:.12g}"))  # A sum's last bits must not break a tie.


def _with_bold_best(values: pd.Series, sign: int, digits: int) -> list[str]:
    best = escape(number(sign * (sign * values).max(), digits))  # What prints alike is bold alike.
    texts = [escape(number(value, digits)) for value in values]
    return [rf"\textbf{{{text}}}" if text and text == best else text or "--" for text in texts]
