"""DisDF's accuracy on small tables, with λ chosen fairly and with λ chosen on the test rows."""

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws

from .disdf import CASCADES


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split, own = draws.draw_table(setting["dataset"], 100, 1000, seed), CASCADES[setting["method"]]
    if "lam" in own:
        models = [baselines.cascade(30, seed, **own | {"lam": lam}) for lam in (1000, 10, 0)]
        inner = draws.Split(split.X[:67], split.y[:67], split.X[67:], split.y[67:])
        chosen = int(np.argmax([inner.score(model) for model in models]))
    else:  # It has no λ, so it gets as many tries at its seed.
        models, chosen = [baselines.cascade(30, seed + 1000 * k, **own) for k in range(3)], 0
    scores = [split.score(model) for model in models]
    return {"accuracy": scores[chosen], "best_on_test": max(scores)}


TWINS = {"disdf-printed": "cascade-no-folds", "disdf": "cascade"}
TABLES = ["glass", "haberman", "heart_cleveland", "ionosphere", "sonar", "spectf", "wdbc", "wine"]
EXPERIMENT = Experiment(
    name="disdf-tables",
    protocol=(
        "The seed draws 100 training rows, and the rest are scored. A level has 2 + 2 forests of "
        "30 trees. DisDF tries λ = 1,000, 10 and 0. The fair choice fits on 67 training rows, "
        "takes the λ that does best on the other 33 (the largest, in a tie), and refits. The "
        "unfair choice is the best of the three on each run's test rows. A plain cascade has no "
        "λ: its fair score is that of one seed, and its unfair score the best of three seeds. "
        "Every claim is against the cascade's fair score, so those on the test rows measure what "
        "that mistake would report."
    ),
    function=measure,
    grid=[{"method": [*TWINS.values(), *TWINS], "dataset": TABLES, "seeds": 10}],
    quick=[{"method": ["cascade", "disdf"], "dataset": "wine", "seeds": 2}],
    tolerance=0.02,  # The weights' last digits depend on the BLAS library.
    show=["accuracy"],
    claims=[
        Claim(
            f"{name} is more accurate than its cascade on small tables, with λ chosen {how}",
            high={"method": method, "measurement": measurement},
            low=TWINS[method],
        )
        for method, name in [("disdf-printed", "DisDF as printed"), ("disdf", "Our default DisDF")]
        for measurement, how in [("accuracy", "fairly"), ("best_on_test", "on the test rows")]
    ],
)
