"""A row of the book's experiments records what was run."""

import pytest

from dfresearch import experiments
from dfresearch.experiments.definition import plan_runs, setting_names, setting_of
from dfresearch_studies import catalogue
from dfresearch_studies.shared import draws

# These hand their settings to another process, where a probe cannot follow.
ELSEWHERE = ("speed-", "full-mnist", "memory-proximities")
SMALL = {"n_trees": 2, "n_pairs": 20, "percent": 2}


class Used(BaseException):
    """Not an Exception, so that no study or library can catch it."""


class Probe:
    """A value that does nothing but tell when a run looks at it."""

    def _tell(self, *_):
        raise Used

    __eq__ = __hash__ = __repr__ = __index__ = __float__ = __getattr__ = _tell
    __lt__ = __le__ = __gt__ = __ge__ = __round__ = _tell
    __add__ = __radd__ = __mul__ = __rmul__ = _tell


@pytest.mark.parametrize("name", [n for n in catalogue.names() if not n.startswith(ELSEWHERE)])
def test_each_method_uses_every_setting_that_its_rows_record(name):
    experiment = catalogue.find(name)
    cells = {run.get("method"): setting_of(run) for run in plan_runs(experiment, seeds=1)[::-1]}
    for cell in cells.values():
        if "direction" in cell:
            cell["direction"] = "optdigits-optdigits"  # USPS is not bundled.
        cell |= {setting: value for setting, value in SMALL.items() if cell.get(setting)}
        for setting in [setting for setting in cell if cell[setting] is not None]:
            if setting != "method":
                with pytest.raises((Used, experiments.Unavailable)):  # A rival is optional.
                    experiment.function(cell | {setting: Probe()}, 0)
                    pytest.fail(f"{cell['method']} does not use {setting}")


def test_stored_runs_on_tables_record_the_rows_that_they_trained_on():
    runs = experiments.load("oblique-tables")
    for (dataset, n_train), _ in runs.groupby(["dataset", "n_train"]):
        assert len(draws.draw_table(dataset, n_train, 1000, 0)[0]) == n_train
    assert set(runs.query("dataset == 'wine'").n_train) == {178 * 2 // 3}


def test_a_claim_across_tables_counts_each_once_though_their_sizes_differ():
    means = experiments.load("oblique-tables").pivot_table("accuracy", "dataset", "method")
    gain = experiments.differences("oblique-tables", "sparse", "axis").iloc[0]
    assert gain["n"] == 12
    assert gain["mean"] == pytest.approx((means["sparse"] - means["axis"]).mean())


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("out-of-bag", {"n_train": 5000}, "5,000 rows of spambase.* limit is 3,064"),
        ("out-of-bag", {"n_train": -5}, "n_train must be an integer of at least 1"),
        ("out-of-bag", {"n_train": 0.5}, "n_train must be an integer"),
        ("out-of-bag", {"copies": 0}, "copies must be"),
        ("out-of-bag", {"dataset": "car"}, "needs a table of numbers"),
        ("out-of-bag", {"dataset": 3}, "dataset must be a word"),
        ("oblique-tables", {"dataset": "wine", "n_train": 500}, "limit is 118"),
        ("oblique-tables", {"method": "sparse", "density": 5.5}, "between 0 and 4"),
        ("oblique-simulations", {"candidates": "all"}, "candidates must be one of"),
        ("forest-overfitting", {"noise": 2}, "noise must be between 0 and 1"),
        ("bagging-variance", {"method": "tree", "n_trees": 5}, "uses the setting 'n_trees'"),
        ("bagging-outliers", {"outliers": "label"}, "outliers must be one of"),
        ("embedding", {"labels": "shufled"}, "labels must be one of"),
        ("outliers", {"fault": "fliped"}, "fault must be one of"),
        ("sdf-gallery", {"classes": "Seen"}, "classes must be one of"),
        ("tldf-tables", {"shift": "drfit"}, "shift must be one of"),
        ("idf-protocols", {"rows": "half"}, "rows must be one of"),
        ("idf-protocols", {"stage": "serach"}, "stage must be one of"),
        ("tldf-protocols", {"direction": "mnist"}, "direction must be one of"),
        ("disdf", {"dataset": "wine"}, "2,500 rows of wine, which has 178"),
        ("subset-weights", {"dataset": "spambase", "n_train": 4000}, "which has 4,597"),
        ("tldf-digits", {"direction": "optdigits-mnist", "percent": 400}, "which has 5,620"),
        ("speed-fit", {"method": "scikit-learn", "model": "cascade"}, "model of scikit-learn"),
        ("speed-scaling", {"dataset": "mnist", "n_train": 7000}, "70,000 rows of mnist"),
        ("memory-proximities", {"n_train": 20}, "n_neighbors must be an integer from 1 to 19"),
    ],
)
def test_a_setting_that_cannot_be_met_is_refused(name, settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        experiments.run(name, seeds=1, out=tmp_path, **settings)
    assert not (tmp_path / f"{name}.csv").exists()


# Simulations have as many rows as are asked for.
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in catalogue.names()
        if "n_train" in setting_names(catalogue.find(name))
        and name not in ("oblique-simulations", "oblique-density", "structured-simulations")
        and name not in ("parity-peers", "graph-rivals", "blend-million")
    ],
)
def test_no_study_takes_more_training_rows_than_its_data_has(name):
    # Their grids begin with simulations, or with tables that are used whole.
    mixed = ("imprecise-sets", "subset-weights", "transitions")
    settings = {"dataset": "mnist"} if name in mixed else {}
    with pytest.raises(ValueError, match="rows of|n_train|train_size"):
        experiments.run(name, seeds=1, n_train=200_000, **settings)
