"""The Explore page's question: the ready ones, the widgets that change it, and narrowing it."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.fields import GROUPINGS, INTERNAL, METRICS, Dimension, own_dimensions
from clusteruse.query import Query
from clusteruse.questions import explore, jobs, spelling
from clusteruse.questions.grouping import cut
from clusteruse.timeline.runs import Runs
from clusteruse.web import state, widgets
from clusteruse.web.formatting import plain
from clusteruse.web.state import BY, METRIC
from clusteruse.windows import Clock, Window
from clusteruse.words import NOT_RECORDED

TIME = "time"  # stands for the bucket that suits the window, and so follows a zoom
_LONGEST_WINDOWS = {"hour": 4, "day": 100, "week": 400, "month": 4000}  # in days
_FINER = {"year": "month", "quarter": "month", "month": "day", "week": "day", "day": "hour"}
_MOST_TIMES = 1000  # that a filter offers


class Ready(NamedTuple):
    metrics: list[str]
    by: list[str]


READY = {
    "Use by account": Ready(["core_hours", "jobs", "users"], ["account"]),
    "Use by user": Ready(["core_hours", "jobs"], ["user"]),
    "Queues over time": Ready(["core_hours"], [TIME, "queue"]),
    "Waits over time": Ready(["wait_p95_s", "wait_median_s"], [TIME, "queue"]),
    "Waits by size": Ready(["wait_median_s", "started_jobs"], ["size", "queue"]),
    "GPU models": Ready(["gpu_hours", "wait_median_s"], ["gpu_type"]),
    "Node-hours by QOS": Ready(["node_hours", "jobs"], ["qos"]),
    "Energy by account": Ready(["energy_kwh"], ["account"]),
    "How jobs end": Ready(["jobs", "core_hours"], ["state"]),
}


def is_together() -> bool:
    asked = state.view().asked
    names = {*asked.get(BY, ()), *(name.rstrip("!=") for name in asked)}
    return state.picked("clusters") == explore.ALL_CLUSTERS or "cluster" in names


def has_several_clusters(scope: state.Scope) -> bool:
    return len(scope.settings.clusters) > 1 or len(scope.dataset.accounted) > 1


def show_controls(scope: state.Scope, datasets: Sequence[Dataset]) -> None:
    offered = _offered(scope, datasets)
    known = {k: each for k, each in explore.dimensions_in(datasets).items() if k not in INTERNAL}
    usual = list(READY.items())
    for key in list(scope.dataset.organization.levels)[:1]:
        if key in known and key not in GROUPINGS:
            by_level = Ready(["core_hours", "jobs", "users"], [key])
            usual.insert(-len(READY) + 1, (plain(f"Use by {known[key].label.lower()}"), by_level))
    ready = {
        title: Ready([key for key in metrics if key in offered], by)
        for title, (metrics, by) in usual
        if offered.issuperset([metrics[0], *by])
    } or {"Use over time": Ready([key for key in spelling.USUAL_METRICS if key in offered], [TIME])}
    if not state.view().asked:
        _start_with(next(iter(ready.values())))
    asked = state.view().asked
    asked.setdefault(METRIC, list(spelling.USUAL_METRICS))
    with st.container(horizontal=True, gap="xsmall", key="graph_ready"):
        for title, each in ready.items():
            is_shown = asked == {METRIC: each.metrics, BY: each.by}
            kind = "primary" if is_shown else "secondary"
            st.button(title, on_click=_start_with, args=(each,), type=kind)  # type: ignore[arg-type]

    # What a link asks for keeps its label.
    offered |= {*asked[METRIC], *asked.get(BY, ()), *(name.rstrip("!=") for name in asked)}
    dimensions = {key: each.label for key, each in known.items() if key in offered}
    with st.grid(3, min_column_width=260, gap="xsmall", key="graph_question"):
        metrics = {key: each.label for key, each in METRICS.items() if key in offered}
        _choose(METRIC, "Figures", metrics, placeholder="Core-hours and jobs")
        groupings = {TIME: "Time"} | dimensions
        _choose(BY, "By", groupings, placeholder="Nothing: the total", max_selections=3)
        filters = {
            f"{key}{sign}": f"{label} {verb}"
            for sign, verb in (("=", "is"), ("!=", "is not"))
            for key, label in dimensions.items()
        }
        st.selectbox(
            "Only where",
            [name for name in filters if name not in asked],
            index=None,
            format_func=lambda name: f"{filters[name]}…",
            key=state.widget_key(f"{state.ASKED}filter", None),
            placeholder="Add a filter",
        )
        for name in state.asked_filters():
            dimension = known.get(name.rstrip("!="))
            values = _values(dimension, scope, datasets) if dimension else []
            labels = {value: dimension.text(value) for value in values if dimension}
            _choose(name, plain(filters.get(name, name)), labels, accept_new_options=True)
    if has_several_clusters(scope) and (state.picked("clusters") != "one" or not is_together()):
        widgets.pick("clusters", "Clusters")


def _offered(scope: state.Scope, datasets: Sequence[Dataset]) -> set[str]:
    """The metrics and groupings that any of the clusters has."""
    keys = {TIME}
    for runs in _runs(scope, datasets):
        keys.update(jobs.offered(runs, [*METRICS, *GROUPINGS, *own_dimensions(runs.organization)]))
    if "energy_kwh" in keys and scope.dataset.settings.co2_kg_per_kwh is not None:
        keys.add("co2_kg")
    if scope.dataset.settings.rates:
        keys.add("charge")
    return keys if has_several_clusters(scope) else keys - {"cluster"}


def _runs(scope: state.Scope, datasets: Sequence[Dataset]) -> list[Runs]:
    cluster = None if is_together() else scope.query.cluster
    return [each.runs(cluster) for each in datasets if each.accounted]


def _start_with(ready: Ready) -> None:
    state.view().asked = {METRIC: list(ready.metrics), BY: list(ready.by)}
    state.set_text("chart", None)


def _choose(name: str, label: str, labels: Mapping[str, str], **more: object) -> None:
    """Several of some values. One from a link that is not among them stays, to be seen."""
    chosen = list(dict.fromkeys(state.view().asked.get(name, [])))
    if name == BY and len(chosen) > spelling.MOST_GROUPINGS:
        del more["max_selections"]
    st.container(key=state.key_of(state.ASKED + name)).multiselect(  # type: ignore[call-overload]
        label,
        list(dict.fromkeys([*labels, *chosen])),
        default=chosen,
        format_func=lambda value: labels.get(value, value),
        key=state.widget_key(state.ASKED + name, chosen),
        select_all=False,
        **more,
    )


def _values(dimension: Dimension, scope: state.Scope, datasets: Sequence[Dataset]) -> list[str]:
    """What a filter offers. Any other value can be typed, as job names must be."""
    if (key := dimension.key) == "name":
        return []
    if dimension.edges:
        span = Window(scope.timeline.first, scope.timeline.end)
        window = scope.window.within(span) or span
        return cut(window, scope.timeline.clock, [dimension]).names[key][-_MOST_TIMES:].to_list()
    if key == "cluster":
        return [name for each in datasets for name in each.accounted]
    if fixed := spelling.PHASES if key == "phase" else dimension.classes:
        return list(fixed)
    held = _runs(scope, datasets)
    return list(dict.fromkeys(value for runs in held for value in jobs.values_of(runs, key)))


def leads_to(scope: state.Scope, datasets: Sequence[Dataset]) -> list[str]:
    """The groupings that clicks lead through, on the way to the jobs."""
    offered, levels = _offered(scope, datasets), scope.dataset.organization.levels
    return [key for key in (*levels, "account", "user") if key in offered]


def current(scope: state.Scope) -> Query:
    """The question as a command would put it, so that one gives the same answer."""
    asked, window, cluster = state.view().asked, scope.window, None
    if has_several_clusters(scope):
        own = scope.dataset.settings.full_name(scope.timeline.name.cluster)
        cluster = explore.ALL_CLUSTERS if is_together() else own
    start, end = (None, None) if window.period else map(scope.timeline.clock.text, window.ends)
    query = Query(cluster, period=window.period or "all", start=start, end=end)
    suited = (key for key, days in _LONGEST_WINDOWS.items() if window.length <= timedelta(days))
    by = [next(suited, "year") if key == TIME else key for key in asked.get(BY, [])]
    filters = (each for each in state.asked_filters().items() if each[1])
    return spelling.question(asked[METRIC], by, *spelling.sorted_filters(filters), query)


def narrow(
    group: Mapping[str, str | None], window: Window, clock: Clock, leads_to: Sequence[str]
) -> None:
    """Ask about one group of the answer, by the next finer grouping; in the end, by none."""
    asked = state.view().asked
    times = [GROUPINGS[key] for key in group if key in GROUPINGS and GROUPINGS[key].edges]
    if times:
        edges, names = cut(window, clock, times)
        places = zip(*(names[each.key] for each in times), strict=True)
        found = [n for n, own in enumerate(places) if own == tuple(group[t.key] for t in times)]
        if found:
            state.set_range(clock, Window(edges[found[0]], edges[found[0] + 1]))
    for key, value in group.items():
        if key not in (each.key for each in times):
            asked[f"{key}="] = [NOT_RECORDED if value is None else value]
    finer = (_FINER.get(key) if key in group else key for key in asked.get(BY, []))
    by = [key for key in dict.fromkeys(finer) if key and not (key == TIME and "hour" in group)]
    if not by and "user=" not in asked:
        chosen = [place for place, key in enumerate(leads_to) if f"{key}=" in asked]
        by = list(leads_to[max(chosen, default=-1) + 1 :][:1])
    asked[BY] = by
