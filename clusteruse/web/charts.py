"""Which charts a series gets, and their link to the server."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import streamlit as st

from clusteruse.fields import key_label
from clusteruse.query import IS_REST, Answer
from clusteruse.render.charts import shading, zoomed_window
from clusteruse.timeline import Timeline
from clusteruse.web import components, state
from clusteruse.web.controls import zooming_out
from clusteruse.windows import Timed, Window, maintenance_of
from plots import theme
from plots.packing import pack
from plots.panels import Line, Panel
from plots.timeline import timeline_document

_USAGE = {
    "cpu_percent": theme.BLUE,
    "nodes_running_percent": theme.ORANGE,
    "gpu_percent": theme.GREEN,
}
_NODES = {"nodes_running": theme.GREY, "nodes_offline": theme.PURPLE}
_JOBS = {
    "jobs_running": ("Running", theme.BLUE),
    "jobs_queued": ("Queued", theme.ORANGE),
    "jobs_held": ("Held", theme.PURPLE),
    "jobs_exiting": ("Exiting", theme.GREEN),
}
_COUNTS = {"cpu_used": ("Cores in use", theme.BLUE), "gpu_used": ("GPUs in use", theme.GREEN)}
_STATE_COLORS = {
    "COMPLETED": theme.BLUE,
    "FAILED": theme.RED,
    "TIMEOUT": theme.ORANGE,
    "CANCELLED": theme.SKY,
    "OUT_OF_MEMORY": theme.PURPLE,
    "NODE_FAIL": theme.YELLOW,
}
_GESTURES = (
    "Drag across a chart to zoom in, and double-click to zoom out. Drag the box in the "
    "navigator to move. Click a legend entry to hide it."
)
_REST = "(others)"
_BRIDGE, _CLICKS = "graph_bridge", "graph_clicks"


def other_keys(series: Timeline) -> list[str]:
    charted = (*_USAGE, *_NODES, *_JOBS, *series.unsized)
    return [key for key in series.shown if key not in charted]


def has_nodes(series: Timeline) -> bool:
    return any(key in series.logged for key in _NODES)


def panels_for(series: Timeline, nodes: bool, extra: list[str]) -> tuple[Panel, ...]:
    """A key that was never logged gets no line."""
    usage = [Line(key, key_label(key), color, "%") for key, color in _USAGE.items()]
    if nodes:
        usage += [Line(k, key_label(k), c, dash="4 3", second_axis=True) for k, c in _NODES.items()]
    empty = Panel(f"{series.name.title} % Usage", tuple(usage[:1]), 270, 100, "Nodes")
    usage = [line for line in usage if line.key in series.shown]
    jobs = [
        Line(key, key_label(key), color, short_label=short)
        for key, (short, color) in _JOBS.items()
        if key in series.logged
    ]
    panels = [replace(empty, lines=tuple(usage))] if usage else []
    for key in series.unsized:
        title, color = _COUNTS[key]
        panels.append(Panel(title, (Line(key, title, color),), 210 if panels else 270))
    panels += [Panel("Jobs", tuple(jobs), 210)] if jobs else []
    panels += [
        Panel(key_label(key), (Line(key, key_label(key), theme.BLUE),), 180, 0) for key in extra
    ]
    return tuple(panels or [empty])


def charted_keys(panels: tuple[Panel, ...]) -> list[str]:
    return [line.key for panel in panels for line in panel.lines]


def colors_of(dimension: str, names: Sequence[str]) -> list[str]:
    """A colour for each of some groups. States keep theirs from chart to chart."""
    fixed = _STATE_COLORS if dimension == "state" else {}
    taken = {fixed.get(name) for name in names}
    free = (color for color in theme.LAYERS if color not in taken)
    return [fixed.get(name) or next(free, theme.GREY) for name in names]


def layers_of(bars: Answer, buckets: int) -> list[dict[str, Any]]:
    """Each group's bars, with its colour. `bars` is ranked, and by `bar` and one more."""
    (_, by), (measure,) = bars.dimensions.values(), bars.metrics
    groups = bars.frame.partition_by(by.key, IS_REST, as_dict=True)
    order = sorted(groups, key=lambda group: (*by.classes, group[0]).index(group[0]))
    colors = colors_of(by.key, [name for name, _ in order])
    return [
        {
            "label": name if is_rest else by.text(name),
            "key": _REST if is_rest else name,  # the label counts them, and so changes
            "color": theme.GREY if is_rest else color,
            "values": pl.zeros(buckets, eager=True).scatter(*groups[name, is_rest]["bar", measure]),
        }
        for (name, is_rest), color in zip(order, colors, strict=True)
    ]


