"""The Charges page: a month's accounts, the statement of one, and the runs that are unpriced."""

import io
from datetime import datetime

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.fields import METRICS
from clusteruse.questions import charges, explore
from clusteruse.questions.allocations import Standing
from clusteruse.questions.charges import Bill, Statement
from clusteruse.render import statements
from clusteruse.web import live, state, widgets
from clusteruse.web.formatting import Tile, amount, plain, tiles
from clusteruse.web.table import (
    Column,
    Found,
    Row,
    bar,
    decimals,
    minutes,
    number,
    show_table,
    titled,
)
from clusteruse.words import NOT_RECORDED

_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_MONTH, _ACCOUNT = "month", "statement"  # the URL's parameters
_ROWS, _MOST_UNPRICED, _TILE_CHARACTERS = 10, 10_000, 10


def show_charges(scope: state.Scope) -> None:
    controls = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall")
    with controls:
        bill = _chosen_bill(scope)
        widgets.download_file(
            "Workbook",
            statements.workbook_name(bill),
            _WORKBOOK,
            lambda: _workbook(bill),
            help="Every account's charge, users, rates and balance, for the finance office.",
        )
    with st.container():
        if (asked := state.text(_MONTH)) and asked != bill.month:
            widgets.warn(f"There are no job records in {words.name(asked)}. This is {bill.period}.")
        widgets.show_notes((note.replace("`", "") for note in bill.notes), "graph_notes")
    total = bill.total
    shown = [
        _charge_tile(bill),
        Tile("Accounts", amount(bill.accounts.height)),
        Tile("Runs", amount(total["runs"]), help="Those that ran at any time in the month."),
    ]
    if total["unpriced_runs"]:
        shown.append(Tile("Unpriced runs", amount(total["unpriced_runs"])))
    tiles(shown)
    if bill.accounts.is_empty():
        st.markdown(
            f"Nothing ran{' under your accounts' * bool(scope.dataset.viewer)} in {bill.period}."
        )
        return
    account = _show_accounts(bill)
    _show_statement(bill.statement(account))
    if total["unpriced_runs"]:
        _show_unpriced(bill)


def _charge_tile(bill: Bill) -> Tile:
    billed, notes = bill.total["billed"], ["provisional"] * bool(bill.notes)
    value = "unpriced" if billed is None else bill.charging.figure(billed)
    if len(value) > _TILE_CHARACTERS:
        value, notes = amount(billed), [value, *notes]
    help = "The sum of the statements, each of which is rounded by itself."
    return Tile(plain(f"Charge ({bill.charging.unit})"), value, " · ".join(notes), help)


def _chosen_bill(scope: state.Scope) -> Bill:
    month_box, cluster = st.container(width="content"), scope.query.cluster
    if len(scope.settings.clusters) > 1 or len(scope.dataset.accounted) > 1:
        is_all = widgets.pick("clusters", "Clusters") == explore.ALL_CLUSTERS
        cluster = explore.ALL_CLUSTERS if is_all else cluster
    scope.followed.extend(live.other_clusters(scope.settings, scope.dataset))
    datasets, others = [scope.dataset], scope.followed
    if cluster == explore.ALL_CLUSTERS:
        order = scope.settings.each_store
        datasets, others = sorted([*datasets, *others], key=lambda d: order.index(d.origin)), []
    months, usual = charges.months(datasets, cluster)
    labels = {each: f"{datetime.strptime(each, '%Y-%m'):%B %Y}" for each in months}
    with month_box:
        month = widgets.choose(_MONTH, "Month", labels, default=usual, width=200, labelled=False)
    return charges.bill_for(datasets, month, cluster, others)


def _workbook(bill: Bill) -> bytes:
    from clusteruse.render.workbook import write_bill

    write_bill(bill, out := io.BytesIO())
    return out.getvalue()


def _figures(bill: Bill, table: pl.DataFrame) -> dict[str, Column]:
    def billed(row: Row) -> str:
        return "unpriced" if row["billed"] is None else bill.charging.figure(row["billed"])

    return {
        "billed": Column(f"Charge ({bill.charging.unit})", of_row=billed),
        "runs": number("Runs"),
        **{key: number(METRICS[key].label, table[key]) for key in bill.hours},
    }


