"""The slide's figures for the transfer deep forest, under other protocols."""

from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import baselines, protocol_search
from dfresearch_studies.steering.tldf_digits import USPS, domains

CHOICES: Setting = {
    "margin": ["kept", "cropped"],
    "pixels": ["unit-length", "raw"],
    "rows": ["all", "folds"],
    "leaf": [1, 5],
}
AS_PRINTED = {"rows": "all", "leaf": 1}
CHOSEN = {
    "first": {"margin": "kept", "pixels": "unit-length", **AS_PRINTED, "levels": 2, "lam": "auto"},
    "closest": {"margin": "cropped", "pixels": "raw", **AS_PRINTED, "levels": 1, "lam": "auto"},
    "largest-gain": {"margin": "kept", "pixels": "raw", **AS_PRINTED, "levels": 2, "lam": 0},
}


def accuracy(setting: Setting, seed: int) -> float:
    crop, raw = setting["margin"] == "cropped", setting["pixels"] == "raw"
    X, y, Z, truth = domains(setting["direction"], 100, seed, crop=crop, raw=raw)
    as_printed = setting["rows"] == "all"
    if setting["lam"] is None:
        plain = protocol_search.cascade(setting, seed, cv=None if as_printed else 3)
        return plain.fit(X, y).score(Z, truth)
    model = baselines.adapting_cascade(setting["n_trees"], seed, as_printed=as_printed)
    model.set_params(min_samples_leaf=setting["leaf"], max_levels=setting["levels"])
    model.set_params(loss="printed", lam=setting["lam"], shape=None, align=False, n_rounds=None)
    return model.fit(X, y, X_target=Z).score(Z, truth)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    return protocol_search.both_scores(accuracy, setting, seed)


EXPERIMENT = Experiment(
    name="tldf-protocols",
    protocol=(
        "The seed draws 2,000 MNIST and 1,800 USPS images. MNIST's blank margin is kept, or "
        "cropped to leave the central 20×20, before resizing to 16×16. Pixels are raw, from 0 to "
        "1, or scaled to unit length in each image. A level has 2 + 2 forests, and the rows in a "
        "leaf are a minimum. The weights solve the printed programme on the unlabelled target, "
        "which is then scored. The search reads the target's labels: it looks for the slide's "
        f"protocol, not for settings to recommend. {protocol_search.STAGES}"
    ),
    function=measure,
    grid=protocol_search.grid({"direction": USPS, "n_trees": 50}, CHOICES, CHOSEN),
    quick=[{"stage": "first", "direction": USPS, "n_trees": 10, **CHOSEN["first"], "seeds": 3}],
    columns="direction",
    tolerance=0.005,  # The solver's sums depend on the BLAS library.
    claims=[protocol_search.gain("TLDF's weights adapt a cascade", CHOSEN)],
)
