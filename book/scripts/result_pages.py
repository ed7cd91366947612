"""Write a page for each experiment, from its stored runs. `build.py` calls this."""

import shutil

import matplotlib.pyplot as plt
import pandas as pd
import yaml

import dfresearch
from dfresearch import experiments, plot
from dfresearch.experiments._reporting.figure import NOT_SETTINGS
from dfresearch.experiments._running import registry, store

MAX_PANELS = 16
# These have too many methods for a column each, so a setting runs across their tables.
ACROSS = {"idf-mnist": "n_train", "sdf-mnist": "n_pairs", "tldf-digits": "direction"}

PAGE = """\
---
html_theme.sidebar_secondary.remove: true
---

# {name}

{about}. {used_in}

![{caption}]({name}.png)

{caption}

## Means

{means}

{verdicts}

## Runs and citation

[Download the runs]({name}.csv), {n_runs:,} in all, or read them with `experiments.load("{name}")`.
[How to cite](../cite.md) explains the versions.

```bibtex
{bibtex}
```
"""


def bibtex(name, version, year, address):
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


def describe(settings, separator):
    """Name the settings of each row."""

    def words(name, value):
        return value if name == "method" else f"{name}: {str(value).removesuffix('.0')}"

    return [
        separator.join(words(name, value) for name, value in row.dropna().items())
        for _, row in settings.iterrows()
    ]


def arrange(means):
    """Put each mean on a line, in a panel. What should be compared shares a panel."""
    if "stage" in means:  # A search for a protocol has stages where others have methods.
        means = means.rename(columns={"stage": "method"})
    settings = means.drop(columns=NOT_SETTINGS)
    settings = settings.loc[:, settings.nunique() > 1]
    if "method" in settings:  # With the settings that only some methods have.
        on_lines = ["method", *settings.columns[settings.isna().any()]]
    elif len(means) > MAX_PANELS:
        on_lines = [name for name in settings if name != "dataset"]
    else:
        on_lines = list(settings)
    return means.assign(
        line=describe(settings[on_lines], ", "),
        setting=describe(settings.drop(columns=on_lines), "\n"),
    )


def draw_panel(ax, panel, lines, with_bars):
    place = panel.line.map(lines.index)
    if with_bars:
        ax.errorbar(panel["mean"], place, xerr=panel.high - panel["mean"], fmt="o", capsize=2)
    else:
        ax.plot(panel["mean"], place, "o", alpha=0.35)
    ax.plot(panel.published, place, "*", c="C1", ms=10, mfc="none")
    ax.set(xlabel=panel.measurement.iloc[0], title=panel.setting.iloc[0])
    ax.set_yticks(range(len(lines)), lines)
    ax.set_ylim(len(lines) - 0.5, -0.5)
    ax.grid(axis="y")
    ax.margins(x=0.1)
    ax.locator_params(axis="x", nbins=3 if with_bars else 6, steps=[1, 2, 4, 5, 10])


def draw(means):
    """Give a figure of the means, and its caption."""
    means = arrange(means)
    is_crowded = means.groupby(["measurement", "setting"]).ngroups > MAX_PANELS
    if is_crowded:
        means = means.assign(setting="")
    panels = [panel for _, panel in means.groupby(["measurement", "setting"], sort=False)]
    in_pairs = len(panels) in (2, 4) or means.measurement.nunique() == 2
    width = 2 if in_pairs else min(len(panels), 3)
    rows = [panels[start : start + width] for start in range(0, len(panels), width)]
    lines = [list(pd.concat(row).sort_index().line.unique()) for row in rows]
    figure, axes = plt.subplots(
        len(rows),
        width,
        sharey="row",
        squeeze=False,
        height_ratios=[len(names) for names in lines],
        figsize=(7.4, sum(1.4 + 0.2 * len(names) for names in lines)),
    )
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.08)
    for row_axes, row, names in zip(axes, rows, lines, strict=True):
        for ax, panel in zip(row_axes, row, strict=False):
            draw_panel(ax, panel, names, with_bars=not is_crowded)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    caption = "Each dot is the mean of one setting."
    if not is_crowded and (means.n > 1).any():
        caption += " Bars are 95% intervals over the seeds."
    if len(panels) > 1:
        caption += " Each panel has its own scale."
    if means.published.notna().any():
        caption += " Stars are published figures."
    return figure, caption


def used_in(name, source):
    # A name of one word, such as "outliers", could also be that of a column.
    mention = f'\\"{name}\\"' if "-" in name else f'(\\"{name}\\"'
    links = []
    for path in [*sorted(source.glob("notebooks/*.ipynb")), source / "book/speed.ipynb"]:
        if mention in path.read_text(encoding="utf-8"):
            links.append(f"[](../../{path.relative_to(source).as_posix()})")
    return f"The book discusses this experiment in: {'; '.join(links)}." if links else ""


def as_html(table):
    return f"```{{raw}} html\n{table._repr_html_()}\n```"


def corrections(verdicts):
    """List the claims that are decided only before the correction for many claims."""
    overturned = verdicts[(verdicts.kind == "claim") & (verdicts.verdict != verdicts.corrected)]
    if overturned.empty:
        return []
    lines = [f"- {row.claim} (`{row.setting}`)" for row in overturned.fillna("").itertuples()]
    lead = "These become inconclusive once [corrected](../verdicts.ipynb) for our many claims:"
    return [lead, "\n".join(lines).replace(" (``)", "")]


def write_all(source, root):
    """Write the pages, with their plots and runs, into `source`/book/results."""
    folder = source / "book/results"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    year = yaml.safe_load((root / "CITATION.cff").read_text())["date-released"].year
    address = yaml.safe_load((root / "_config.yml").read_text())["html"]["baseurl"]
    plt.switch_backend("agg")
    plot.use_style()
    plt.rc("font", size=9)
    plt.rc("axes", titlesize=9)
    judged = experiments.verdicts().data
    for name in registry.names():
        runs = experiments.load(name)
        table = experiments.table(name, columns=ACROSS.get(name))
        figure, caption = draw(table.data)
        figure.savefig(folder / f"{name}.png", dpi=110)
        plt.close(figure)
        shutil.copy(store.STORED / f"{name}.csv", folder)
        kinds = experiments.verdicts(name).data.kind.unique()
        verdicts = [as_html(experiments.verdicts(name, kind)) for kind in kinds]
        verdicts += corrections(judged[judged.experiment == name])
        page = PAGE.format(
            name=name,
            about=registry.find(name).reproduces,
            used_in=used_in(name, source),
            caption=caption,
            means=as_html(table),
            verdicts="\n\n".join(["## Verdicts", *verdicts]) if verdicts else "",
            n_runs=len(runs),
            bibtex=bibtex(name, runs.results_version.max(), year, address),
        )
        (folder / f"{name}.md").write_text(page, encoding="utf-8")
