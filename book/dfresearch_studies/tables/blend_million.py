"""What the blended forest needs for a million rows."""

from dfresearch.experiments import Experiment
from dfresearch_studies.shared import long_tables

EXPERIMENT = Experiment(
    name="blend-million",
    protocol="Friedman's first function, whose noise gives an error of 1. The peak of resident "
    "memory includes the table.",
    function=long_tables.fit_many_rows,
    grid=[{"method": "blend", "n_train": 1_000_000, "seeds": 1}],
    quick=[{"method": "blend", "n_train": 5000, "seeds": 1}],
    columns="measurement",
    timings=["seconds", "wall", "peak_mib", "added_mib"],
    tolerance=0.02,
)
