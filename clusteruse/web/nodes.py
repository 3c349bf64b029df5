"""The Nodes page: the map of nodes against time, the suspects, and each node's own view."""

from functools import partial
from typing import Any

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.questions import node_use, nodes, suspects
from clusteruse.questions.node_use import THROUGH, Survey
from clusteruse.render.helpdesk import MAP_LAYERS, map_view
from clusteruse.web import charts, state, widgets
from clusteruse.web.formatting import Tile, plain, tile, tiles, zone_of
from clusteruse.web.job_table import show_job_table
from clusteruse.web.table import (
    Column,
    Columns,
    Found,
    Row,
    columns_of,
    decimals,
    minutes,
    number,
    show_table,
    titled,
)
from clusteruse.windows import Clock
from clusteruse.words import count, duration, minute
from plots.panels import map_panel

_NO_REASON = "none given"
_LISTED = "Those that were down in this window, or had a job in it or in the month up to its end."


def show_nodes(scope: state.Scope) -> None:
    dataset, timeline = scope.dataset, scope.timeline
    if not node_use.knows_nodes(dataset, timeline.name):
        st.markdown(node_use.NOTHING)
        return
    with st.container():
        try:
            found = every = node_use.survey(dataset, timeline, scope.window)
        except InputError as error:
            widgets.warn(str(error))
            return
        if wanted := state.text("node").strip():
            try:
                found = every.of(wanted)
                _show_heading(found)
            except InputError as error:
                widgets.warn(words.capital(str(error)))
        is_one = found is not every and found.answer.frame.height == 1
    if found.answer.frame.is_empty():
        st.markdown("**No node had a job or an outage in this window.**")
        return
    _show_tiles(found, is_one)
    with st.container():
        _show_suspects(found, is_one)
    _show_map(scope, found, is_one)
    with st.container():
        widgets.show_notes(found.answer.notes, "graph_notes")
        if found is every:
            _show_down_now(scope)
        if not is_one:
            _show_each(found)
        if found is not every:
            _show_outages(found, is_one)
            _show_jobs(scope, found)


def _open(node: str) -> None:
    state.go_to(state.NODES_PAGE, node=node)


def _open_row(row: Row) -> None:
    _open(row["node"])


def _show_heading(found: Survey) -> None:
    names = found.answer.frame["node"]
    title = (
        f"Node {names[0]}"
        if len(names) == 1
        else f"{len(names):,} nodes, {names[0]} to {names[-1]}"
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "All nodes",
            "graph_all_nodes",
            icon=":material/arrow_back:",
            on_click=partial(_open, ""),
        )
        st.subheader(plain(title), anchor=False)


def _show_tiles(found: Survey, is_one: bool) -> None:
    answer = found.answer
    shown = [tile(answer, key) for key in answer.metrics if answer.total[key] is not None]
    tiles(shown if is_one else [Tile("Nodes", f"{answer.frame.height:,}", help=_LISTED), *shown])


def _show_suspects(found: Survey, is_one: bool) -> None:
    accused, clock = found.suspects, found.answer.clock
    if accused is None or accused.is_empty():
        return
    if is_one:
        widgets.warn(f"Suspect. {suspects.described(accused.row(0, named=True), clock)}")
        return
    columns: Columns = {
        "node": "Node",
        "jobs": number("Jobs"),
        "failed_jobs": number("Failed"),
        "expected_jobs": decimals("Expected", 1, "At the rates of the same users' other jobs"),
        "since": minutes("Since"),
        "until": minutes("Last failure"),
        "quick_jobs": number("Within a minute"),
        "users": number("Users"),
    }
    note = "Jobs fail there far more than the same users' jobs do elsewhere."
    heading = titled(count(accused.height, "suspect node"), note)
    _show("Suspect nodes", _zoned(accused, clock), columns, heading=heading, page_rows=5)


def _show_map(scope: state.Scope, found: Survey, is_one: bool) -> None:
    drawn, clock = node_use.node_map(found), scope.timeline.clock
    together = drawn.rows["nodes"][0]
    said = [f"**Each row is {together:,} nodes**"] * (together > 1)
    if found.answer.total["busy_percent"] is not None:
        said.append("The stronger the blue, the more of a node's cores were in use")
    if found.suspects is not None and found.suspects.is_empty():
        said.append("The jobs of this window make no node suspect")
    st.caption(" · ".join([*said, zone_of(clock)]))
    panel = map_panel("Occupancy and outages", len(MAP_LAYERS), drawn.rows.height)
    hint = f"Click a row to open its {'nodes' if together > 1 else 'node'}. " * (not is_one)
    charts.show_timeline(scope, (panel,), map_view(scope.timeline, found, drawn) | {"hint": hint})
    rows = [THROUGH.join(dict.fromkeys(ends)) for ends in drawn.rows["first", "last"].rows()]

    def picked(places: list[int]) -> None:
        if places and 0 <= places[0] < len(rows):
            _open(rows[places[0]])

    charts.on_click(picked)


