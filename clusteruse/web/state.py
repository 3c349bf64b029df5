"""What the viewer is looking at, and the edits that change it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import unquote

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import FILTERS, MEASURES
from clusteruse.query import Query
from clusteruse.questions import spelling
from clusteruse.settings import Settings
from clusteruse.timeline import ACCOUNTING, MIXED, SNAPSHOTS, Timeline
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.web import components
from clusteruse.windows import (
    EARLIEST,
    LATEST,
    PERIODS,
    Clock,
    Timed,
    Window,
    as_range,
    find_window,
    parse_bound,
    period_window,
)

# Public, for host apps.
PERIOD, NODES = "graph_period", "graph_nodes"
CUSTOM, DEFAULT_PERIOD = "custom", "1d"

KEYS, SEARCH, FIND = "graph_keys", "graph_search", "graph_find"
VIEW, RANGE, _CONTROLS = "graph_view", "graph_range", "graph_controls"
REPLAYS = "graph_replays"  # those of the Planning page
ORDER = "order"  # of the job table
AS = "as"  # the login whose view a member of staff has taken
# Choices among a few values, each with its label. The first is the default.
PICKS = {
    "inside": {"busy": "Busy", "states": "States", "tasks": "Tasks", "durations": "Durations"},
    "detail": {
        "slow": "Slow ranks",
        "kernels": "Kernels",
        "collectives": "Collectives",
        "recipes": "Recipes",
    },
    "heat": {"compute": "Compute", "communication": "Exposed communication", "free": "Free"},
    "view": {"now": "Now", "history": "History", "idle": "Held but idle", "roster": "Roster"},
    "polls": {"means": "Means", "thinned": "Thinned polls"},
    "source": {MIXED: "Both", SNAPSHOTS: "Snapshots", ACCOUNTING: "Accounting"},
    "measure": {resource: metric.label for resource, metric in MEASURES.items()},
    "tab": {
        name: name.capitalize() for name in ("waits", "histograms", "efficiency", "allocations")
    }
    | {"waste": "Waste", "list": "Job table"},
    "panel": {
        "events": "Events",
        "queue": "Queue",
        "week": "Week",
        "duration": "Load duration",
        "months": "Months",
    },
    "events": {
        "all": "All",
        "outage": "Outages",
        "idle_with_queue": "Idle",
        "no_answer": "No answer",
        "gap": "Gaps",
        "resize": "Size",
    },
    "whose": {"mine": "My jobs", "accounts": "My accounts"},
    "plan": {"demand": "Demand", "outlook": "Outlook", "whatif": "What if"},
    "waits": {"month": "Month", "queue": "Queue", "size": "Size", "gpu_type": "GPU model"},
    "model": {"fitted": "Fitted to the logs", "easy": "Plain EASY"},
    "limits": {"asked": "Time limits as asked", "accurate": "Accurate limits"},
    "curve": {"cores": "Cores", "gpus": "GPUs", "both": "Both"},
    "ended": {"all": "All jobs", "failed": "Failed"},
    "clusters": {"one": "This cluster", "all": "All clusters"},
    "slot": {str(hours): f"{hours} h" for hours in (4, 8, 12, 24)},
}
# Typed, or chosen among what the data holds. Each names those that are cleared when it changes.
TEXTS = {
    "session": ("pilot", "zoom"),
    "pilot": ("zoom",),
    "zoom": (),
    "job": ("ranks", "step", "sizes", "run"),
    "run": (),
    "node": (),
    "sizes": (),
    "ranks": (),
    "step": (),
    "recipe": (),
    "chart": (),
    "notice": (),
    "by": (),
    AS: (),
    "month": (),
    "statement": (),
    "allocation": (),
    **dict.fromkeys(("partition", "add_cores", "add_gpus"), ()),
    ORDER: (),
}
_SUBJECTS = ("session", "job", "node")
JOB_PAGE, NODES_PAGE = "job", "nodes"
LONGEST_SEARCH = 200
EXPLORE, ASKED = "explore", "ask_"  # the page, and how the names of its widgets begin
METRIC, BY = "metric", "by"


@dataclass
class View:
    """The choices that no widget holds. Times are text, as in the URL."""

    page: str = ""  # as the viewer or a link gave it
    home: str = DEFAULT_PERIOD  # the period to go back to from a custom range
    start: str | None = None
    end: str | None = None
    hidden: tuple[str, ...] = ()
    cluster: str | None = None
    queue: str | None = None
    picks: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    # The Explore page's question: its METRIC and BY, and each filter under a name such as `user!=`.
    asked: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    """What a page over time is drawn from. No callback may hold it, as it holds the data."""

    settings: Settings  # of all the named clusters
    dataset: Dataset
    timeline: Timeline
    window: Window
    query: Query  # for that series and window, with the page's filters
    followed: list[Dataset] = field(default_factory=list)  # the other clusters' that it drew on


@dataclass
class _Controls:
    """The widgets for the series, the window, PICKS and TEXTS, as the server last knew them."""

    widgets: dict[str, tuple[int, object]] = field(default_factory=dict)  # name: serial, value
    series: dict[str, SeriesName] = field(default_factory=dict)  # by title
    window: tuple[Clock, Window] | None = None
    range_fault: str | None = None  # with the times that were last typed
    drawn_for: tuple[str | None, ...] | None = None


def view() -> View:
    found: View = st.session_state.setdefault(VIEW, View())
    return found


def picked(parameter: str) -> str:
    return view().picks.get(parameter, next(iter(PICKS[parameter])))


def filters() -> dict[str, list[str]]:
    """The values chosen for each dimension."""
    return {each.key: st.session_state.get(key_of(name), []) for name, each in FILTERS.items()}


def asked_filters() -> dict[str, list[str]]:
    return {name: values for name, values in view().asked.items() if name not in (METRIC, BY)}


def text(parameter: str) -> str:
    """As the viewer or a link gave it, so anything at all. Empty where it is not set."""
    return view().texts.get(parameter, "")


def set_text(parameter: str, value: str | None) -> None:
    view().texts |= dict.fromkeys(TEXTS[parameter], "") | {parameter: value or ""}


def go_to(page: str, **texts: str) -> None:
    """Open a page. The job or the node that was open stays behind, and so do replays."""
    st.session_state.pop(REPLAYS, None)
    if view().page == JOB_PAGE:
        set_text("job", None)
    set_text("node", None)
    for parameter, value in texts.items():
        set_text(parameter, value)
    view().page = page


def pin(parameter: str, default: str) -> None:
    """Make a default the choice, so that it is in the link and outlasts a newer one."""
    is_drawn = _controls().drawn_for == question()
    view().texts[parameter] = text(parameter) or default
    if is_drawn:  # or the page would seem to be behind, and be drawn again under the viewer's hand
        _controls().drawn_for = question()


def key_of(name: str) -> str:
    return f"graph_{name}"


def resolve_period() -> None:
    """Call before any widget, once the edits and the URL are taken up."""
    state = st.session_state
    if state.get(PERIOD) not in (*PERIODS, CUSTOM):
        state[PERIOD] = view().home
    if state[PERIOD] != CUSTOM:
        view().home, view().start, view().end = state[PERIOD], None, None


def skip_single_day() -> None:
    """For a page on which one day says nothing: a year takes its place."""
    if view().home == "1d":
        view().home = "1y"
        if st.session_state[PERIOD] != CUSTOM:
            go_home()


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


def drawing(window: tuple[Clock, Window] | None) -> None:
    controls = _controls()
    controls.window, controls.drawn_for = window, question()


def take_edits() -> None:
    """Apply what the viewer has changed in the series, the window, PICKS and TEXTS.

    Not left to callbacks: the next request can cut one short, and it is never called again.
    """
    controls = _controls()
    lists = [name for name in controls.widgets if name.startswith(ASKED)]
    components.take(RANGE, _take_range)
    for name in ("period", "series", "page", "section", *PICKS, *TEXTS, *lists):
        serial, known = controls.widgets.get(name, (0, None))
        value = st.session_state.get(_key(name, serial))
        if value is None or value == known:
            continue
        if name == "period":
            st.session_state[PERIOD] = value
        elif name == "series":
            if value in controls.series:
                view().cluster, view().queue = controls.series[value]
                for subject in _SUBJECTS:  # which the other logs need not hold
                    set_text(subject, None)
        elif name in ("page", "section"):
            go_to(value)
        elif name in PICKS:
            view().picks[name] = {label: key for key, label in PICKS[name].items()}[value]
        elif name in TEXTS:
            set_text(name, value)
        else:
            _ask(name.removeprefix(ASKED), value)
        controls.widgets[name] = serial, value  # last, since any use of the state can end the run


def _take_range(edit: components.Edit) -> None:
    controls = _controls()
    controls.range_fault = None
    if controls.window is None:
        return
    clock, window = controls.window
    try:
        ends = {e: parse_bound(str(edit[e]), clock, f"--{e}") for e in ("from", "to") if e in edit}
    except InputError as error:
        controls.range_fault = _in_page_words(error)
        return
    if len(ends) == 2 and ends["from"] >= ends["to"]:
        controls.range_fault = "From is not before To."
    elif ends:
        for name, instant in ends.items():
            window = _with_end(window, name, instant)
        set_range(clock, window)
        controls.window = clock, window


def range_fault() -> str | None:
    return _controls().range_fault


def _in_page_words(error: InputError) -> str:
    return str(error).replace("--from", "From").replace("--to", "To")


def _ask(name: str, value: str | list[str]) -> None:
    """A text is the name of a filter to add. A filter goes with its last value."""
    asked = view().asked
    if isinstance(value, str):
        asked.setdefault(value, [])
    elif value or name in (METRIC, BY):
        asked[name] = list(value)
    else:
        asked.pop(name, None)


def is_behind() -> bool:
    """Whether an edit came with a fragment's run, which draws no page. True once for each."""
    has_edits = components.has_new_edits()
    take_edits()
    controls = _controls()
    if controls.drawn_for is None or (controls.drawn_for == question() and not has_edits):
        return False
    controls.drawn_for = None
    return True