def _show_accounts(bill: Bill) -> str | None:
    """Returns the account that is chosen."""
    charge, unpriced = pl.col("charge"), pl.col("unpriced_runs")
    table = bill.summary.with_row_index("place").with_columns(
        pl.col("account").fill_null(NOT_RECORDED),
        pl.when(unpriced > 0).then(unpriced),
        share=(100 * charge / charge.sum()).fill_nan(None),
    )
    names, asked = table["account"].to_list(), state.text(_ACCOUNT)
    chosen = names.index(asked) if asked in names else 0

    def downloads(found: Found) -> None:
        name = statements.workbook_name(bill).removesuffix(".xlsx")
        widgets.download("Download CSV", "csv", name, lambda: bill.summary[found()["place"]])

    figures = _figures(bill, table)
    columns: dict[str, Column | str] = {"account": "Account", "account_name": "Name"}
    columns |= {"pi": "PI"} if "pi" in table else {}
    columns |= {"billed": figures.pop("billed"), "share": bar("Share"), **figures}
    show_table(
        "Accounts",
        table,
        columns | {"unpriced_runs": number("Unpriced runs")},
        "",
        heading=titled("Accounts", "Click one for its statement."),
        downloads=downloads,
        page_rows=_ROWS,
        identity=("account",),
        on_pick=lambda row: state.set_text(_ACCOUNT, row["account"]),
        is_current=lambda row: row["place"] == chosen,
    )
    if asked and asked not in names:
        st.caption(plain(f"{words.name(asked)} ran nothing in {bill.period}."))
    account: str | None = bill.accounts["account"][chosen]
    return account


def _show_statement(statement: Statement) -> None:
    bill, billed = statement.bill, statement.total["billed"]
    stem = statements.file_stem(bill, statement.account)
    said = "Unpriced" if billed is None else bill.charging.text(billed)
    title = f"Statement of {words.name(statement.account or 'the runs with no account')}"
    with st.container(border=True, key="graph_statement"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            with st.container(key="graph_description"):
                titled(plain(title), plain(" · ".join([said, *statement.about])))()
            widgets.download_file(
                "Statement",
                f"{stem}.html",
                "text/html",
                lambda: statements.render_statement(statement),
                icon="description",
                help="One file to forward or print.",
            )
            widgets.download("Its runs", "csv", stem, statement.runs)
        if statement.balances:
            balances = (plain(_balance(each)) for each in statement.balances)
            st.markdown("  \n".join(["**Balance after this month**", *balances]))
        columns: dict[str, Column | str] = {"user": "User", "user_name": "Name"}
        figures = _figures(bill, statement.users)
        users = statement.users.with_columns(pl.col("user").fill_null(NOT_RECORDED))
        show_table("Users", users, columns | figures, "", page_rows=_ROWS)
        if statement.lines.height:
            _show_rates(statement.lines, figures["billed"])


def _balance(standing: Standing) -> str:
    own, left = standing.allocation, standing.left
    said = f"{standing.unit} of {own.account}, {standing.dates}:"
    if left is not None:
        size, granted = standing.figure(abs(left)), standing.figure(own.granted)
        said += (
            f" {size} over the {granted} granted." if left < 0 else f" {size} of {granted} left."
        )
    return f"{said} {standing.outlook}."


def _show_rates(lines: pl.DataFrame, billed: Column) -> None:
    columns: dict[str, Column | str] = {"applies_to": "For", "resource": "On"}
    columns |= {"quantity": decimals("Hours", 2), "price": Column("Price", statements.exact)}
    if (lines["qos_factor"] != 1).any():
        columns["qos_factor"] = Column("QOS factor", statements.exact)
    show_table(
        "Rates applied",
        lines.sort("billed", descending=True, maintain_order=True),
        columns | {"billed": billed},
        "",
        heading=titled("Rates applied"),
        page_rows=_ROWS,
    )


def _show_unpriced(bill: Bill) -> None:
    table = bill.unpriced(_MOST_UNPRICED)
    is_cut = bill.total["unpriced_runs"] > table.height
    note = f"The largest {table.height:,}. " * is_cut + "A rate in the settings would price them."
    columns: dict[str, Column | str] = {"id": "Job", "account": "Account", "user": "User"}
    columns |= {"queue": "Queue", "qos": "QOS", "gpu_type": "GPU model", "start": minutes("Start")}
    columns |= {"core_hours": number("Core-hours", table["core_hours"]), "why": "Why"}
    show_table(
        "Unpriced runs",
        table,
        columns,
        "",
        heading=titled("Unpriced runs", note),
        downloads=lambda found: widgets.download(
            "Download CSV", "csv", f"unpriced-{bill.month}", found, key="unpriced"
        ),
        page_rows=_ROWS,
    )
