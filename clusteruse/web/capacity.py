"""The Capacity page: where the cores went, what broke, and the patterns of use."""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import OVER, PARTS
from clusteruse.query import Answer, Query
from clusteruse.questions import capacity
from clusteruse.questions.capacity import NO_DATA, WEEKDAYS
from clusteruse.questions.events import KINDS, cost, described, events, nodes_of
from clusteruse.render.charts import stack_view
from clusteruse.timeline import Timeline
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.web import charts, state, widgets
from clusteruse.web.formatting import tile, tiles, with_basis, zone_of
from clusteruse.web.table import Column, Found, Row, bar, columns_of, minutes, number, show_table
from clusteruse.web.usage import show_headline
from clusteruse.web.waiting import show_waiting
from clusteruse.web.widgets import download, file_name
from clusteruse.windows import Window, bar_edges, extent
from plots import theme
from plots.distributions import duration_document, week_document
from plots.panels import stack_panel

_LAYERS = {part.key: part.label for part in (*PARTS.values(), OVER)} | {NO_DATA: "No snapshots"}
_COSTS = {"core_hours_lost": "Core-hours lost", "core_hours_lost_in_window": "In this window"}
_NOTHING = "No cores installed were counted in this window."


def show_capacity(scope: state.Scope) -> None:
    snapshots, backfilled = scope.timeline.snapshots, scope.timeline.backfilled.snapshots
    if backfilled:
        _parts(scope, backfilled)
    else:
        show_headline(scope)
        st.caption(
            "Accounting does not say why cores were not in use. `clusteruse collect` records that, "
            "and this page then shows downtime, outages and what jobs wait for."
        )
    of_any = {"week": _week, "duration": _duration, "months": _months}
    tabs = ["events"] if backfilled else []
    # A link to the tab that needs the collector's reasons learns there how to get them.
    if snapshots and (scope.dataset.causes or state.picked("panel") == "queue"):
        tabs.append("queue")
    with widgets.tabs("panel", among=[*tabs, *of_any]) as tab:
        if backfilled and tab == "events":
            _events(scope.dataset, backfilled, scope.window)
        elif snapshots and tab == "queue":
            show_waiting(scope.dataset, snapshots, scope.window)
        else:
            of_any[tab](scope.dataset, scope.timeline, scope.window)


def _parts(scope: state.Scope, snapshots: SnapshotTimeline) -> None:
    timeline, window = scope.timeline, scope.window
    # As the command asks it, so All is that of the snapshots.
    query = Query(period=window.period) if window.period else scope.query
    answer = capacity.ask(Timeline(timeline.name, snapshots, None), query, scope.dataset.settings)
    _tiles(answer, snapshots)
    estimated = answer.total["estimated"]
    with st.container():
        for note in (*capacity.left_to_accounting(timeline, window), *answer.notes):
            st.info(note, icon=":material/info:")
    edges, bucket = bar_edges(window, timeline.clock)
    means, measured = capacity.mean_cores(snapshots, edges), answer.total["used"] is not None
    said = (
        f"**Mean cores in each {bucket}**"
        if measured
        else f"**{_NOTHING[:-1]}**; {extent(snapshots)}"
    )
    st.caption(f"{said} · {zone_of(timeline.clock)}")
    layers = [
        {"label": label, "color": theme.PART_COLORS[part], "values": means[part]}
        for part, label in _LAYERS.items()
        if means[part].sum() > 0
    ]
    panel = stack_panel("Where the capacity went", len(_LAYERS), 360)
    charts.show_timeline(scope, (panel,), stack_view(timeline, window, edges, layers))
    with st.container():
        if measured:
            parts = [answer.metrics[key] for key in answer.frame["part"]]
            meanings = [part.help + " (an estimate)" * (part.key in estimated) for part in parts]
            table = answer.frame.with_columns(part=pl.Series([part.label for part in parts]))
            columns = {
                "part": Column("Part"),
                "core_hours": number("Core-hours", table["core_hours"]),
            }
            columns |= {"share": bar("Share"), "meaning": Column("Cores that were")}
            show_table("Parts", table.with_columns(meaning=pl.Series(meanings)), columns)


def _tiles(answer: Answer, snapshots: SnapshotTimeline) -> None:
    total = answer.total
    planned, missing = total["planned_offline_core_hours"], total["hours_without_data"]
    estimate = "an estimate" * ("offline" in total["estimated"])
    outside = f"{answer.text('availability_outside_maintenance_percent')} but for maintenance"
    notes = {
        "utilization_percent": "of installed cores",
        "utilization_of_up_percent": estimate,
        "availability_percent": outside if planned else estimate,
        **{
            part: "core-hours" + ", estimated" * (part in total["estimated"])
            for part in ("offline", "idle_with_queue")
        },
        "coverage_percent": f"{words.amount(missing)} h without data" * (missing >= 0.05),
    }
    notes["offline"] += f"; {words.amount(planned)} planned" if planned else ""
    shown = {
        key: with_basis(tile(answer, key, notes[key], "no data"), answer, key)
        for key in capacity.offered(snapshots, notes)
    }
    unknown = total["not_recorded"]
    blank = {key: shown[key]._replace(value="no data") for key in shown if key in unknown}
    tiles(list((shown | blank).values()))