def current_window(series: Timed) -> tuple[Window, str | None]:
    """The window to show, and what is wrong with the range that was asked for, if anything."""
    chosen = view()
    if st.session_state[PERIOD] == CUSTOM:
        if not chosen.start and not chosen.end:
            set_range(series.clock, as_range(period_window(series, chosen.home), series))
        try:
            return find_window(series, "all", chosen.start, chosen.end), None
        except InputError as error:
            return period_window(series, chosen.home), _in_page_words(error)
    return period_window(series, chosen.home), None


def set_range(clock: Clock, window: Window) -> None:
    view().start, view().end = clock.text(window.start), clock.text(window.end)
    st.session_state[PERIOD] = CUSTOM


def go_home() -> None:
    st.session_state[PERIOD] = view().home


def _controls() -> _Controls:
    found: _Controls = st.session_state.setdefault(_CONTROLS, _Controls())
    return found


def _key(name: str, serial: int) -> str:
    return f"graph_{name}_{serial}"


def question() -> tuple[str | None, ...]:
    """All that the viewer has chosen to see, whatever the data."""
    chosen = view()
    window = st.session_state.get(PERIOD), chosen.start, chosen.end
    return (
        *window,
        chosen.page,
        chosen.cluster,
        chosen.queue,
        *map(picked, PICKS),
        *(text(name) for name in TEXTS if name != ORDER),
        repr((chosen.asked, filters())),
    )


