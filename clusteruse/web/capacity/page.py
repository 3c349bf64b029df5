"""The Capacity page: where the cores went, and what broke."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.parts import OVER, PARTS
from clusteruse.questions.capacity.totals import NO_DATA, Capacity, capacity, mean_cores
from clusteruse.questions.series import Series
from clusteruse.render.charts import stack_view
from clusteruse.web import charts, choices
from clusteruse.web.capacity import events, months, patterns, why
from clusteruse.web.formatting import (
    Tile,
    amount,
    bar,
    number,
    percent_text,
    show_table,
    tiles,
    zone_of,
)
from clusteruse.windows import Window, bar_edges, extent
from plots import theme
from plots.panels import stack_panel

_LAYERS = PARTS | {OVER: "Over capacity", NO_DATA: "No data"}
_MEANINGS = {
    "used": "Allocated to jobs",
    "offline": "Down, drained or in maintenance",
    "reserved": "Held by a reservation, with no job",
    "stranded": "Free cores on nodes that run a job",
    "idle_with_queue": "Free, while jobs waited",
    "idle": "Free, and no job asked for them",
    OVER: "Use beyond the cores installed, as logged",
}


def show_capacity(dataset: Dataset, series: Series, window: Window) -> None:
    found = capacity(series, window, dataset.settings)
    _tiles(found)
    with st.container():
        for caveat in found.caveats:
            st.info(caveat, icon=":material/info:")
    edges, bucket = bar_edges(window, series.clock)
    means = mean_cores(series, edges)
    measured = found.core_hours["used"] is not None
    said = f"**Mean cores in each {bucket}**"
    if not measured:
        said = f"**No cores installed were counted in this window**; {extent(series)}"
    st.caption(f"{said} · {zone_of(series.clock)}")
    layers = [
        {"label": label, "color": theme.PART_COLORS[part], "values": means[part]}
        for part, label in _LAYERS.items()
        if means[part].sum() > 0
    ]
    panel = stack_panel("Where the capacity went", len(_LAYERS), 360)
    message = stack_view(series, window, edges, layers)
    charts.show_timeline(dataset.settings, series, window, (panel,), message)
    with st.container():
        if measured:
            _parts(found)
    with choices.tabs("panel") as tab:
        shown = {
            "events": events.show_events,
            "nodes": why.show_nodes,
            "queue": why.show_waiting,
            "week": patterns.show_week,
            "duration": patterns.show_duration,
            "months": months.show_months,
        }
        shown[tab](dataset, series, window)


def _tiles(found: Capacity) -> None:
    def core_hours(part: str) -> str:
        hours = found.core_hours[part]
        if hours is None or part in found.not_recorded:
            return "no data"
        return amount(hours)

    def unit(estimated: bool) -> str:
        return "core-hours, estimated" if estimated else "core-hours"

    planned = found.planned_offline_core_hours
    outside = percent_text(found.availability_outside_maintenance_percent)
    offline, idle = (part in found.estimated for part in ("offline", "idle_with_queue"))
    missing = found.hours_without_data
    shown = [
        (
            "Utilization",
            percent_text(found.utilization_percent),
            "of installed cores",
            "Core-hours used over core-hours installed.",
        ),
        (
            "Of cores up",
            percent_text(found.utilization_of_up_percent),
            "an estimate" * offline,
            "Core-hours used over those that were not offline.",
        ),
        (
            "Availability",
            percent_text(found.availability_percent),
            f"{outside} but for maintenance" if planned else "an estimate" * offline,
            "The share of installed core-hours that were not offline, over the time that has data.",
        ),
        (
            "Offline",
            core_hours("offline"),
            unit(offline) + (f"; {amount(planned)} planned" if planned else ""),
            "Downtime is planned inside the maintenance windows of the settings.",
        ),
        (
            "Idle with a queue",
            core_hours("idle_with_queue"),
            unit(idle),
            None,
        ),
        (
            "Coverage",
            percent_text(found.coverage_percent),
            f"{amount(missing)} h without data" if missing >= 0.05 else None,
            "Time without data is in none of the parts.",
        ),
    ]
    tiles([Tile(*each) for each in shown])


def _parts(found: Capacity) -> None:
    whole = sum(found.core_hours[part] or 0 for part in PARTS)
    rows = []
    for part in (*PARTS, *[OVER] * bool(found.core_hours[OVER])):
        hours = None if part in found.not_recorded else found.core_hours[part]
        note = " (an estimate)" if part in found.estimated else ""
        rows.append(
            {
                "part": _LAYERS[part],
                "share": 100 * hours / whole if hours is not None and whole else None,
                "hours": hours,
                "meaning": _MEANINGS[part] + note,
            }
        )
    table = pl.DataFrame(rows)
    columns = {"part": "Part", "hours": number("Core-hours", table["hours"]), "share": bar("Share")}
    show_table(table, columns | {"meaning": "Cores that were"})
