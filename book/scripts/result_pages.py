"""Write a page for each experiment, from its stored runs. `build.py` calls this."""

import math
import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import yaml

import dfresearch
from dfresearch import experiments, plot
from dfresearch.experiments import claims, definition, report
from dfresearch_studies import catalogue, judging, published, questions, stored_results

# These have too many methods for a column each, so a setting runs across their tables.
ACROSS = {"idf-mnist": "n_train", "sdf-mnist": "n_pairs", "tldf-digits": "direction"}
MARKS = questions.MARKS | {"negligible gain, or a loss": ("<", "C0")}
MOST_METHODS = 8  # The columns of means that fit a desktop.
MEANS = "Each number is a mean over seeds, ± half its 95% interval if there are several."
VERDICTS = (
    "## Verdicts\n\nA point of accuracy is one row in a hundred. *Negligible* means that any gain "
    "is too small to matter. [The rule](../reproducing.md#the-verdict-rule) explains each verdict."
)
NOT_RULED_OUT = (
    "*Not ruled out* means that the slide lies within our intervals for a single run, but that "
    "they are too wide to show agreement."
)
DIFFERENCES = (
    "Each mark is a mean difference on the same splits, with its 95% interval. Right of the line "
    "favours the claim, unless it claims equality. Effects in the grey band are too small to "
    "matter, by a [rule](../reproducing.md#the-smallest-effect-that-matters) that came after "
    "most runs."
)


def bibtex(name, version, root):
    year = yaml.safe_load((root / "CITATION.cff").read_text())["date-released"].year
    address = yaml.safe_load((root / "_config.yml").read_text())["html"]["baseurl"]
    fields = {
        "author": "{The dfresearch contributors}",
        "title": f"Random Forests and Deep Forests: experiment {{{name}}}",
        "year": year,
        "note": f"dfresearch {dfresearch.__version__}, results version {version}",
    }
    if address:
        fields["url"] = f"{address.rstrip('/')}/book/results/{name}.html"
    lines = [f"  {field:6} = {{{value}}}," for field, value in fields.items()]
    return "\n".join([f"@misc{{dfresearch-{name}-{version},", *lines, "}"])


def claim_rows(experiment):
    """The verdicts on the claims, with only those settings in `where` that tell them apart."""
    rows = claims.judge(experiment, catalogue.stored(experiment.name))
    rows = [row for row in rows if row["kind"] == "claim" and row["n"]]
    for alike in definition.group(rows, ["claim"]).values():
        common = set.intersection(*(set(row["where"].split("; ")) for row in alike))
        for row in alike:
            row["where"] = "; ".join(p for p in row["where"].split("; ") if p not in common)
            row["verdict"] = judging.wording(row)
    return pd.DataFrame(rows)


def answer(experiment, rows, judged, asked):
    """The verdicts on a slide, or else the questions that it answers, or else its first claim."""
    if rows.empty:
        return range_of_means(experiment)
    if not (on_slide := judged[judged.kind == "table"]).empty:
        return f"{slide_answer(experiment, on_slide)}\n\n{claim_answer(rows)}"
    if asked := [each for each in asked if each["experiment"] == experiment.name]:
        return "\n\n".join("**{ask}** {answer} *{effect}*".format_map(each) for each in asked)
    return claim_answer(rows)


def slide_answer(experiment, rows):
    slide = published.SLIDES[experiment.name.removesuffix("-protocols")]
    lines = [f"**Does [the slide's table]({slide}.md#means) reproduce under some protocol?**\n"]
    for row in rows.itertuples():
        if math.isnan(row.published):
            evidence = f"Our accuracy minus the slide's averages {questions.effect(row)}"
        else:
            evidence = f"It is {100 * row.published:.2f} points, and one run of ours gains "
            evidence += questions.effect(row)
        lines.append(f"- {row.claim}: **{row.verdict}**. {evidence}.")
    if "not ruled out" in set(rows.verdict):
        lines.append(f"\n{NOT_RULED_OUT}")
    return "\n".join(lines)