def _with_end(window: Window, name: str, instant: datetime) -> Window:
    """Where the typed end passes the other, the other moves along."""
    if name == "from":
        # A range leaves out its end, where a period has its newest sample.
        end = window.end + timedelta(minutes=window.includes_end)
        moved = Window(instant, end if instant < end else instant + window.length)
    else:
        moved = Window(window.start if instant > window.start else instant - window.length, instant)
    return Window(max(moved.start, EARLIEST), min(moved.end, LATEST))


PARAMETERS = (
    *("period", "from", "to", "nodes", "keys", "hide", "cluster", "queue", "search", "find"),
    *("page", METRIC, "where"),
    *PICKS,
    *TEXTS,
    *FILTERS,
)
_LONGEST_TEXT = 1000
_URL, _SEEN = "graph_url", "graph_seen"
_ARRIVING = "arriving"  # as _SEEN, until the page of a new URL has been drawn
_SEPARATOR = "\0"  # of a parameter that is given several times
_CHOICES = (
    *(PERIOD, NODES, KEYS, SEARCH, FIND, VIEW),
    *map(key_of, (*FILTERS, "ran", "ran_zoomed", "data", "rows")),
    *map(key_of, ("quality", "gpu_details")),
)


def read_url() -> None:
    """Take up the URL if it is new, as after a link or Back."""
    state, url = st.session_state, _url()
    # Back changes the URL and nothing else. A quick second click also brings an older URL,
    # because the browser has not yet heard of the first.
    went_back = state.get(_URL) != url and _is_unedited() and _may_be_back()
    if _URL in state and not went_back:
        return
    state[_URL], state[_SEEN], period = url, _ARRIVING, url.get("period", "")
    url, asked = dict(url), {}
    if (url.get("page"), url.get("panel")) == ("capacity", "nodes"):  # once a tab
        url["page"], url["panel"] = NODES_PAGE, ""
    if url.get("page") == EXPLORE:  # on which `by` is its own
        asked = {name: list(_names(url.pop(name))) for name in (METRIC, BY) if name in url}
        for written in st.query_params.get_all("where"):
            name, values = spelling.read_filter(written)
            asked.setdefault(name, []).extend(values)
    state[VIEW] = View(
        page=url.get("page", "")[:LONGEST_SEARCH],
        home=period if period in PERIODS else DEFAULT_PERIOD,
        start=url.get("from"),
        end=url.get("to"),
        hidden=_names(url.get("hide")),
        cluster=url.get("cluster"),
        queue=url.get("queue"),
        picks={name: url[name] for name, values in PICKS.items() if url.get(name) in values},
        texts={name: url[name][:_LONGEST_TEXT] for name in TEXTS if name in url},
        asked=asked,
    )
    state[PERIOD] = CUSTOM if "from" in url or "to" in url else view().home
    state[NODES] = url.get("nodes") in ("1", "true")
    state[SEARCH] = url.get("search", "")[:LONGEST_SEARCH]
    state[FIND] = url.get("find", "")[:LONGEST_SEARCH]
    for name in ("keys", *FILTERS):
        state[key_of(name)] = list(_names(url.get(name)))


