"""The Pilots page: which session and pilot to look at, and how well they were filled."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.profiles import SessionIndex
from clusteruse.questions.pilots import report
from clusteruse.questions.pilots.analysis import Analysis, analyze, core_time, headline, summaries
from clusteruse.questions.pilots.report import LABELS, SECONDS_PLACES, small_number
from clusteruse.questions.pilots.timeline import PHASES, Lanes, PilotTimeline, Span, parse_span
from clusteruse.questions.pilots.usage import verdict
from clusteruse.web import formatting, state, widgets
from clusteruse.web.charts import charted_keys, link_timeline
from clusteruse.web.formatting import Tile, plain, tiles
from clusteruse.web.table import (
    Column,
    Columns,
    Deferred,
    Row,
    bar,
    decimals,
    length,
    minutes,
    number,
    show_table,
    titled,
)
from clusteruse.web.widgets import download, expander, show_notes, warn
from clusteruse.windows import Clock
from clusteruse.words import count, duration
from plots import theme
from plots.panels import Line, Panel, stack_panel

_ALL = "all"
_LISTED = 8
_ZOOM_OUT = 3
_LAYERS = {
    "executing": ("Executing", theme.BLUE),
    "staging": ("Staging out", theme.SKY),
    "waiting": ("Waiting for cores", theme.ORANGE),
    "submitted": ("On the way", theme.PURPLE),
    "done": ("Done", theme.PALE),
    "canceled": ("Canceled", theme.GREY),
    "failed": ("Failed", theme.RED),
}
# A task waits far longer than it runs, and would drown its own execution in full colour.
_FAINT = {"submitted": f"{theme.PURPLE}40", "waiting": f"{theme.ORANGE}40"}
Drawing = tuple[tuple[Panel, ...], dict[str, Any], str]  # and its caption


def show_pilots(dataset: Dataset) -> None:
    try:
        with st.spinner("Looking for sessions"):
            index = dataset.profiles.sessions()
    except InputError as error:
        st.error(plain(str(error)), icon=":material/error:")
        return
    unlisted = index.problems + index.faults
    if not index.ids:
        st.markdown("**No session could be read.** It takes its JSON or its `.prof` files.")
        _problems(unlisted, 0)
        return
    ids = index.newest_first()
    state.pin("session", ids[0])
    listing = st.container() if len(ids) > 1 else None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        session = widgets.choose("session", "Session", ids, width=400)
        with st.spinner("Reading the session"):
            analysis = analyze(index, session)
        pilot = _choose_pilot(analysis)
    if state.text("session") not in ("", session):
        warn("The link names a session that is not here.")
    timeline = analysis.timeline(pilot)
    _tiles(timeline)
    st.markdown(f"**{verdict(timeline.usages)}**")
    show_notes(analysis.notes, "graph_pilot_notes")
    if analysis.session.first is not None:
        with widgets.tabs("inside") as tab:
            if tab == "durations":
                _durations(timeline)
            else:
                _chart(timeline, tab)
            if tab == "busy":
                _core_time(timeline)
            elif tab == "tasks":
                _offer_tasks(index, session, pilot)
    _problems(unlisted + analysis.session.problems, analysis.session.unlisted)
    if listing:  # last, so that reading the others does not hold up this one
        with listing:
            _list(index, ids, session, Clock(dataset.settings.timezone or "UTC"))


def _choose_pilot(analysis: Analysis) -> str | None:
    ids = analysis.session.pilots["uid"].to_list()
    if len(ids) < 2:
        return None
    labels = {_ALL: f"All {len(ids):,} pilots"} | {uid: uid for uid in ids if uid != _ALL}
    chosen = widgets.choose("pilot", "Pilot", labels, width=200)
    return None if chosen == _ALL else chosen


def _list(index: SessionIndex, ids: list[str], session: str, clock: Clock) -> None:
    def rows(start: int, listed: int) -> pl.DataFrame:
        return summaries(index, ids[start : start + listed], clock)

    def utilization(row: Row) -> str | None:
        return _utilization(row["utilization"], row["lower_bound"])

    columns: Columns = {
        "session": "Session",
        "utilization": Column(LABELS["core_utilization_pct"], of_row=utilization, bar=theme.BLUE),
        "resource": LABELS["resource"],
        "t_0": minutes(f"Began ({clock.label})"),
        "span_s": length("Lasted"),
        "pilots": number("Pilots"),
        "tasks": number(LABELS["tasks"]),
    }
    with expander(count(len(ids), "session"), "graph_sessions", opened=True) as is_open:
        if is_open:
            with st.spinner("Reading sessions"):
                show_table(
                    "Sessions",
                    Deferred(len(ids), rows),
                    columns,
                    page_rows=_LISTED,
                    identity=["session"],
                    on_pick=lambda row: state.set_text("session", row["session"]),
                    is_current=lambda row: row["session"] == session,
                )


def _utilization(share: float | None, is_lower_bound: bool) -> str | None:
    return None if share is None else "≥ " * is_lower_bound + formatting.percent_text(share)


def _problems(problems: Sequence[tuple[str, int | None, str]], unlisted: int) -> None:
    if not problems:
        return
    label = f"Lines and files that could not be used ({len(problems) + unlisted:,})"
    with expander(label, "graph_pilot_problems") as is_open:
        if is_open:
            table = pl.DataFrame(
                problems, {"File": pl.String, "Line": pl.Int64, "Reason": pl.String}, orient="row"
            )
            show_table("Lines that could not be used", table, unknown="")


def _tiles(timeline: PilotTimeline) -> None:
    figures, shown = headline(timeline), []
    for unit, share in figures.utilization.items():
        noun, size = "core" if unit == "cores" else "GPU", figures.sizes[unit]
        shown.append(
            Tile(
                LABELS[f"{noun.lower()}_utilization_pct"],
                _utilization(share, figures.lower_bound),
                None if size is None else f"of {count(size, noun)}",
                f"The share of the {noun} time held in which tasks were executing.",
            )
        )
    lasted = f"over {duration(figures.held_seconds)}" if figures.held_seconds else None
    shown += [
        Tile(
            "Core-hours held",
            None if figures.core_hours is None else small_number(figures.core_hours),
            ", ".join(filter(None, [lasted, "estimated" * figures.estimated])),
            "Cores times the time from the start of a pilot's bootstrap to its end.",
        ),
        Tile(
            LABELS["tasks"],
            None if timeline.task_count is None else f"{timeline.task_count:,}",
            ", ".join(f"{tasks:,} {state}" for state, tasks in figures.ended.items() if tasks),
        ),
        Tile(
            "First task after",
            None if figures.first_wait is None else duration(figures.first_wait),
            help="The wait before any work, from the first pilot or task being created. "
            "It includes the batch queue.",
        ),
        Tile(
            LABELS["task_rate_per_s"],
            None if figures.task_rate is None else f"{small_number(figures.task_rate)} /s",
            help="Tasks over the time from the first one's start to the last one's.",
        ),
    ]
    tiles(shown)


def _core_time(timeline: PilotTimeline) -> None:
    if (table := core_time(timeline.usages)) is not None:
        title, hours = "Where the core time went", number("Core-hours", table["hours"])
        columns: Columns = {"part": "Part", "share": bar("Share"), "hours": hours}
        show_table(title, table, columns, heading=titled(title))


def _durations(timeline: PilotTimeline) -> None:
    st.caption("Seconds from entering a state to entering the next one that is recorded.")
    grid = st.grid(2, min_column_width=440, key="graph_durations")
    with grid.container():
        durations = report.task_durations(timeline.tasks)
        _duration_table(
            "Tasks",
            [{"state": state} | each for state, each in durations.items()],
            {
                "state": "State",
                "mean": decimals("Mean", SECONDS_PLACES),
                "std": decimals("Deviation", SECONDS_PLACES),
                "n": number("Tasks"),
            },
        )
    with grid.container():
        _duration_table(
            "Pilots",
            [
                {"pilot": usage.pilot["uid"], "state": state, "seconds": spent}
                for usage in timeline.usages
                for state, spent in report.pilot_durations(usage.pilot).items()
            ],
            {
                **({"pilot": "Pilot"} if len(timeline.usages) > 1 else {}),
                "state": "State",
                "seconds": decimals("Seconds", SECONDS_PLACES),
            },
        )


def _duration_table(title: str, rows: list[Row], columns: Columns) -> None:
    if rows:
        show_table(title, pl.DataFrame(rows), columns, heading=titled(title))
    else:
        titled(title)()
        st.markdown("No change of state is recorded.")


def _offer_tasks(index: SessionIndex, session: str, pilot: str | None) -> None:
    def table() -> pl.DataFrame:
        """Look the session up again, so that the button keeps no session in memory."""
        analysis = analyze(index, session)
        return report.task_table(analysis.timeline(pilot).tasks, analysis.session.first or 0)

    download("Download tasks", "csv", "clusteruse-tasks", table)


def _chart(timeline: PilotTimeline, tab: str) -> None:
    asked, whole = state.text("zoom"), timeline.whole
    zoomed = parse_span(asked, whole) if asked else None
    if asked and zoomed is None:
        warn(f"The link's zoom is not two times between 0 and {whole.end:,.0f} seconds.")
    window = zoomed or timeline.home
    draw = {"busy": _busy, "states": _states, "tasks": _tasks}[tab]
    panels, message, caption = draw(timeline, window)
    if not panels:
        st.markdown(caption)
        return

    def zoom_out() -> None:
        state.set_text("zoom", window.widened(_ZOOM_OUT, whole).text())

    def zoom(start: float, end: float) -> None:
        if span := parse_span(f"{start / 1e3},{end / 1e3}", whole):
            state.set_text("zoom", span.text())

    with st.container(horizontal=True, vertical_alignment="center"):
        st.container(key="graph_description").caption(caption)
        shows_all = window.length > 0.99 * whole.length
        icon = ":material/zoom_out:"
        st.button("Zoom out", "graph_out", icon=icon, on_click=zoom_out, disabled=shows_all)
        if asked:
            back: dict[str, Any] = {"on_click": state.set_text, "args": ("zoom", None)}
            st.button("Reset zoom", "graph_back", icon=":material/undo:", type="primary", **back)
    link_timeline(panels, "Time into the session", message, zoom, zoom_out, elapsed=True)


def _busy(timeline: PilotTimeline, window: Span) -> Drawing:
    if "cores_busy" not in timeline.levels:
        return (), {}, "How many cores were busy is **not recorded**."
    panels: list[Panel] = []
    for unit, title, color in (("cores", "Cores", theme.BLUE), ("gpus", "GPUs", theme.GREEN)):
        lines = (
            Line(f"{unit}_busy", f"{title} busy", color, short_label="Busy"),
            Line(f"{unit}_held", f"{title} held", theme.GREY, short_label="Held", dash="4 3"),
            Line(
                f"{unit}_unknown",
                f"{title} with no recorded stop",
                theme.ORANGE,
                short_label="No stop",
            ),
        )
        if known := tuple(line for line in lines if line.key in timeline.levels):
            panels.append(Panel(title, known, 210 if panels else 270))
    message = timeline.lines(window, charted_keys(tuple(panels)))
    return tuple(panels), message, f"**Means over {_step(message['step'])}**, with their range"


def _states(timeline: PilotTimeline, window: Span) -> Drawing:
    if timeline.task_count == 0:
        return (), {}, "There are **no tasks**."
    if timeline.phases.is_empty():
        return (), {}, "The states of tasks are **not recorded**."
    message, means = timeline.areas(window)
    layers = [
        {"label": label, "color": color, "values": means[key]}
        for key, (label, color) in _LAYERS.items()
        if key in means
    ]
    caption = (
        f"**Means over {_step(message['ends'][0] - message['time'][0])}.** "
        "A task is on the way until the pilot's scheduler has it"
    )
    panel = stack_panel("Tasks by state", len(_LAYERS), 380, area=True)
    return (panel,), message | {"layers": layers}, caption


def _tasks(timeline: PilotTimeline, window: Span) -> Drawing:
    if not timeline.phases["ran"].any():
        return (), {}, "**No task** is recorded as executing."
    lanes = timeline.lanes(window)
    rows = lanes.rows
    failed = pl.lit(False) if lanes.grouped else pl.col("failed")

    def layer(key: str, phase: str, own: pl.Expr) -> dict[str, Any]:
        label, color = _LAYERS[key]
        ends = {end: pl.when(own).then(f"{phase}_{end}") for end in ("from", "to")}
        intervals = rows.select(**ends).to_dict()
        stressed = phase == "executing"
        return {"label": label, "color": _FAINT.get(key, color), "stressed": stressed, **intervals}

    layers = [layer(key, key, ~failed if key == "executing" else pl.lit(True)) for key in PHASES]
    if lanes.grouped:  # a median would hide the stragglers
        reach = {"from": rows["any_from"], "to": rows["any_to"]}
        layers.insert(-2, {"label": "Any executing", "color": f"{theme.BLUE}45", **reach})
    elif rows["failed"].any():
        layers.insert(-1, layer("failed", "executing", failed))
    message = {"firsts": rows["first"], "lasts": rows["last"], "layers": layers} | _names(lanes)
    panel = stack_panel("Tasks, in the order they started", len(PHASES) + 1, 480, lanes=True)
    return (panel,), timeline.axes(window) | message, _about(lanes)


def _names(lanes: Lanes) -> dict[str, list[str]]:
    rows = lanes.rows
    if lanes.grouped:
        places = zip(rows["first"], rows["last"], strict=True)
        names = [f"Tasks {first + 1:,} to {last:,}" for first, last in places]
        return {"names": names, "notes": ["between their median times"] * rows.height}
    notes = []
    for last, cores, gpus in rows.select("state", "cores", "gpus").rows():
        sizes = [cores and count(cores, "core"), gpus and f"{gpus:g} GPU{'s' * (gpus != 1)}"]
        notes.append(", ".join(filter(None, [*sizes, last])))
    return {"names": rows["uid"].to_list(), "notes": notes}


def _about(lanes: Lanes) -> str:
    tasks = count(lanes.tasks, "task")
    if lanes.grouped:
        size = lanes.rows["last"][0]
        return f"**{tasks}** in rows of {size:,}, by their median times. Zoom in to see each"
    if lanes.starting:
        return f"**{tasks} starting** in this window. Those already running are too many to draw"
    return f"**{tasks}** executing in this window"


def _step(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.0f} s"