def _events(dataset: Dataset, series: SnapshotTimeline, window: Window) -> None:
    """The tab of events. A click on one opens its window."""
    listed, clock = events(series, window, dataset.settings), series.clock
    if listed.is_empty():
        st.markdown("**No events in this window.** A longer period may have some.")
        return
    counts = dict(listed["kind"].value_counts().iter_rows())
    with st.container(horizontal=True, vertical_alignment="center"):
        said = " · ".join(f"{KINDS[kind]} **{counts[kind]:,}**" for kind in KINDS if kind in counts)
        st.container(key="graph_event_counts").markdown(said)
        if len(counts) > 1:
            kind = widgets.pick("events", "Kind", among=["all", *(k for k in KINDS if k in counts)])
            listed = listed if kind == "all" else listed.filter(kind=kind)
    lasted = (pl.col("end") - pl.col("start")).dt.total_seconds()
    table = listed.with_columns(
        clock.zoned(pl.col("start", "end")),
        seconds=pl.when(lasted > 0).then(lasted),
        window=pl.struct("start", "end"),
        event=pl.col("kind").replace_strict(KINDS),
    )

    def details(row: Row) -> str:
        return described(row | {"nodes": nodes_of(dataset, series, row | row["window"])})

    columns = {
        "event": Column("Event"),
        "start": minutes("Start"),
        "end": minutes("End"),
        "seconds": Column("Length", words.duration),
        **{key: Column(label, of_row=partial(cost, key=key)) for key, label in _COSTS.items()},
        "details": Column("Details", of_row=details),
    }
    if listed["core_hours_lost"].equals(listed["core_hours_lost_in_window"]):
        del columns["core_hours_lost_in_window"]

    def downloads(found: Found) -> None:
        name, keys = file_name("clusteruse-events", clock, window), listed.columns
        download("Download events", "csv", name, lambda: found().select(keys))

    show_table(
        "Events",
        table,
        columns,
        "",
        heading=lambda: st.caption("Ranked by core-hours lost. Click an event to open its window."),
        downloads=downloads,
        identity=("kind", "start"),
        on_pick=lambda row: state.set_range(clock, _around(**row["window"])),
    )


def _around(start: datetime, end: datetime) -> Window:
    margin = max((end - start) / 4, timedelta(minutes=30)) if end > start else timedelta(days=1)
    start, end = (time.replace(second=0, microsecond=0) for time in (start - margin, end + margin))
    return Window(start, end)


def _week(dataset: Dataset, series: Timeline, window: Window) -> None:
    week = capacity.by_hour_of_week(series, window, dataset.settings)
    if np.isnan(week).all():
        st.markdown(f"{_NOTHING[:-1]}, outages and maintenance aside.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        place = st.container(key="graph_slot_text")
        slot = capacity.cheapest_slot(week, int(widgets.pick("slot", "Length of the maintenance")))
    marked = []
    if slot is None:
        place.markdown(
            "The cheapest slot for maintenance needs every hour of the week. Pick a longer period."
        )
    else:
        marked = [(slot.first_hour + hour) % len(week) for hour in range(slot.hours)]
        place.markdown(
            f"The cheapest {slot.hours} hours for maintenance start on "
            f"**{WEEKDAYS[slot.first_hour // 24]} at {slot.first_hour % 24:02}:00**, with "
            f"{words.percent(slot.utilization_percent)} of the cores in use against "
            f"{words.percent(week.mean())} over the week."
        )
    title = "Utilization by weekday and hour"
    charts.show_figure(week_document(title, WEEKDAYS, week.round(2).tolist(), marked), "graph_week")
    st.caption("Outages and maintenance are left out. Jobs must drain before the slot begins.")


def _duration(dataset: Dataset, series: Timeline, window: Window) -> None:
    curve, target = capacity.load_duration(series, window), dataset.settings.target_percent
    if curve.is_empty():
        st.markdown(_NOTHING)
        return
    half, most = (words.percent(capacity.load_reached_for(curve, share)) for share in (50, 90))
    said = (
        f"For half of the time, **{half}** or more of the cores were in use, "
        f"and for nine tenths of it **{most}** or more."
    )
    if target:
        share = words.percent(capacity.share_of_time_at(curve, target))
        said += f" The target of {target:g}% (dashed) was reached for **{share}** of the time."
    st.markdown(said)
    charts.show_figure(duration_document("Load duration", curve, target), "graph_duration")


def _points(label: str) -> Column:
    return Column(label, "{:+.1f}".format)


def _months(dataset: Dataset, timeline: Timeline, window: Window) -> None:
    answer, target = capacity.months(timeline, window), dataset.settings.target_percent
    months = answer.frame
    if months.is_empty():
        st.markdown("The logs begin after this window.")
        return

    def heading() -> None:
        st.caption(
            "Whole calendar months up to the window's end. Differences are in percentage points."
            + ("" if target else " Set `target_percent` to compare with a target.")
        )

    def downloads(found: Found) -> None:
        name = file_name("clusteruse-months", answer.clock, window)
        download("Download months", "csv", name, lambda: found().select(months.columns))

    def against(others: list[float | None]) -> pl.Series:
        pairs = zip(months["utilization_percent"], others, strict=True)
        points = [None if a is None or b is None else words.points(a, b) for a, b in pairs]
        return pl.Series(points, dtype=pl.Float64)

    table = months.with_columns(
        change=against(months["utilization_percent_year_before"].to_list()),
        over=against([target] * months.height),
    )
    columns = columns_of(answer, "month", "utilization_percent", bars=["utilization_percent"])
    columns |= {"over": _points(f"Against {target:g}% target")} if target else {}
    columns |= columns_of(answer, "utilization_percent_year_before") | {"change": _points("Change")}
    show_table(
        "Months",
        table,
        columns | columns_of(answer) | columns,
        "no data",
        heading=heading,
        downloads=downloads,
    )
