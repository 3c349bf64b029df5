"""Which charts a series gets, and their link to the server."""

from importlib.resources import files
from typing import Any

import streamlit as st

from clusteruse.analysis.chart import chart_view, zoomed_window
from clusteruse.analysis.resample import Resampled
from clusteruse.analysis.series import Series
from clusteruse.analysis.windows import Window
from clusteruse.web import state
from clusteruse.web.controls import zooming_out
from logparse.snapshots.columns import label
from plots import theme
from plots.packing import pack
from plots.timeline import Line, Panel, timeline_document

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
_BRIDGE = "graph_bridge"
_SCRIPT = files("clusteruse.web").joinpath("bridge.js").read_text(encoding="utf-8")


def other_keys(series: Series) -> list[str]:
    return [key for key in series.logged if key not in (*_USAGE, *_NODES, *_JOBS)]


def panels_for(series: Series, nodes: bool, extra: list[str]) -> tuple[Panel, ...]:
    """A key that was never logged gets no line."""
    usage = [Line(key, label(key), color, "%") for key, color in _USAGE.items()]
    if nodes:
        usage += [Line(k, label(k), c, dash="4 3", second_axis=True) for k, c in _NODES.items()]
    usage = [line for line in usage if line.key in series.logged] or usage[:1]
    jobs = [
        Line(key, label(key), color, short_label=short)
        for key, (short, color) in _JOBS.items()
        if key in series.logged
    ]
    panels = [Panel(f"{series.name.title} % Usage", tuple(usage), 270, 100, "Nodes")]
    panels += [Panel("Jobs", tuple(jobs), 210)] if jobs else []
    panels += [Panel(label(key), (Line(key, label(key), theme.BLUE),), 180, 0) for key in extra]
    return tuple(panels)


def charted_keys(panels: tuple[Panel, ...]) -> list[str]:
    return [line.key for panel in panels for line in panel.lines]


def show_charts(
    series: Series, window: Window, drawn: Resampled, panels: tuple[Panel, ...]
) -> None:
    # It registers its component on import, which fails until a server is running.
    import streamlit_bokeh

    name, document = timeline_document(panels, f"Time ({series.clock.label})")
    message = chart_view(series, window, drawn, charted_keys(panels))
    message |= {"name": name, "hidden": state.view().hidden}

    clock, keys = series.clock, series.keys  # for the callbacks, which must not hold the samples

    def sent(event: str) -> Any:
        return st.session_state[_BRIDGE].get(event)

    def zoomed() -> None:
        match sent("zoom"):
            case [int() | float() as start, int() | float() as end]:
                state.set_range(clock, zoomed_window(clock, start, end))

    def hid() -> None:
        if isinstance(hidden := sent("hidden"), list):
            state.view().hidden = tuple(key for key in keys if key in hidden)

    with st.container(gap=None, key="graph_charts"):
        # What streamlit_bokeh() does, less the half second it spends serializing on every run.
        streamlit_bokeh._component_func(
            key="graph_bokeh",
            data={"figure": document, "bokeh_theme": "streamlit", "use_container_width": False},
        )
        st.components.v2.component("clusteruse_bridge", js=_SCRIPT)(
            key=_BRIDGE,
            data=pack(message),
            on_zoom_change=zoomed,
            on_hidden_change=hid,
            on_out_change=zooming_out(series, window),
        )
