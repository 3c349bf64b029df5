"""Allocations: each one's balance, and the burn-down of the one that is chosen."""

from collections.abc import Collection, Sequence

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.query import Query
from clusteruse.questions import allocations
from clusteruse.questions.allocations import RATE_DAYS, Standing
from clusteruse.web import charts, live, state
from clusteruse.web.formatting import plain
from clusteruse.web.table import Column, Row, bar, number, show_table
from plots.burn_down import burn_down_document

_CHOSEN = "allocation"  # the URL's parameter
_EXAMPLE = """[[allocations]]
account = "climate"
core_hours = 2_000_000  # or gpu_hours, or charge
from = 2026-01-01
to = 2026-12-31"""


def show_allocations(scope: state.Scope) -> None:
    """The Jobs page's tab. Its filters add a column, and leave each balance whole."""
    dataset, query = scope.dataset, scope.query
    if not allocations.spending(dataset, query.cluster):
        if dataset.viewer:  # who is not told of other people's
            st.markdown("None of your accounts has an allocation here.")
            return
        st.markdown("No allocations are set. Add one for each account to `clusteruse.toml`:")
        st.code(_EXAMPLE, language="toml")
        return
    scope.followed.extend(live.other_clusters(scope.settings, dataset))
    narrowed = query.but(where={k: values for k, values in query.where.items() if k != "account"})
    is_shown = show_balances(
        dataset,
        query.where.get("account") or None,
        query.cluster,
        scope.followed,
        narrowed if narrowed.is_filtered else None,
    )
    if not is_shown:
        st.markdown("None of the chosen accounts has an allocation.")


def show_balances(
    dataset: Dataset,
    accounts: Collection[str] | None,
    cluster: str | None = None,
    others: Sequence[Dataset] = (),
    narrowed: Query | None = None,
) -> bool:
    """The balances that concern some accounts, or all. Returns whether there was any to show.

    `others` hold the other named clusters, and `narrowed` picks runs for a column of their own.
    """
    accounts = None if accounts is None else allocations.related(dataset, accounts)
    found = allocations.standings(dataset, Query(cluster), others, accounts=accounts)
    if not found:
        return False
    table = allocations.table_of(found)
    if narrowed:
        parts = allocations.standings(dataset, narrowed, others, accounts=accounts)
        used = pl.Series([each.used for each in parts], dtype=pl.Float64)
        table = table.with_columns(filtered=used.gather(table["place"]))
    names = [_name(each) for each in found]
    asked = state.text(_CHOSEN)
    chosen: int = names.index(asked) if asked in names else table["place"][0]

    def pick(row: Row) -> None:
        state.set_text(_CHOSEN, names[row["place"]])

    figures = {"used": "Used", "filtered": "Of which, filtered", "left": "Left"}
    figures |= {"granted": "Granted", "daily": "A day"}
    columns: dict[str, Column | str] = {
        "account": "Account",
        "spent_percent": bar("Spent"),
        "outlook": "At the present rate",
        **{key: number(label, table[key].abs()) for key, label in figures.items() if key in table},
        "unit": "In",
        "dates": "Dates",
        "cluster": "Cluster",
    }
    shared = " One that names no cluster is spent on all." * any(each.is_shared for each in found)
    st.caption(
        "Use over each allocation's own dates, running jobs included. The rate is that of the last "
        f"{RATE_DAYS} days in the records.{shared}{' Click one to chart it.' * (len(found) > 1)}"
    )
    show_table(
        "Allocations",
        table,
        columns,
        "",
        page_rows=10,
        identity=("place",),
        on_pick=pick,
        is_current=lambda row: row["place"] == chosen,
    )
    _show_burn_down(found[chosen])
    return True


def _name(standing: Standing) -> str:
    """Tells an allocation from the others in a link."""
    own = standing.allocation
    return ",".join(filter(None, [own.account, own.measure, str(own.start), own.cluster]))


def _show_burn_down(standing: Standing) -> None:
    if standing.burn_down is None:
        return
    title = f"{standing.unit} left for {standing.allocation.account}"
    st.markdown(f"##### {plain(title)} :small[:gray[{plain(standing.outlook)}]]", anchors=False)
    left = standing.burn_down.rows()
    texts = [f"{words.minute(time)}: {standing.figure(value)} left" for time, value in left]
    document = burn_down_document(left, texts, standing.even_pace, standing.ahead)
    with st.container(key="graph_burn_down"):
        charts.show_figure(document, "graph_burn_down_figure")
