"""The side-by-side page: every cluster, and the chosen one's queues."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.compare import compared, together
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.series import Series
from clusteruse.questions.sources import series_names, source_for
from clusteruse.render.charts import chart_view
from clusteruse.settings import Settings
from clusteruse.web import charts, live, state
from clusteruse.web.formatting import bar, number, percent, plain, show_table, zone_of
from clusteruse.web.widgets import warn
from clusteruse.windows import Window
from plots import theme
from plots.panels import Line, Panel

_Shown = dict[str, tuple[Series | Rebuilt, Settings]]  # by the key of its line


def show_comparison(datasets: list[Dataset], series: Series | Rebuilt, window: Window) -> None:
    """The window and the clock are those of `series`."""
    clusters: _Shown = {}
    queues: _Shown = {}
    for dataset in datasets:
        for name in series_names(dataset):
            if name.queue is None or name.cluster == series.name.cluster:
                group = queues if name.queue else clusters
                key = f"{'queue' if name.queue else 'cluster'}{len(group)}"
                group[key] = source_for(dataset, name), dataset.settings
    every = clusters | queues
    _table(every, window)
    if len({each.clock.zone is None for each, _ in every.values()}) > 1:
        warn("Some of these have no timezone, so their times may be hours apart.")
    titles = {"Clusters": clusters, f"Queues of {series.name.cluster}": queues}
    panels = tuple(
        Panel(f"{title}: CPU %", _lines(group), 300, 100)
        for title, group in titles.items()
        if len(group) > 1 or (group and group is queues)
    )
    if not panels:
        return
    keys = charts.charted_keys(panels)
    drawn = together({key: every[key][0] for key in keys}, window, series.clock)
    said = [f"**{drawn.resolution.capitalize()}**", zone_of(series.clock)]
    said.append(plain(f"Periods count back from the newest time of {series.name.title}"))
    if any(len(group) > len(theme.LAYERS) for group in titles.values()):
        said.append(f"A chart has the first {len(theme.LAYERS)} rows")
    st.caption(" · ".join(said))
    message = chart_view(series, window, drawn, keys, overview="cpu_percent")
    message |= {"sampled": None, "hidden": state.view().hidden}
    charts.show_timeline(Settings(), series, window, panels, message)


def every_dataset(settings: Settings) -> list[Dataset]:
    found = [(each, live.wait_for(live.shared_store(each))) for each in settings.each_store]
    for each, dataset in found:
        if dataset is None or dataset.is_empty:
            warn(f"{each.cluster} is left out: it has no snapshots or accounting.")
    return [dataset for _, dataset in found if dataset and not dataset.is_empty]


def _lines(group: _Shown) -> tuple[Line, ...]:
    return tuple(
        Line(key, series.name.queue or series.name.cluster, color, "%")
        for (key, (series, _)), color in zip(group.items(), theme.LAYERS, strict=False)
    )


def _table(every: _Shown, window: Window) -> None:
    rows = [compared(series, window, settings) for series, settings in every.values()]
    table = pl.DataFrame(rows, infer_schema_length=None)
    columns = {
        "name": "Cluster or queue",
        "utilization_percent": bar("Utilization"),
        "core_hours": number("Core-hours", table["core_hours"]),
        "availability_percent": percent("Availability", 1),
        "cpu_total": number("Cores"),
        "jobs_running": number("Jobs running", table["jobs_running"]),
        "jobs_queued": number("Jobs queued", table["jobs_queued"]),
        "coverage_percent": percent("Coverage", 1),
        "newest": "Newest data",
    }
    show_table(table, columns, unknown="no data")
    st.caption("Cores and jobs are means. Each row stands by itself, and nothing is added up.")
