"""What `plot.explore` hands to the browser. `test_book_site.py` works the figures there."""

import altair as alt
import numpy as np
import pandas as pd
import pytest

from dfresearch import plot
from dfresearch.plot import MEDIA_TYPE


@pytest.fixture
def explore(shown):
    def specification(chart, controls, **options):
        plot.explore(chart, controls, caption="Move it.", alt="Dots.", **options)
        return shown[0].data[MEDIA_TYPE]

    return specification


def dots(**columns):
    return alt.Chart(pd.DataFrame(columns | {"x": 1.0})).mark_point().encode(x="x")


@pytest.mark.parametrize(
    ("values", "widget"),
    [
        (np.linspace(0, 0.3, 4), {"input": "range", "min": 0, "max": 0.3, "step": 0.1}),
        ([1, 2, 5], {"input": "radio", "options": [1, 2, 5]}),
        (["a, b", "c"], {"input": "radio", "options": ["a, b", "c"]}),
    ],
)
def test_only_even_steps_get_a_slider(explore, values, widget):
    (control,) = explore(dots(k=values), {"k": "Size"})["params"]
    assert control == {"name": "k", "value": values[0], "bind": widget | {"name": "Size "}}


def test_only_frames_with_the_column_are_filtered(explore):
    chart = alt.concat(dots(k=[1, 2]) + dots(other=[3]), dots(other=[4]))
    layered, alone = explore(chart, {"k": "Size"})["concat"]
    filters = [view.get("transform") for view in [*layered["layer"], alone]]
    assert filters == [[{"filter": "datum.k == k"}], None, None]


def test_flags_are_written_as_vega_reads_them(explore):
    (data,) = explore(dots(k=[True, False]), {"k": "On"})["datasets"].values()
    assert data == "k,x\n1,1\n0,1\n"


@pytest.mark.parametrize(
    ("controls", "start", "message"),
    [
        ({"size": "Size"}, None, "No frame of the chart has the column 'size'"),
        ({"k": "Size"}, {"k": 7}, "k cannot start at 7"),
        ({"k": "Size"}, {"x": 1}, "not among the controls"),
        ({"n trees": "Trees"}, None, "a name such as n_trees"),
        ({"width": "Width"}, None, "Vega has its own use"),
    ],
)
def test_a_wrong_control_is_named(explore, controls, start, message):
    with pytest.raises(ValueError, match=message):
        explore(dots(k=[1, 2], width=[1, 2], **{"n trees": [1, 2]}), controls, start=start)
