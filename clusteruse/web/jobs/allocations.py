"""The tab of accounts against their allocations."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.allocations import RATE_DAYS, Standing, spending, standing
from clusteruse.questions.jobs.runs import values_of
from clusteruse.web.formatting import bar, number, show_table

_EXAMPLE = """[[allocations]]
account = "climate"
core_hours = 2_000_000
from = 2026-01-01
to = 2026-12-31"""


def show_allocations(dataset: Dataset, cluster: str, filters: dict[str, list[str]]) -> None:
    allocations = spending(dataset, cluster)
    if not allocations:
        st.markdown("No allocations are set. Add one for each account to `clusteruse.toml`:")
        st.code(_EXAMPLE, language="toml")
        return
    st.caption(
        f"Core-hours over each allocation's own dates, running jobs included. The rate is that of "
        f"the last {RATE_DAYS} days in the records."
        + " One that names no cluster is spent on all of them."
        * any(len(runs.clusters) > 1 for _, runs in allocations)
    )
    accounts = filters["account"]
    narrowed = any(values for key, values in filters.items() if key != "account")
    rows = []
    for allocation, runs in allocations:
        if accounts and allocation.account not in accounts:
            continue
        found, known = standing(runs, allocation), values_of(runs, "account")
        outlook = _outlook(found) if allocation.account in known else "No job has this account"
        rows.append(
            {
                "account": allocation.account,
                "share": found.used and 100 * found.used / allocation.core_hours,
                "outlook": outlook,
                "used": found.used,
                "filtered": standing(runs.filtered(filters), allocation).used if narrowed else None,
                "granted": allocation.core_hours,
                "daily": found.daily,
                "dates": f"{allocation.start} to {allocation.end}",
            }
        )
    if not rows:
        st.markdown("None of the chosen accounts has an allocation.")
        return
    table = pl.DataFrame(rows, infer_schema_length=None).sort(
        "share", descending=True, nulls_last=True
    )
    columns = {"account": "Account", "share": bar("Spent"), "outlook": "At the present rate"}
    columns["used"] = number("Used", table["granted"])
    if narrowed:
        columns["filtered"] = number("Of which, filtered", table["granted"])
    columns |= {"granted": number("Granted"), "daily": number("A day", table["daily"])}
    show_table(table, columns | {"dates": "Dates"}, unknown="")


def _outlook(found: Standing) -> str:
    if found.used is None:
        return "No records in its dates"
    if found.runs_out:
        said = f"{'Ran' if found.is_spent else 'Runs'} out on {found.runs_out}"
    else:
        said = "Ended unspent" if found.daily is None else "Lasts to its end"
    return said if found.is_complete else f"{said} (its first days have no records)"
