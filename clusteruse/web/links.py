"""The view in the URL, so that a link or Back reproduces it."""

from urllib.parse import unquote

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from clusteruse.fields import FILTERS
from clusteruse.web.state import (
    CUSTOM,
    DEFAULT_PERIOD,
    FIND,
    KEYS,
    LONGEST_SEARCH,
    NODES,
    PERIOD,
    PICKS,
    SEARCH,
    TEXTS,
    VIEW,
    View,
    key_of,
    view,
)
from clusteruse.windows import PERIODS

PARAMETERS = (
    *("period", "from", "to", "nodes", "keys", "hide", "cluster", "queue", "search", "find"),
    "page",
    *PICKS,
    *TEXTS,
    *FILTERS,
)
_LONGEST_TEXT, _FIRST_PAGE = 1000, "usage"
_URL, _SEEN = "graph_url", "graph_seen"
_CHOICES = (
    *(PERIOD, NODES, KEYS, SEARCH, FIND, VIEW),
    *map(key_of, (*FILTERS, "ran", "ran_zoomed", "job_page", "data", "rows", "data_page")),
    *map(key_of, ("quality", "kind", "problems", "skipped", "event_page", "gpu_details")),
)


def read_url() -> None:
    """Take up the URL if it is new, as after a link or Back."""
    state, url = st.session_state, _url()
    # Back changes the URL and nothing else. A quick second click also brings an older URL,
    # because the browser has not yet heard of the first.
    went_back = state.get(_URL) != url and _is_unedited() and _may_be_back()
    if _URL in state and not went_back:
        return
    state[_URL], period = url, url.get("period", "")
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
    )
    state[PERIOD] = CUSTOM if "from" in url or "to" in url else view().home
    state[NODES] = url.get("nodes") in ("1", "true")
    state[SEARCH] = url.get("search", "")[:LONGEST_SEARCH]
    state[FIND] = url.get("find", "")[:LONGEST_SEARCH]
    for name in ("keys", *FILTERS):
        state[key_of(name)] = list(_names(url.get(name)))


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
        "page": chosen.page if chosen.page != _FIRST_PAGE else None,
        **{name: value for name, value in chosen.picks.items() if value != next(iter(PICKS[name]))},
        **{name: _listed(state.get(key_of(name), [])) for name in FILTERS},
        **chosen.texts,
        "search": state.get(SEARCH),
        "find": state.get(FIND),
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


def _may_be_back() -> bool:
    """A late request can bring an older URL and no news. Streamlit knows, but not publicly."""
    return getattr(get_script_run_ctx(), "is_history_navigation", True)


def _is_unedited() -> bool:
    """Streamlit forgets a widget that is no longer drawn, which is no edit."""
    seen = st.session_state.get(_SEEN)
    return seen is not None and _choices().items() <= seen.items()


def _choices() -> dict[str, str]:
    return {key: repr(st.session_state[key]) for key in _CHOICES if key in st.session_state}


def _url() -> dict[str, str]:
    return {name: st.query_params[name] for name in PARAMETERS if st.query_params.get(name)}


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(unquote, listed.split(",")))) if listed else ()


def _listed(names: list[str]) -> str:
    return ",".join(name.replace("%", "%25").replace(",", "%2C") for name in names)
