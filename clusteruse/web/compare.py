"""The side-by-side page: every cluster, and the chosen one's queues."""

import streamlit as st

from clusteruse.questions import capacity, usage
from clusteruse.render.charts import chart_view
from clusteruse.settings import Settings
from clusteruse.timeline import Timeline
from clusteruse.web import charts, live, state
from clusteruse.web.formatting import plain, zone_of
from clusteruse.web.table import columns_of, show_answer
from clusteruse.web.widgets import warn
from plots import theme
from plots.panels import Line, Panel

_Shown = dict[str, tuple[Timeline, Settings]]  # by the key of its line


def show_comparison(scope: state.Scope) -> None:
    """The window and the clock are those of the chosen series."""
    series, window = scope.timeline, scope.window
    scope.followed.extend(live.other_clusters(scope.settings, scope.dataset))
    clusters: _Shown = {}
    queues: _Shown = {}
    order = scope.settings.each_store
    for dataset in sorted(
        [scope.dataset, *scope.followed], key=lambda each: order.index(each.origin)
    ):
        for name in dataset.series:
            if name.queue is None or name.cluster == series.name.cluster:
                group = queues if name.queue else clusters
                key = f"{'queue' if name.queue else 'cluster'}{len(group)}"
                group[key] = dataset.timeline(name), dataset.settings
    every = clusters | queues
    answer = capacity.side_by_side(list(every.values()), window)
    columns = {"name": "Cluster or queue", **columns_of(answer, bars=["utilization_percent"])}
    show_answer(
        "Clusters and queues", answer, columns | {"newest": "Newest data"}, unknown="no data"
    )
    st.caption("Each row stands by itself. The report adds the clusters up.")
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
    drawn = usage.together({key: every[key][0] for key in keys}, window, series.clock)
    said = [f"**{drawn.resolution.capitalize()}**", zone_of(series.clock)]
    said.append(plain(f"Periods count back from the newest time of {series.name.title}"))
    if any(len(group) > len(theme.LAYERS) for group in titles.values()):
        said.append(f"A chart has the first {len(theme.LAYERS)} rows")
    st.caption(" · ".join(said))
    message = chart_view(series, window, drawn, keys, overview="cpu_percent")
    message |= {"sampled": None}
    charts.draw_timeline(series, window, panels, message)


def _lines(group: _Shown) -> tuple[Line, ...]:
    return tuple(
        Line(key, series.name.queue or series.name.cluster, color, "%")
        for (key, (series, _)), color in zip(group.items(), theme.LAYERS, strict=False)
    )
