"""The three charts of the Pilots page, and their zoom."""

from typing import Any

import polars as pl
import streamlit as st

from clusteruse.questions.pilots.course import PHASES, Course, Lanes
from clusteruse.questions.pilots.spans import Span, parse_span
from clusteruse.web import state
from clusteruse.web.charts import charted_keys, link_timeline
from clusteruse.web.widgets import warn
from clusteruse.words import count
from logparse.pilots.model import CANCELED, DONE, FAILED
from plots import theme
from plots.panels import Line, Panel, stack_panel
from plots.timeline import timeline_document

_ZOOM_OUT = 3
_HIDDEN = "graph_pilot_hidden"
_LAYERS = {
    "executing": ("Executing", theme.BLUE),
    "staging": ("Staging out", theme.SKY),
    "waiting": ("Waiting for cores", theme.ORANGE),
    "submitted": ("On the way", theme.PURPLE),
    DONE: ("Done", theme.PALE),
    CANCELED: ("Canceled", theme.GREY),
    FAILED: ("Failed", theme.RED),
}
# A task waits far longer than it runs, and would drown its own execution in full colour.
_FAINT = {"submitted": f"{theme.PURPLE}40", "waiting": f"{theme.ORANGE}40"}
Drawing = tuple[tuple[Panel, ...], dict[str, Any], str]  # and its caption


def show_chart(course: Course, tab: str) -> None:
    asked, whole = state.text("zoom"), course.whole
    zoomed = parse_span(asked, whole) if asked else None
    if asked and zoomed is None:
        said = f"The link's zoom is not two times between 0 and {whole.end:,.0f} seconds."
        warn(said)
    window = zoomed or course.home
    panels, message, caption = {"busy": _busy, "states": _states, "tasks": _tasks}[tab](
        course, window
    )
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
    link_timeline(
        timeline_document(panels, "Time into the session", elapsed=True),
        message | {"hidden": st.session_state.get(_HIDDEN, [])},
        zoom,
        zoom_out,
        lambda keys: st.session_state.update({_HIDDEN: [k for k in keys if isinstance(k, str)]}),
    )


def _busy(course: Course, window: Span) -> Drawing:
    if "cores_busy" not in course.levels:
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
        if known := tuple(line for line in lines if line.key in course.levels):
            panels.append(Panel(title, known, 210 if panels else 270))
    message = course.lines(window, charted_keys(tuple(panels)))
    return tuple(panels), message, f"**Means over {_step(message['step'])}**, with their range"


def _states(course: Course, window: Span) -> Drawing:
    if course.task_count == 0:
        return (), {}, "There are **no tasks**."
    if course.phases.is_empty():
        return (), {}, "The states of tasks are **not recorded**."
    message, means = course.areas(window)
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


def _tasks(course: Course, window: Span) -> Drawing:
    if not course.phases["ran"].any():
        return (), {}, "**No task** is recorded as executing."
    lanes = course.lanes(window)
    rows = lanes.rows
    failed = pl.lit(False) if lanes.grouped else pl.col("state") == FAILED

    def layer(key: str, phase: str, own: pl.Expr) -> dict[str, Any]:
        label, color = _LAYERS[key]
        ends = {end: pl.when(own).then(f"{phase}_{end}") for end in ("from", "to")}
        stretches = rows.select(**ends).to_dict()
        stressed = phase == "executing"
        return {"label": label, "color": _FAINT.get(key, color), "stressed": stressed, **stretches}

    layers = [layer(key, key, ~failed if key == "executing" else pl.lit(True)) for key in PHASES]
    if lanes.grouped:  # a median would hide the stragglers
        reach = {"from": rows["earliest"] * 1e3, "to": rows["latest"] * 1e3}
        layers.insert(-2, {"label": "Any executing", "color": f"{theme.BLUE}45", **reach})
    elif (rows["state"] == FAILED).any():
        layers.insert(-1, layer(FAILED, "executing", failed))
    message = {"firsts": rows["first"], "lasts": rows["last"], "layers": layers} | _names(lanes)
    panel = stack_panel("Tasks, in the order they started", len(PHASES) + 1, 480, lanes=True)
    return (panel,), course.axes(window) | message, _about(lanes)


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
