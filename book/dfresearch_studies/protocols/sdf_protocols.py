"""The slide's table of gcForest against the Siamese deep forest, under other protocols."""

from dfresearch import SiameseDeepForest, draw_pairs
from dfresearch.experiments import Experiment, Setting
from dfresearch.weights import Contaminated
from dfresearch_studies.shared import draws, protocol_search

N_TEST_PAIRS = 2000
N_IMAGES = 10_000
CELLS = {"n_pairs": [100, 500, 1000], "n_trees": 100}
CHOICES: Setting = {"images": ["apart", "shared"], "rows": ["all", "folds"], "leaf": [1, 5]}
CHOSEN = {
    "first": {"images": "apart", "rows": "all", "leaf": 1, "levels": 1, "lam": "auto"},
    "closest": {"images": "apart", "rows": "folds", "leaf": 1, "levels": 2, "lam": "auto"},
    "largest-gain": {"images": "shared", "rows": "folds", "leaf": 5, "levels": 1, "lam": 0},
}


def draw(setting: Setting, seed: int) -> draws.Split:
    n_pairs = setting["n_pairs"]
    if setting["images"] == "shared":
        X, y, _, _ = draws.draw_standard("mnist", n_pairs, seed)
        images = draws.Split(X, y, X, y)
    elif setting["stage"] == "search":
        images = draws.draw_validation("mnist", N_IMAGES, N_IMAGES, seed)
    else:
        images = draws.draw_standard("mnist", N_IMAGES, seed)
    train = draw_pairs(images.X, images.y, n_pairs, random_state=2 * seed)
    test = draw_pairs(images.X_test, images.y_test, N_TEST_PAIRS, random_state=2 * seed + 1)
    return draws.Split(*train, *test)


def accuracy(setting: Setting, seed: int) -> float:
    weights = {"within": Contaminated(0)} if setting["lam"] is None else {"lam": setting["lam"]}
    model = protocol_search.cascade(setting, seed, kind=SiameseDeepForest, **weights)
    model.set_params(features="concatenated", margin=0.0, as_printed=setting["rows"] == "all")
    return draw(setting, seed).score(model)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    return protocol_search.both_scores(accuracy, setting, seed)


EXPERIMENT = Experiment(
    name="sdf-protocols",
    protocol=(
        "Pairs are concatenated, half show the same digit, and 2,000 are scored. With new test "
        "images, training pairs come from 10,000 images and scored pairs from 10,000 others: "
        "training images in the search, and the test set later. Otherwise both come from the same "
        "images, one for each training pair. A level has 2 + 2 forests, and the pairs in a leaf "
        "are a minimum. Forests grow on all rows, as printed, or on two folds of three, with the "
        f"slide's loss on held-out pairs. {protocol_search.STAGES} The closest protocol has 20 "
        "further seeds, because ten left its gain open."
    ),
    function=measure,
    grid=[
        *protocol_search.grid(CELLS, CHOICES, CHOSEN),
        {"stage": "closest", **CELLS, **CHOSEN["closest"], "seeds": 30},
    ],
    quick=[{"stage": "first", "n_pairs": 100, "n_trees": 100, **CHOSEN["first"], "seeds": 3}],
    columns="n_pairs",
    tolerance=0.005,  # The solver's sums depend on the BLAS library.
    claims=[protocol_search.gain("Tree weights make the Siamese forest more accurate", CHOSEN)],
)
