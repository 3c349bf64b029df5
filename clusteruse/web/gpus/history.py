"""The History tab: who held the GPUs."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.history import History, history
from clusteruse.questions.gpus.holders import FREE, UNKNOWN
from clusteruse.questions.gpus.layers import OTHERS, THINNING, bucket_means, gpus_in_use, thinned
from clusteruse.questions.gpus.totals import Totals, totals
from clusteruse.questions.quality import unread_files
from clusteruse.render.charts import area_view
from clusteruse.web import charts, choices, controls, state
from clusteruse.web.formatting import (
    Tile,
    amount,
    bar,
    number,
    percent_text,
    plain,
    show_table,
    tiles,
    zone_of,
)
from clusteruse.web.gpus.colors import user_colors
from clusteruse.web.widgets import download, file_name, warn
from clusteruse.windows import Window, extent
from clusteruse.words import format_step
from plots import theme
from plots.panels import stack_panel

_TOP = 12
# As a large area, the board's black FREE would drown the users.
_COLORS = {FREE: theme.PALE, OTHERS: "#5d6470", UNKNOWN: "#868e9b22"}


def show_history(dataset: Dataset) -> None:
    if (past := history(dataset)) is None:
        st.markdown(
            "**No history yet.** It takes two readings of a GPU. `clusteruse collect --gpus` "
            "records them, and a board's history table can be read as CSV or Parquet."
        )
        for file, reason in unread_files(dataset)[:3]:
            warn(f"{file} was skipped: {reason}")
        return
    window, fault = state.current_window(past)
    notice = st.container()
    if fault:
        notice.warning(plain(fault), icon=":material/warning:")
    controls.window_controls(past, window)
    found = totals(past, window)
    _tiles(found)
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        draw = thinned if choices.pick("polls", "Polls") == "thinned" else bucket_means
    stack = draw(past, window, _TOP)
    if not found.hours:
        said = f"**No readings** in this window; {extent(past)}"
    elif stack.step:
        said = f"**Means over {format_step(stack.step)}**"
    else:
        said = f"**Polls more than {format_step(THINNING)} apart.** The figures use every poll"
    caption.caption(f"{said} · {zone_of(past.clock)}")
    colors = user_colors(dataset) | _COLORS
    layers = [{"label": k, "color": colors[k], "values": v} for k, v in stack.layers.items()]

    def overview(around: Window) -> tuple[pl.Series, pl.Series]:
        line = gpus_in_use(past, around)
        return line.edges, line.layers["in use"]

    message = area_view(past, window, stack.edges, layers, overview)
    panel = stack_panel("GPUs by user", _TOP + 4, 380, area=True)
    charts.draw_timeline(past, window, (panel,), message)
    _ranking(past, window, found)


def _tiles(found: Totals) -> None:
    power = found.power_percent
    held, free, kwh = sum(found.by_user.values()), found.free_hours, found.kwh
    tiles(
        [
            Tile("GPU-hours held", amount(held) if found.hours else None),
            Tile("GPU-hours free", None if free is None else amount(free)),
            Tile(
                "Energy",
                None if kwh is None else f"{amount(kwh)} kWh",
                f"from {percent_text(power)} of the GPU-time" if power else None,
            ),
            Tile(
                "Coverage",
                percent_text(found.coverage_percent),
                help="How much of the window has a reading of any GPU.",
            ),
        ]
    )


def _ranking(past: History, window: Window, found: Totals) -> None:
    if not (hours := found.by_user):
        return
    table = pl.DataFrame({"user": list(hours), "gpu_hours": list(hours.values())})
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container().markdown("##### GPU-hours by user", anchors=False)
        name = file_name("clusteruse-gpu-hours", past.clock, window)
        download("Download GPU-hours", "csv", name, lambda: table)
    columns = {
        "user": "User",
        "share": bar("Share of the GPU-hours held"),
        "gpu_hours": number("GPU-hours", table["gpu_hours"]),
    }
    share = 100 * pl.col("gpu_hours") / pl.col("gpu_hours").sum()
    show_table(table.with_columns(share=share), columns)
