"""The stages of a search for a protocol under which a slide's table reproduces.

The stage "search" tries every combination of some choices. Three protocols are then run again on
fresh seeds, and only those runs are judged: "first" is the book's reading of the slide, "closest"
came nearest to its figures, and "largest-gain" is where the weights helped most.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from dfresearch.experiments import Claim, Setting

from . import baselines

SEARCH_SEEDS = 3
FRESH_SEEDS = 10
ALWAYS_SEARCHED = {"levels": [1, 2], "lam": [0, "auto"]}
STAGES = (
    f"The search tries every combination on {SEARCH_SEEDS} seeds. The book's first reading of the "
    "slide, the protocol that came closest to its figures and the one with the largest gain from "
    f"weights then run on {FRESH_SEEDS} fresh seeds. The automatic λ is rows × trees / 20. Three "
    "seeds may pick the wrong protocol, and to match a level is not to find the authors' "
    "protocol: several ways of weakening a forest give much the same curve. Figures for other "
    "numbers of trees are judged under the first reading alone."
)


def both_scores(accuracy: Callable, setting: Setting, seed: int) -> dict:
    """Score one cascade without weights, for which ``lam`` is None, and with them."""
    if setting["stage"] != "search":
        seed += 1_000_000  # So that no later stage repeats one of the search's draws.
    plain = _remembered(accuracy, seed, **setting | {"lam": None})
    return {"plain": plain, "weighted": accuracy(setting, seed)}


@lru_cache(maxsize=1)  # Neighbouring runs differ only in λ, and share their plain cascade.
def _remembered(accuracy: Callable, seed: int, **setting: Any) -> float:
    return accuracy(setting, seed)


def cascade(setting: Setting, seed: int, **changes: Any) -> Any:
    """Give a cascade with the setting's trees, leaves and levels."""
    sizes = {"min_samples_leaf": setting["leaf"], "max_levels": setting["levels"]}
    return baselines.cascade(setting["n_trees"], seed, patience=None, **sizes, **changes)


def grid(cells: Setting, choices: Setting, chosen: Mapping[str, Any]) -> list[Setting]:
    """Give the blocks of all stages, for the slide's cells and a study's own choices."""
    search = {"stage": "search", **cells, **choices, **ALWAYS_SEARCHED, "seeds": SEARCH_SEEDS}
    later = [{"stage": stage, **cells, **chosen[stage], "seeds": FRESH_SEEDS} for stage in chosen]
    return [search, *later]


def gain(text: str, chosen: Mapping[str, Any]) -> Claim:
    """Give the claim that weights help, to be judged at each stage after the search."""
    return Claim(
        text,
        high={"measurement": "weighted"},
        low={"measurement": "plain"},
        where={"stage": list(chosen)},
        by=["stage"],
        source="Utkin's talk",
    )