def claim_answer(rows):
    lines = [
        f"- {row.where}{' — ' if row.where else ''}**{row.verdict}**, at {questions.effect(row)}"
        for row in rows[rows.claim == rows.claim[0]].itertuples()
    ]
    return "\n".join([f"The claim: *{rows.claim[0]}*.\n", *lines])


def range_of_means(experiment):
    """What an experiment without claims found: each measurement's least and greatest mean."""
    lines = [f"{experiment.labels['about']}\n"]
    for name, rows in experiments.summary(experiment).groupby("measurement", sort=False):
        ends = rows.sort_values("mean").iloc[[0, -1]].to_dict("records")
        least, most = (report.interval(row, experiment.digits) for row in ends)
        span = f"**{least}**" if least == most else f"from **{least}** to **{most}**, by setting"
        lines.append(f"- {experiment.labels[name]}: {span}")
    return "\n".join([*lines, f"\n{MEANS}"])


def draw_differences(experiment, rows):
    """Give each measurement a panel, in which each claim heads the lines of its settings."""
    panels = dict(list(rows.groupby(rows.measurement.str.partition(":")[0], sort=False)))
    heights = [len(panel) + panel.claim.nunique() + 0.5 for panel in panels.values()]
    size = 7.4, 0.22 * sum(heights) + 0.5 * len(panels) + 0.6
    figure, axes = plt.subplots(len(panels), figsize=size, height_ratios=heights, squeeze=False)
    marks = {}
    for ax, (measurement, panel) in zip(axes.flat, panels.items(), strict=True):
        scale = 100 if measurement in catalogue.SHARES_OF_ROWS else 1
        panel = panel.assign(line=(panel.claim != panel.claim.shift()).cumsum() + range(len(panel)))
        for row in panel.drop_duplicates("claim").itertuples():
            beside = {"transform": ax.get_yaxis_transform(), "va": "center", "in_layout": False}
            ax.text(0.005, row.line - 1, row.claim, size=8, bbox={"color": "w", "pad": 1}, **beside)
        band = scale * panel.smallest
        ax.barh(panel.line, 2 * band, 1, -band, color="0.9", zorder=0)
        for verdict, part in panel.groupby("verdict"):
            half, (marker, color) = scale * (part.high - part["mean"]), MARKS[verdict]
            mean = scale * part["mean"]
            marks[verdict] = ax.errorbar(mean, part.line, xerr=half, fmt=marker, c=color, ms=5)
        ax.axvline(0, c="black", lw=0.8)
        ax.set_yticks(panel.line, panel["where"])
        ax.set(ylim=(panel.line.max() + 0.8, -0.7), xmargin=0.05)
        ax.set_xlabel(f"{experiment.labels[measurement]}: difference" + " in points" * (scale > 1))
    figure.legend(marks.values(), marks, loc="outside upper right", ncols=3)
    return figure


def used_in(name, source):
    # A name of one word, such as "outliers", could also be that of a column.
    mention = f'\\"{name}\\"' if "-" in name else f'(\\"{name}\\"'
    paths = [*sorted(source.glob("notebooks/*.ipynb")), source / "book/speed.ipynb"]
    paths = [path for path in paths if mention in path.read_text(encoding="utf-8")]
    links = [f"[](../../{path.relative_to(source).as_posix()})" for path in paths]
    return f"The book discusses this experiment in: {'; '.join(links)}." if links else ""


def code_names(experiment, runs):
    settings = definition.setting_values(experiment)
    values = [value for name in settings if name != "dataset" for value in settings[name]]
    names = dict.fromkeys(name for name in [*runs, *values] if name in experiment.labels)
    return "\n".join(f"- `{name}`: {experiment.labels[name]}" for name in names)


def as_html(table):
    without_link_to_itself = re.sub(r'<a href="\.\./.*?</a> · ', "", table._repr_html_())
    unbroken = re.sub(r" ±(?=&nbsp;[\d.]+ points)", "&nbsp;±", without_link_to_itself)
    return f"```{{raw}} html\n{unbroken}\n```"


