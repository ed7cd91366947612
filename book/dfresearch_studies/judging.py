"""The book's verdicts: corrected for their number, and put into words for a table."""

from scipy.stats import false_discovery_control

from dfresearch.experiments import Experiment, Table, claims, report
from dfresearch.experiments.claims import Verdict

from . import catalogue

FALSE_DISCOVERY_RATE = 0.05
UNDECIDED = ("not ruled out", "inconclusive")


def verdicts(name: str | None, kind: str | None) -> Table:
    """Judge one of the book's experiments, or all, by the stored runs."""
    rows = []
    for each in catalogue.names() if name is None else [name]:
        rows += claims.judge(catalogue.find(each), catalogue.stored(each))
    if name is None:
        correct(rows)
        return report.verdict_table(rows, None, kind)
    command = f"dfresearch reproduce {name} --out runs && dfresearch verdicts {name} --path runs"
    table = report.verdict_table(rows, catalogue.find(name), kind)
    table.notes["Remake"] = f"{command} --kind {kind}" if kind else command
    return table


def correct(rows: list[Verdict]) -> None:
    """Give each claim its verdict after Benjamini-Hochberg, among our claims or among others'."""
    for own in (False, True):
        family = [row for row in rows if row["own"] == own and row.get("p_value") is not None]
        adjusted = false_discovery_control([row["p_value"] for row in family])
        for row, rate in zip(family, adjusted, strict=True):
            stands = rate <= FALSE_DISCOVERY_RATE or row["verdict"] in UNDECIDED
            row["corrected"] = row["verdict"] if stands else "inconclusive"


def version_notes(rows: list[Verdict]) -> dict[str, str]:
    """Give a note for each experiment whose verdicts rest on stored runs."""
    stored = [row for row in rows if row["results_version"]]
    note = "Results version {results_version}. {departures}"
    return {row["title"]: note.format_map(row) for row in stored}


def wording(row: Verdict) -> str:
    """Spell out a verdict. "Negligible" alone would read as "no difference"."""
    may_lose = row["verdict"] == "negligible" and row["low"] <= -row["smallest"]
    return "negligible gain, or a loss" if may_lose else row["verdict"]


def reword(experiment: Experiment | None, row: Verdict) -> dict[str, str]:
    """Give the cells of a verdict that are shown in other words or units than its data has."""
    cells = {"verdict": wording(row)}
    if row.get("corrected", row["verdict"]) != row["verdict"]:
        cells["verdict"] += ", but not after correction"
    # A reader's "error" may be in any unit, and a published figure is no difference.
    is_ours = experiment is None or catalogue.owns(experiment)
    is_share = row["measurement"].partition(":")[0] in catalogue.SHARES_OF_ROWS
    if is_ours and is_share and row["kind"] != "figure" and row["n"]:
        cells |= _in_points(row)
    return cells


def _in_points(row: Verdict) -> dict[str, str]:
    points = {name: 100 * row[name] for name in ("mean", "high")}
    cells = {"mean": f"{report.interval(points, 2)} points"}
    for name in ("published", "smallest"):
        if row[name]:
            cells[name] = f"{100 * float(row[name]):g} point{'s' * (row[name] != 0.01)}"
    if row["measured"].endswith(margin := str(row["smallest"])):
        cells["measured"] = row["measured"].removesuffix(margin) + cells["smallest"]
    return cells