def on_click(picked: Callable[[list[int]], None]) -> None:
    """Call back with the places that a figure gives for a click on it."""

    def clicked() -> None:
        places = st.session_state[_CLICKS].get("click")
        if isinstance(places, list) and all(isinstance(each, int) for each in places):
            picked(places)

    component = st.components.v2.component("clusteruse_clicks", js=components.source("clicks.js"))
    component(key=_CLICKS, on_click_change=clicked)


def show_figure(document: str, key: str) -> None:
    """Do what streamlit_bokeh() does, less the half second it spends serializing each run."""
    # It registers its component on import, which fails until a server is running.
    import streamlit_bokeh

    data = {"figure": document, "bokeh_theme": "streamlit", "use_container_width": False}
    streamlit_bokeh._component_func(key=key, data=data)


def show_timeline(scope: state.Scope, panels: tuple[Panel, ...], message: dict[str, Any]) -> None:
    """The message may have a `hint`, to stand before the usual gestures."""
    timeline = scope.timeline
    maintenance = maintenance_of(scope.dataset.settings, timeline.name.cluster, timeline.clock)
    draw_timeline(timeline, scope.window, panels, message, maintenance)


def draw_timeline(
    series: Timed,
    window: Window,
    panels: tuple[Panel, ...],
    message: dict[str, Any],
    maintenance: Sequence[Window] = (),
) -> None:
    clock = series.clock  # for the callbacks, which must not hold the samples
    shaded = shading(clock, list(maintenance), window)
    link_timeline(
        panels,
        f"Time ({series.clock.label})",
        message | {"shaded": shaded},
        lambda start, end: state.set_range(clock, zoomed_window(clock, start, end)),
        zooming_out(series, window),
    )


def link_timeline(
    panels: tuple[Panel, ...],
    axis_label: str,
    message: dict[str, Any],
    zoom: Callable[[float, float], None],
    zoom_out: Callable[[], None],
    *,
    elapsed: bool = False,
) -> None:
    """Draw the charts, and call back with the viewer's zooms.

    In the link, a hidden line goes by its key and a layer by its `key` or else its label. A message
    may give `series` in place of those.
    """
    name, document = timeline_document(panels, axis_label, elapsed=elapsed)
    layers = [layer.get("key", layer["label"]) for layer in message.get("layers", ())]
    series = message.get("series") or layers or charted_keys(panels)

    def sent(event: str) -> Any:
        return st.session_state[_BRIDGE].get(event)

    def zoomed() -> None:
        match sent("zoom"):
            case [int() | float() as start, int() | float() as end]:
                zoom(start, end)

    def hid() -> None:
        if isinstance(hidden := sent("hidden"), list):
            of_other_charts = (each for each in state.view().hidden if each not in series)
            state.view().hidden = (*of_other_charts, *(each for each in series if each in hidden))

    with st.container(gap=None, key="graph_charts"):
        show_figure(document, "graph_bokeh")
        st.components.v2.component("clusteruse_bridge", js=components.source("bridge.js"))(
            key=_BRIDGE,
            data=pack(message | {"name": name, "series": series, "hidden": state.view().hidden}),
            on_zoom_change=zoomed,
            on_hidden_change=hid,
            on_out_change=zoom_out,
        )
    hatched = len(message["shaded"]["left"])
    st.caption(
        "**Hatched: planned maintenance.** " * bool(hatched) + message.get("hint", "") + _GESTURES
    )