def write_url(front_page: str = "usage") -> None:
    chosen, state = view(), st.session_state
    values = {
        "period": chosen.home if chosen.home != DEFAULT_PERIOD else None,
        "from": chosen.start,
        "to": chosen.end,
        "nodes": "1" if state.get(NODES) else None,
        "keys": ",".join(state.get(KEYS, [])),
        "hide": _listed(list(chosen.hidden)),
        "cluster": chosen.cluster,
        "queue": chosen.queue,
        "page": chosen.page if chosen.page != front_page else None,
        **{name: value for name, value in chosen.picks.items() if value != next(iter(PICKS[name]))},
        **chosen.texts,
        **{name: _listed(state.get(key_of(name), [])) for name in FILTERS},
        "search": state.get(SEARCH),
        "find": state.get(FIND),
    }
    filters = [spelling.write_filter(*each) for each in asked_filters().items() if each[1]]
    if chosen.page == EXPLORE:
        values |= {name: _listed(chosen.asked.get(name, [])) for name in (METRIC, BY)}
        values["where"] = _SEPARATOR.join(filters)
    url = {name: value for name, value in values.items() if value}
    if url != _url() or url != state[_URL]:
        others = {k: v for k, v in st.query_params.to_dict().items() if k not in PARAMETERS}
        st.query_params.from_dict(others | url | ({"where": filters} if "where" in url else {}))
    state[_URL], state[_SEEN] = url, _choices()


def redraw() -> None:
    """Run the page again for new data, which is no navigation either."""
    st.session_state.pop(_SEEN, None)
    st.rerun()


def _may_be_back() -> bool:
    """A late request can bring an older URL and no news. Streamlit knows, but not publicly."""
    return getattr(get_script_run_ctx(), "is_history_navigation", True)


def _is_unedited() -> bool:
    """Streamlit forgets a widget that is no longer drawn, which is no edit."""
    seen = st.session_state.get(_SEEN)
    if seen == _ARRIVING:  # a second Back has cut short the page of the first
        return True
    return seen is not None and _choices().items() <= seen.items()


def _choices() -> dict[str, str]:
    return {key: repr(st.session_state[key]) for key in _CHOICES if key in st.session_state}


def _url() -> dict[str, str]:
    url = {name: st.query_params.get(name) for name in PARAMETERS}
    url["where"] = _SEPARATOR.join(st.query_params.get_all("where"))
    return {name: value for name, value in url.items() if value}


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(unquote, listed.split(",")))) if listed else ()


def _listed(names: list[str]) -> str:
    return ",".join(name.replace("%", "%25").replace(",", "%2C") for name in names)
