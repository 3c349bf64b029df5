"""My usage: a user's own jobs and balances, and a PI's accounts."""

from dataclasses import replace

import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import JOB_METRICS, METRICS
from clusteruse.query import SHARE, Query
from clusteruse.questions import explore, jobs
from clusteruse.timeline.runs import Runs
from clusteruse.web import state, widgets
from clusteruse.web.allocations import show_allocations
from clusteruse.web.formatting import Tile, plain, tile, tiles
from clusteruse.web.job_table import show_job_table
from clusteruse.web.jobs import show_stack
from clusteruse.web.table import bar, columns_of, show_answer, titled

_HEADLINE = ("core_hours", "gpu_hours", "jobs", "wait_median_s")
_EFFICIENCIES = tuple(key for key in JOB_METRICS if key.endswith("_efficiency_percent"))


def about(dataset: Dataset) -> str:
    viewer = dataset.viewer
    assert viewer is not None
    name, accounts = (dataset.dimensions[key].text for key in ("user", "account"))
    said = f"**{plain(words.name(name(viewer.user)))}**"
    if led := _highest(dataset):
        return f"{said} · PI of {plain(words.listed([accounts(each) for each in led]))}"
    return said


def own_filter(dataset: Dataset) -> dict[str, list[str]]:
    """What the page and its report are about."""
    assert dataset.viewer is not None
    if dataset.viewer.leads and state.picked("whose") == "accounts":
        return {"account": _highest(dataset)}
    return {"user": [dataset.viewer.user or ""]}


def _highest(dataset: Dataset) -> list[str]:
    """The accounts that the viewer leads, less those that lie below another of them."""
    leads = dataset.viewer.leads if dataset.viewer else frozenset()
    return sorted(key for key in leads if leads.isdisjoint(dataset.organization.parents_of(key)))


def show_mine(scope: state.Scope) -> None:
    dataset, query = scope.dataset, scope.query
    if dataset.viewer and dataset.viewer.leads:
        widgets.pick("whose", "Whose")
    runs, of_accounts = jobs.runs_for(dataset, query), "account" in query.where
    keys = jobs.offered(runs, (key for key in (*_HEADLINE, *_EFFICIENCIES) if key in METRICS))
    headline = jobs.ask_runs(runs, query.but(metrics=(*keys, "users")))
    if not headline.total["users"] and not headline.total["jobs"]:
        _explain_nothing(runs, query, of_accounts)
    else:
        # GPU-hours are no news to someone who uses none.
        shown = [k for k in keys if headline.total[k] or not headline.metrics[k].unless_zero]
        tiles([*_charge(dataset, query), *(tile(headline, key, unknown="–") for key in shown)])
        show_stack(scope, runs, "user" if of_accounts else "state")
    if dataset.settings.allocations:
        titled("Balances", "of your accounts, whoever spent them")()
        show_allocations(replace(scope, query=Query(query.cluster)))
    if of_accounts and headline.total["users"]:
        _members(runs, query, keys)
    with st.container():
        titled("Jobs")()
        show_job_table(dataset, runs, scope.window)


def _charge(dataset: Dataset, query: Query) -> list[Tile]:
    if not dataset.settings.rates:
        return []
    answer = explore.ask([dataset], query.but(metrics=("charge",)))
    return [tile(answer, "charge", "some runs are unpriced" * bool(answer.rests_on), "–")]


def _explain_nothing(runs: Runs, query: Query, of_accounts: bool) -> None:
    ever = jobs.ask_runs(runs, Query(query.cluster, metrics=("jobs",))).total["jobs"]
    whose = "Your accounts have" if of_accounts else "You have"
    st.markdown(f"**{whose} no jobs {'in this window' if ever else 'in these logs'}.**")
    if ever:
        st.button("Show all time", on_click=st.session_state.update, args=({state.PERIOD: "all"},))


def _members(runs: Runs, query: Query, keys: tuple[str, ...]) -> None:
    ranked = jobs.ask_runs(runs, query.but(metrics=keys, by=("user",))).ranked()
    columns = columns_of(ranked, "user") | {SHARE: bar("Share")} | columns_of(ranked, *keys)
    show_answer("Members", ranked, columns, "–", heading=titled("Who used your accounts"))
