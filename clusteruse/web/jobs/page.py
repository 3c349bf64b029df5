"""The Jobs page: who used the cluster."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.jobs.runs import Runs, values_of
from clusteruse.questions.jobs.usage import OTHER, Layer, groups, stacked, totals
from clusteruse.render.charts import stack_view
from clusteruse.web import charts, choices, state
from clusteruse.web.formatting import bar, number, show_table, zone_of
from clusteruse.web.jobs import allocations, efficiency, listing, spread
from clusteruse.web.jobs.tiles import show_tiles
from clusteruse.web.widgets import download, file_name
from clusteruse.windows import Window, bar_edges, extent
from clusteruse.words import NOT_RECORDED
from plots import theme
from plots.panels import stack_panel

TOP = len(theme.LAYERS)
_RANKED = 10
_MEASURES = state.PICKS["measure"]
_STATE_COLORS = {
    "COMPLETED": theme.BLUE,
    "FAILED": theme.RED,
    "TIMEOUT": theme.ORANGE,
    "CANCELLED": theme.SKY,
    "OUT_OF_MEMORY": theme.PURPLE,
    "NODE_FAIL": theme.YELLOW,
}
HEADLINE = ["jobs", "users", "core_hours", "gpu_hours", "running_core_hours", "lost_core_hours"]


def show_jobs(dataset: Dataset, series: Rebuilt, window: Window) -> None:
    filters = _filters(series.runs)
    runs = series.runs.filtered(filters)
    found = totals(runs, window, HEADLINE).row(0, named=True)
    show_tiles(found, "graph_headline")
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        measure = choices.pick("measure", "Measure")
        by = choices.pick("by", "By")
    edges, bucket = bar_edges(window, runs.clock)
    layers = stacked(runs, edges, by, measure, TOP)
    if measure not in runs.jobs.recorded:
        said = f"**{_MEASURES[measure]} are not recorded** in these logs"
    elif not layers:
        said = f"**No {_MEASURES[measure]} match** in this window; {extent(series)}"
    else:
        said = f"**{_MEASURES[measure]} in each {bucket}**"
    caption.caption(f"{said} · {zone_of(runs.clock)}")
    panel = stack_panel(f"{_MEASURES[measure]} by {by}", TOP + 2, 360)
    message = stack_view(series, window, edges, _coloured(layers, by))
    charts.show_timeline(dataset.settings, series, window, (panel,), message)
    _ranking(runs, window, by, "core_hours" if measure == "cores" else "gpu_hours")
    with choices.tabs("tab") as tab:
        if tab == "waits":
            spread.show_waits(runs, window)
        elif tab == "histograms":
            spread.show_histograms(runs, window)
        elif tab == "efficiency":
            efficiency.show_efficiency(runs, window)
        elif tab == "allocations":
            allocations.show_allocations(dataset, series.name.cluster, filters)
        else:
            listing.show_listing(dataset, runs, window)


def _filters(runs: Runs) -> dict[str, list[str]]:
    filters = {}
    grid = st.grid(len(state.FILTERS), min_column_width=150, gap="xsmall", key="graph_filters")
    for parameter, column in state.FILTERS.items():
        key = state.key_of(parameter)
        # A link's value that no run has stays, and matches nothing, rather than show everyone.
        options = list(dict.fromkeys([*values_of(runs, column), *st.session_state.get(key, [])]))
        filters[column] = grid.multiselect(
            parameter.capitalize(),
            options,
            key=key,
            placeholder=f"All {parameter}",
            label_visibility="collapsed",
            select_all=False,
            persist_state="session",
        )
    return filters


def _coloured(layers: list[Layer], by: str) -> list[dict[str, object]]:
    fixed = _STATE_COLORS if by == "state" else {}
    taken = {fixed.get(layer.name) for layer in layers}
    free = (color for color in theme.LAYERS if color not in taken)

    def color(layer: Layer) -> str:
        if layer.is_group:
            return fixed.get(layer.name) or next(free)
        return theme.GREY if layer.name == OTHER else theme.PALE

    return [{"label": each.name, "color": color(each), "values": each.hours} for each in layers]


def _ranking(runs: Runs, window: Window, by: str, measure: str) -> None:
    found = groups(runs, window, by, ["core_hours", "gpu_hours", "jobs"])
    found = found.filter((pl.col("jobs") > 0) | (pl.col(measure) > 0))  # not just running jobs
    found = found.sort(measure, descending=True, nulls_last=True, maintain_order=True)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container().markdown(f"##### Ranked by {by}", anchors=False)
        name = file_name(f"clusteruse-by-{by}", runs.clock, window)
        download(
            "Download every figure", "csv", name, lambda: _zoned(runs, groups(runs, window, by))
        )
    if found.height > _RANKED + 1:
        rest = found[_RANKED:]
        sums = (pl.when(pl.col(c).count() > 0).then(pl.col(c).sum()) for c in rest.columns[1:])
        other = rest.select(pl.lit(f"{rest.height:,} others").alias("name"), *sums)
        found = pl.concat([found[:_RANKED], other], how="vertical_relaxed")
    share = (100 * pl.col(measure) / pl.col(measure).sum()).fill_nan(None)
    columns = {
        "name": by.capitalize(),
        "share": bar(f"Share of {'core' if measure == 'core_hours' else 'GPU'}-hours"),
        "core_hours": number("Core-hours", found["core_hours"]),
        "gpu_hours": number("GPU-hours", found["gpu_hours"]),
        "jobs": number("Jobs"),
    }
    show_table(found.with_columns(share=share), columns, NOT_RECORDED)


def _zoned(runs: Runs, table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(runs.clock.zoned(pl.selectors.datetime()))
