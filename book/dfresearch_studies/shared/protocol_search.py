"""The stages of a search for a protocol under which a slide's table reproduces.

The stage "search" tries every combination of some choices. Three protocols are then run again on
fresh seeds, and only those runs are judged: "first" is the book's reading of the slide, "closest"
came nearest to its figures, and "largest-gain" is where the weights helped most.
"""

from collections.abc import Mapping
from typing import Any

from dfresearch.experiments import Claim

SEARCH_SEEDS = 3
FRESH_SEEDS = 10
STAGES = (
    f"The stage search tries every combination on {SEARCH_SEEDS} seeds. The other stages run one "
    f"protocol each on {FRESH_SEEDS} fresh seeds: first is the book's reading of the slide, "
    "closest came nearest to its figures in the search, and largest-gain is where weights helped "
    "most. plain and weighted are the accuracies of one cascade without and with tree weights. A "
    "lam of auto is rows × trees / 20."
)


def stage_seed(stage: str, seed: int) -> int:
    """Give the seed of a run's draws, so that no later stage repeats one of the search's."""
    return seed if stage == "search" else 1_000_000 + seed


def grid(
    cells: Mapping[str, Any], choices: Mapping[str, Any], chosen: Mapping[str, Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Give the blocks of all stages, for the slide's cells."""
    blocks = [{"stage": "search", **cells, **choices, "seeds": SEARCH_SEEDS}]
    for stage, protocol in chosen.items():
        blocks.append({"stage": stage, **cells, **protocol, "seeds": FRESH_SEEDS})
    return blocks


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