def parts_of_means(experiment):
    """Smaller tables, if the whole one is too wide or buries its judged runs under a search."""
    name, values = experiment.name, definition.setting_values(experiment)
    stages, methods, parts = values.get("stage", []), values.get("method", []), []
    for stage in [stage for stage in stages if stage != "search"]:
        parts.append(experiments.table(name, stage=stage, columns="measurement"))
        parts[-1].title = f"{experiment.labels['title']}: {experiment.labels[stage]}"
    if len(methods) > MOST_METHODS and not (name in ACROSS or experiment.columns):
        subject, *rivals = methods  # Each part has the first method, to compare with.
        groups = np.array_split(rivals, math.ceil(len(rivals) / (MOST_METHODS - 1)))
        for number, group in enumerate(groups, 1):
            parts.append(experiments.table(name, method=[subject, *group.tolist()]))
            parts[-1].title += f", part {number} of {len(groups)}"
    return parts


def means(experiment):
    whole = as_html(experiments.table(experiment.name, columns=ACROSS.get(experiment.name)))
    if not (parts := parts_of_means(experiment)):
        return whole
    folded = f"````{{dropdown}} All the settings in one table\n{whole}\n````"
    return "\n\n".join([*map(as_html, parts), folded])


def verdict_tables(name, judged):
    """A table for each kind, and the claims that are decided only before the correction."""
    kinds = [kind for kind in ("table", "claim", "figure") if kind in set(judged.kind)]
    parts = [as_html(experiments.verdicts(name, kind)) for kind in kinds]
    overturned = judged[(judged.kind == "claim") & (judged.verdict != judged.corrected)]
    lead = "These do not survive the [correction for many claims](../reproducing.md#many-claims):\n"
    lines = [f"- {row.claim}, at {questions.effect(row)}" for row in overturned.itertuples()]
    if lines:
        parts.append("\n".join([lead, *lines]))
    return "\n\n".join([VERDICTS, *parts]) if parts else ""


def page(experiment, rows, judged, asked, source, root):
    """`rows` are its `claim_rows`, `judged` all its verdicts, and `asked` the book's questions."""
    name, words, runs = experiment.name, experiment.labels, experiments.load(experiment.name)
    departures = experiment.departures and f"**Departures.** {experiment.departures}"
    needs = words.get("needs", "only this package")
    n_runs, version = len(runs), runs.results_version.max()
    return f"""\
---
html_theme.sidebar_secondary.remove: true
---

# {words["title"]}

{answer(experiment, rows, judged, asked)}

![{words["about"]}]({name}.png)

{"" if rows.empty else DIFFERENCES}

## Protocol

{"" if rows.empty else words["about"]} {used_in(name, source)}

{" ".join(experiment.protocol.split())}

{departures}

```{{dropdown}} The names that the code and the runs use
{code_names(experiment, runs)}
```

{verdict_tables(name, judged)}

## Means

{means(experiment)}

## Remake

All the runs take about {stored_results.cost(experiment)} of CPU time. They need {needs}.

```bash
dfresearch reproduce {name} --out runs
```

## Runs and citation

[Download the runs]({name}.csv), {n_runs:,} in all, or read them with `experiments.load("{name}")`.
[How to cite](../cite.md) explains the versions, and says what we could not read.

```bibtex
{bibtex(name, version, root)}
```
"""


def write_all(source, root):
    """Write the pages, with their plots and runs, into `source`/book/results."""
    folder = source / "book/results"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    plt.switch_backend("agg")
    plot.use_style()
    plt.rc("font", size=9)
    everything = experiments.verdicts().data
    asked = questions.answered(everything)
    for name in catalogue.names():
        experiment = catalogue.find(name)
        rows, judged = claim_rows(experiment), everything[everything.experiment == name]
        figure = experiments.plot(name) if rows.empty else draw_differences(experiment, rows)
        figure.savefig(folder / f"{name}.png", dpi=130)
        plt.close(figure)
        shutil.copy(catalogue.results_folder() / f"{name}.csv", folder)
        text = page(experiment, rows, judged, asked, source, root)
        (folder / f"{name}.md").write_text(text, encoding="utf-8")
