"""What the viewer is looking at: kept in session state, and mirrored in the URL."""

from dataclasses import dataclass, field
from datetime import datetime

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.series import Series, SeriesName
from clusteruse.analysis.windows import (
    EARLIEST,
    LATEST,
    PERIODS,
    Window,
    as_range,
    find_window,
    period_window,
)
from clusteruse.errors import InputError

# Public, for host apps.
PERIOD, NODES = "graph_period", "graph_nodes"
CUSTOM, DEFAULT_PERIOD = "custom", "1d"

KEYS = "graph_keys"
_VIEW, _URL, _SEEN, _CONTROLS = "graph_view", "graph_url", "graph_seen", "graph_controls"
_CHOICES = (
    *(PERIOD, NODES, KEYS, _VIEW),
    *(
        f"graph_{name}"
        for name in ("data", "rows", "page", "quality", "kind", "problems", "skipped")
    ),
)
PARAMETERS = ("period", "from", "to", "nodes", "keys", "hide", "cluster", "queue")


@dataclass
class View:
    """The choices that no widget holds. Times are text, as in the URL."""

    home: str = DEFAULT_PERIOD  # the period to go back to from a custom range
    start: str | None = None
    end: str | None = None
    hidden: tuple[str, ...] = ()
    cluster: str | None = None
    queue: str | None = None


@dataclass
class _Controls:
    """The widgets for the series, the period and its ends, as the server last knew them."""

    widgets: dict[str, tuple[int, object]] = field(default_factory=dict)  # name: serial, value
    series: dict[str, SeriesName] = field(default_factory=dict)  # by title
    window: tuple[Clock, Window] | None = None
    drawn_for: tuple[str | None, ...] | None = None


def view() -> View:
    found: View = st.session_state.setdefault(_VIEW, View())
    return found


def prepare(use_url: bool) -> None:
    """Call before any widget. Takes up the URL if it is new, as after a link or Back."""
    state = st.session_state
    take_edits()
    # Back changes the URL and nothing else. A quick second click also brings an older URL,
    # because the browser has not yet heard of the first.
    navigated = _URL not in state or (
        state[_URL] != _url() and state.get(_SEEN) == _choices() and _may_be_back()
    )
    if use_url and navigated:
        url = state[_URL] = _url()
        period = url.get("period", "")
        state[_VIEW] = View(
            home=period if period in PERIODS else DEFAULT_PERIOD,
            start=url.get("from"),
            end=url.get("to"),
            hidden=_names(url.get("hide")),
            cluster=url.get("cluster"),
            queue=url.get("queue"),
        )
        state[PERIOD] = CUSTOM if "from" in url or "to" in url else view().home
        state[NODES] = url.get("nodes") in ("1", "true")
        state[KEYS] = list(_names(url.get("keys")))
    if state.get(PERIOD) not in (*PERIODS, CUSTOM):
        state[PERIOD] = view().home
    if state[PERIOD] != CUSTOM:
        view().home, view().start, view().end = state[PERIOD], None, None


def widget_key(name: str, value: object) -> str:
    """A new widget whenever the server changes the value.

    Were one kept and set, a browser that has not yet heard would send the old value with its next
    request, and seem to have chosen it.
    """
    widgets = _controls().widgets
    serial, known = widgets.get(name, (0, value))
    widgets[name] = serial + (known != value), value
    return _key(name, widgets[name][0])


def offering(series: dict[str, SeriesName]) -> None:
    _controls().series = series


def drawing(clock: Clock, window: Window) -> None:
    controls = _controls()
    controls.window, controls.drawn_for = (clock, window), _asked()


def take_edits() -> None:
    """Apply what the viewer has changed in the series, the period and its ends.

    Not left to callbacks: the next request can cut one short, and it is never called again.
    """
    controls = _controls()
    for name in ("from", "to", "period", "series"):
        serial, known = controls.widgets.get(name, (0, None))
        value = st.session_state.get(_key(name, serial))
        if value is None or value == known:
            continue
        if name == "period":
            st.session_state[PERIOD] = value
        elif name == "series":
            if value in controls.series:
                view().cluster, view().queue = controls.series[value]
        elif controls.window:
            clock, window = controls.window
            window = _with_end(window, name, clock.instant(value))
            set_range(clock, window)
            controls.window = clock, window
        controls.widgets[name] = serial, value  # last, since any use of the state can end the run


def is_behind() -> bool:
    """Whether an edit came with a fragment's run, which draws no page. True once for each."""
    take_edits()
    controls = _controls()
    if controls.drawn_for in (None, _asked()):
        return False
    controls.drawn_for = None
    return True


def current_window(series: Series) -> tuple[Window, str | None]:
    """The window to show, and what is wrong with the range that was asked for, if anything."""
    chosen = view()
    if st.session_state[PERIOD] == CUSTOM:
        if not chosen.start and not chosen.end:
            set_range(series.clock, as_range(period_window(series, chosen.home)))
        try:
            return find_window(series, "all", chosen.start, chosen.end), None
        except InputError as error:
            fault = str(error).replace("--from", "From").replace("--to", "To")
            return period_window(series, chosen.home), fault
    return period_window(series, chosen.home), None


def set_range(clock: Clock, window: Window) -> None:
    view().start, view().end = clock.text(window.start), clock.text(window.end)
    st.session_state[PERIOD] = CUSTOM


def go_home() -> None:
    st.session_state[PERIOD] = view().home


def write_url() -> None:
    chosen, state = view(), st.session_state
    values = {
        "period": chosen.home if chosen.home != DEFAULT_PERIOD else None,
        "from": chosen.start,
        "to": chosen.end,
        "nodes": "1" if state.get(NODES) else None,
        "keys": ",".join(state.get(KEYS, [])),
        "hide": ",".join(chosen.hidden),
        "cluster": chosen.cluster,
        "queue": chosen.queue,
    }
    url = {name: value for name, value in values.items() if value}
    if url != _url() or url != state[_URL]:
        others = {k: v for k, v in st.query_params.to_dict().items() if k not in PARAMETERS}
        st.query_params.from_dict(others | url)
    state[_URL], state[_SEEN] = url, _choices()


def redraw() -> None:
    """Run the page again for new data, which is no navigation either."""
    st.session_state.pop(_SEEN, None)
    st.rerun()


def _controls() -> _Controls:
    found: _Controls = st.session_state.setdefault(_CONTROLS, _Controls())
    return found


def _key(name: str, serial: int) -> str:
    return f"graph_{name}_{serial}"


def _asked() -> tuple[str | None, ...]:
    chosen = view()
    return st.session_state.get(PERIOD), chosen.start, chosen.end, chosen.cluster, chosen.queue


def _with_end(window: Window, name: str, instant: datetime) -> Window:
    """Where the typed end passes the other, the other moves along."""
    if name == "from":
        end = as_range(window).end
        moved = Window(instant, end if instant < end else instant + window.length)
    else:
        moved = Window(window.start if instant > window.start else instant - window.length, instant)
    return Window(max(moved.start, EARLIEST), min(moved.end, LATEST))


def _may_be_back() -> bool:
    """A late request can bring an older URL and no news. Streamlit knows, but not publicly."""
    return getattr(get_script_run_ctx(), "is_history_navigation", True)


def _choices() -> dict[str, str]:
    return {key: repr(st.session_state.get(key)) for key in _CHOICES}


def _url() -> dict[str, str]:
    return {name: st.query_params[name] for name in PARAMETERS if st.query_params.get(name)}


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(listed.split(","))) if listed else ()
