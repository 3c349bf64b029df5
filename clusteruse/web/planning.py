"""The Planning page: demand against capacity, its outlook, and what a change would buy."""

from collections.abc import Sequence
from functools import partial

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.fields import METRICS
from clusteruse.fields.planning import DEMAND_METRICS, SHORT, WAIT_KEYS
from clusteruse.questions.planning import demand, outlook, whatif
from clusteruse.questions.planning.model import Amount, Scenario
from clusteruse.questions.planning.subject import NOUNS, Subject, queues_of, subject_of
from clusteruse.render import planning
from clusteruse.web import charts, state, widgets
from clusteruse.web.formatting import Tile, plain, tiles, zone_of
from clusteruse.web.table import Column, Found, number, show_answer, show_table, titled
from plots.planning import Curve, demand_document, outlook_document, waits_document

_ALL_QUEUES = "(all)"
_NICENESS = 5  # other viewers' pages come before a replay
_CURVES = {"wait_mean_s": "Mean", "wait_p95_s": "95th pct."}
_UNITS = {"Days": 86_400, "Hours": 3600, "Minutes": 60}


def show_planning(scope: state.Scope) -> None:
    query, name = scope.query, scope.timeline.name
    queues = [] if name.queue else queues_of(scope.dataset, name.cluster)
    with st.container():
        if len(queues) > 1:
            labels = {_ALL_QUEUES: "All queues"} | {each: words.name(each) for each in queues}
            chosen = widgets.choose("partition", "Queue", labels)
            query = query if chosen == _ALL_QUEUES else query.but(queue=chosen)
    subject = subject_of(scope.dataset, query)
    with st.container():
        widgets.show_notes(demand.notes(subject), "graph_planning_notes")
    with widgets.tabs("plan") as tab:
        {"demand": _demand, "outlook": _outlook, "whatif": _what_if}[tab](subject)


def _download(label: str, stem: str, subject: Subject, keys: Sequence[str], found: Found) -> None:
    name = widgets.file_name(f"clusteruse-{stem}", subject.timeline.clock, subject.window)
    widgets.download(label, "csv", name, lambda: found().select(keys))


def _said(rows: pl.DataFrame, **templates: str) -> pl.Series:
    """For each row, those of these columns that it has, each in its template."""
    parts = (
        (
            each.format(words.number(row[key]))
            for key, each in templates.items()
            if row[key] is not None
        )
        for row in rows.iter_rows(named=True)
    )
    return pl.Series(["".join(each).strip(", ") for each in parts], dtype=pl.String)


def _demand(subject: Subject) -> None:
    if not (demands := demand.ask(subject)):
        st.markdown(planning.NO_DEMAND)
        return
    first, *others = planning.scarcity(subject, demands)
    rest = " ".join([*others, planning.longest_waits(subject)])
    st.markdown(f"**{plain(first)}** {plain(rest)}")
    tiles([tile for resource, each in demands.items() for tile in _tiles(resource, each)])
    for resource, each in demands.items():
        rows = each.buckets.with_columns(
            when=pl.format("From {}", pl.col("start").dt.strftime("%Y-%m-%d %H:%M")),
            use=_said(each.buckets, in_use="{} in use", waiting=", {} waited for"),
            rest=_said(each.buckets, capacity="{} installed"),
        )
        title = f"Demand for {NOUNS[resource]}"
        charts.show_figure(demand_document(title, rows), f"graph_demand_{resource}")
    short = f"{SHORT} " * any(d.total["short_percent"] is not None for d in demands.values())
    st.caption(f"Means in each {each.bucket}. {short}{zone_of(subject.timeline.clock)}.")
    if groupings := demand.groupings(subject):
        by = widgets.pick("waits", "Waits by", among=groupings)
        waits = demand.waits(subject, by)
        show_answer(
            "Waits",
            waits,
            heading=titled("Waits", "of the jobs that started in this window"),
            downloads=partial(_download, "Download waits", "waits", subject, waits.frame.columns),
        )


def _tiles(resource: str, found: demand.Demand) -> list[Tile]:
    total, noun = found.total, words.capital(NOUNS[resource])
    text = {key: metric.text(total[key]) for key, metric in DEMAND_METRICS.items()}
    of_all = f"{text['utilization_percent']} of {text['capacity']}" if total["capacity"] else None
    shown = {
        "in_use": (f"{noun} in use", of_all or "on average"),
        "waiting": (f"{noun} waited for", "on average"),
        "short_percent": (f"{noun} short", "of the time"),
    }
    return [
        Tile(label, text[key], note, DEMAND_METRICS[key].help)
        for key, (label, note) in shown.items()
        if total[key] is not None
    ]


def _outlook(subject: Subject) -> None:
    if not (outlooks := outlook.ask(subject)):
        st.markdown(planning.NO_DEMAND)
        return
    for resource, found in outlooks.items():
        first, _, rest = planning.outlook_in_words(subject, resource, found).partition(". ")
        tested = planning.backtest_in_words(found)
        st.markdown(f"**{plain(first.removesuffix('.'))}.** {plain(f'{rest} {tested}')}")
        if (months := found.table).height > 1:
            rows = months.with_columns(
                when=pl.col("month").dt.strftime("%B %Y"),
                use=_said(
                    months, in_use="{} in use", low="{}", high=" to {}", capacity=", {} installed"
                ),
            )
            title = f"{words.capital(NOUNS[resource])} in use"
            charts.show_figure(outlook_document(title, rows), f"graph_outlook_{resource}")
    has_trend = any(each.backtest for each in outlooks.values())
    st.caption(
        "Monthly means for up to three years before the window’s end, whatever its start."
        + " The trend is a straight line, and its range should hold nine months in ten." * has_trend
    )