def _show_each(found: Survey) -> None:
    answer = found.answer

    def downloads(rows: Found) -> None:
        name = widgets.file_name("clusteruse-nodes", answer.clock, answer.window)
        widgets.download("Download nodes", "csv", name, rows)

    columns = columns_of(answer, bars=["busy_percent"]) | {"outages": number("Outages")}
    heading = titled("Each node", "Suspects first, and then those with the most outages.")
    rows = node_use.worst_first(answer.frame)
    _show(
        "Nodes",
        rows,
        columns | {"last_reason": "Last reason"},
        heading=heading,
        downloads=downloads,
    )


def _show_outages(found: Survey, is_one: bool) -> None:
    if found.outages is None or found.outages.is_empty():
        return
    clock = found.answer.clock
    rows = found.outages.reverse().with_columns(
        seconds=(pl.col("until") - pl.col("since")).dt.total_seconds(),
        reason=pl.col("reason").fill_null(pl.when("planned").then(pl.lit("maintenance"))),
    )
    columns: Columns = {
        **({} if is_one else {"node": "Node"}),
        "since": minutes("From"),
        "until": Column("To", of_row=lambda r: "still down" if r["lasts"] else minute(r["until"])),
        "seconds": Column("For", duration),
        "reason": "Reason",
    }
    show_table(
        "Outages", _zoned(rows, clock), columns, _NO_REASON, heading=titled("Outages"), page_rows=8
    )


def _show_jobs(scope: state.Scope, found: Survey) -> None:
    if (runs := node_use.placed_runs(scope.dataset, scope.timeline.name)) is None:
        return
    names = found.answer.frame["node"].to_list()
    runs = runs.where(node_use.jobs_on(runs, scope.window, names))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("##### Jobs", anchors=False, width="stretch")
        if "state" in runs.recorded and widgets.pick("ended", "Which jobs") == "failed":
            runs = node_use.failed_in(runs, scope.window)
    show_job_table(scope.dataset, runs, scope.window, "", latest_first=True)


def _show(label: str, rows: pl.DataFrame, columns: Columns, **more: Any) -> None:
    """A table in which a click opens the row's node."""
    show_table(label, rows, columns, "", identity=("node",), on_pick=_open_row, **more)


def _zoned(rows: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    return rows.with_columns(clock.zoned(pl.col("since", "until")))


def _show_down_now(scope: state.Scope) -> None:
    """Nodes that went down together share a row, so that an outage does not bury the rest."""
    series = scope.timeline
    recorded, down = (
        nodes.nodes_recorded(scope.dataset, series),
        nodes.down_now(scope.dataset, series),
    )
    if recorded is None or down is None:
        return
    last = minute(series.clock.wall(recorded.last))
    when = "now" if series.newest <= recorded.end else f"on {last}, when the record ends"
    heading = titled(f"{count(down.height, 'node') if down.height else 'No node is'} down {when}")
    if down.is_empty():
        heading()
        return
    table = down.group_by("since", "reason", "state", "dated", maintain_order=True).agg(
        "node", pl.col("seconds").max()
    )
    table = _named(table).with_columns(
        series.clock.zoned(pl.col("since")),
        pl.col("state").str.replace_all(",", ", ").str.replace_all("_", " "),
    )

    def lasted(row: Row) -> str:
        return "over " * (not row["dated"]) + duration(row["seconds"])

    def since(row: Row) -> str:
        return "before " * (not row["dated"]) + minute(row["since"])

    columns: Columns = {
        "node": "Node",
        "reason": "Reason",
        "seconds": Column("For", of_row=lasted),
        "since": Column("Since", of_row=since),
        "state": "State",
    }
    more: dict[str, Any] = {"holds": "names", "identity": ("node",), "on_pick": _open_row}
    show_table("Nodes down", table, columns, _NO_REASON, heading=heading, page_rows=8, **more)


def _named(groups: pl.DataFrame) -> pl.DataFrame:
    """Each group's nodes as a host list, and spelled out so that a search finds each one."""
    folded = pl.Series([nodes.node_list(names) for names in groups["node"].to_list()])
    return groups.with_columns(node=folded, names=pl.col("node").cast(pl.List(str)).list.join(" "))