def _what_if(subject: Subject) -> None:
    if reason := whatif.why_not(subject):
        st.markdown(reason)
        return
    resources = subject.resources
    with st.container(horizontal=True, vertical_alignment="bottom", gap="small"):
        typed = {
            each: widgets.typed(f"add_{each}", f"Add {NOUNS[each]}", example, 160)
            for each, example in (("cores", "512 or 25%"), ("gpus", "8 or 25%"))
            if each in resources
        }
        is_accurate = widgets.pick("limits", "Time limits") == "accurate"
        model = widgets.pick("model", "Model")
    # Places that are always there, so that the rest stands still while a replay runs.
    faults, result, below = st.container(), st.container(), st.container()
    try:
        cores, gpus = (Amount.parse(typed.get(r, ""), f"Add {NOUNS[r]}") for r in NOUNS)
        with faults:
            answer = _replayed(subject, model, [scenario := Scenario(cores, gpus, is_accurate)])
    except InputError as error:
        with faults:
            widgets.warn(words.capital(str(error)))
            answer = _replayed(subject, model, [scenario := Scenario()])
    if isinstance(answer, str):
        result.markdown(answer)
        return
    with faults:
        _offer_newer(subject, model)
    with result:
        _comparison(subject, answer, scenario)
    with below:
        _curve(subject, model, resources)
        st.caption("  \n".join(map(plain, planning.notes_on(answer, scenario))))


def _replayed(subject: Subject, model: str, scenarios: Sequence[Scenario]) -> whatif.WhatIf | str:
    """Streamlit ends a page that was left at its next element, and so the bar ends the replay."""
    bar = st.empty()
    try:
        return whatif.ask(
            subject,
            model,
            scenarios,
            lambda done: bar.progress(done, f"Replaying jobs: {done:.0%}"),
            _NICENESS,
            _studies(subject),
        )
    finally:
        bar.empty()


def _studies(subject: Subject) -> dict[str, whatif.Study]:
    """This viewer's replays. A log that grows every few seconds must not start them again."""
    question = subject.dataset.origin, subject.name, subject.window.period or subject.window
    if st.session_state.get(state.REPLAYS, [None])[0] != question:
        st.session_state[state.REPLAYS] = question, {}
    studies: dict[str, whatif.Study] = st.session_state[state.REPLAYS][1]
    return studies


def _offer_newer(subject: Subject, model: str) -> None:
    studies = _studies(subject)
    if model in studies and studies[model].version != subject.dataset.version:
        with st.container(horizontal=True, vertical_alignment="center", gap="small"):
            st.caption("The logs have changed since this replay.", width="content")
            st.button("Replay again", on_click=studies.clear, icon=":material/refresh:")


def _comparison(subject: Subject, answer: whatif.WhatIf, scenario: Scenario) -> None:
    agreement, conclusion = (
        planning.agreement_in_words(answer),
        planning.conclusion(answer, scenario),
    )
    if not answer.is_conclusive:
        widgets.warn(agreement)
    else:
        st.markdown(f"**{plain(conclusion)}** " * bool(conclusion) + plain(agreement))
    table = planning.comparison(answer)
    columns = {"case": Column("Case")}
    columns |= {
        key: Column(METRICS[key].label, of_row=partial(planning.wait_cell, key=key))
        for key in WAIT_KEYS
    }
    # Last, so that a narrow screen has the waits.
    columns |= {each: number(words.capital(NOUNS[each])) for each in answer.replay.sizes}
    show_table(
        "Replays",
        table,
        columns,
        heading=titled("Waits", "changes are against the replay of today"),
        downloads=partial(_download, "Download replays", "replays", subject, table.columns),
    )
    st.caption(planning.FIXED_DEMAND)


def _curve(subject: Subject, model: str, resources: list[str]) -> None:
    added = widgets.pick("curve", "Capacity to add") if len(resources) > 1 else "cores"
    resources = resources if added == "both" else [added]
    scenarios, waiting = whatif.curve_of(resources), st.container()
    try:
        with waiting:
            answer = _replayed(subject, model, list(scenarios.values()))
    except InputError as error:
        answer = words.capital(f"{error}.")
    if isinstance(answer, str):
        waiting.markdown(answer)
        return
    rows = planning.comparison(answer, unchanged=True).to_dicts()[2:]
    top = max(row[key] or 0 for row in (*rows, answer.recorded.waits) for key in _CURVES)
    unit = next((name for name, size in _UNITS.items() if top >= 3 * size), "Minutes")
    curves = [
        Curve(
            label,
            [(row[key] or 0) / _UNITS[unit] for row in rows],
            [planning.wait_cell(row, key) for row in rows],
            answer.recorded.waits[key] / _UNITS[unit],
        )
        for key, label in _CURVES.items()
    ]
    axis = f"{words.capital(words.joined([NOUNS[each] for each in resources]))} added"
    document = waits_document("Replayed waits", axis, unit, list(scenarios), curves)
    charts.show_figure(document, "graph_replayed_waits")
