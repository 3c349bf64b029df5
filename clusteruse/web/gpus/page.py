"""The GPU page, with its tabs of history, idle GPUs and the roster."""

from functools import partial

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.questions.gpus import usage
from clusteruse.questions.gpus.board import FREE, UNKNOWN, Board, board
from clusteruse.questions.gpus.history import History, history
from clusteruse.questions.gpus.usage import GPU_HOURS, OTHERS, THINNING, WASTED, Totals
from clusteruse.questions.quality import unread_files
from clusteruse.questions.roster import (
    AMBIGUOUS,
    MISSING,
    REPORTING,
    STALE,
    Absence,
    absences,
    model_table,
    refusal,
    roster_of,
)
from clusteruse.render.charts import area_view
from clusteruse.roster import Roster
from clusteruse.web import charts, controls, formatting, state, widgets
from clusteruse.web.formatting import Tile, code, plain, tiles
from clusteruse.web.gpus.now import column_settings, show_now, user_colors
from clusteruse.web.table import Column, Columns, Found, bar, number, percent, show_table, titled
from clusteruse.web.widgets import download, file_name, warn
from clusteruse.windows import Window, extent
from clusteruse.words import amount, count, format_step
from plots import theme
from plots.panels import stack_panel

_TOP = 12
# As a large area, the board's black FREE would drown the users.
_COLORS = {FREE: theme.PALE, OTHERS: "#5d6470", UNKNOWN: "#868e9b22"}
_EVERY_SECONDS = 5
_MOST_ABSENCES = 12
_STATES = {REPORTING: "Reporting", MISSING: "Missing", AMBIGUOUS: "Several match", STALE: "Stale"}
_IDLE = ["users", "server", "device", "name", "gpu_hours", "since", "util_pct", "mem_used_mib"]
_TIER = "graph_roster_tier"


def has_gpu_page(dataset: Dataset) -> bool:
    return dataset.has_gpus or roster_of(dataset) is not None


def last_updated(dataset: Dataset) -> str:
    if (now := board(dataset)) is None:
        return "No GPU readings yet"
    oldest, newest = now.minute(now.last_updated), now.minute(now.newest)
    text = f"Last updated **{oldest}**"
    if stale := now.stale_servers:
        text += f" ({count(stale, 'stale server')}; the newest reading is from {newest})"
    return f"{text} · {formatting.zone_of(now.clock)}"


def show_gpus(dataset: Dataset) -> None:
    now, roster = board(dataset), roster_of(dataset)
    if now is None:
        places = ", ".join(map(code, dataset.places()))
        st.caption(f"Looked in {places}. `clusteruse collect --gpus` records readings.")
        _show_roster(dataset)
        return
    views = [view for view in state.PICKS["view"] if view != "roster" or roster]
    with widgets.tabs("view", views) as view:
        with st.container():
            if view != "roster" and (refused := refusal(roster)):
                warn(refused)
        if view == "now":
            absent = absences(roster, now) if roster else []
            show_now(dataset, now, [a.host for a in absent if not (a.last_seen or a.fault)])
        elif view == "history":
            _show_history(dataset)
        elif view == "idle":
            _show_idle(dataset, now)
        else:
            _show_roster(dataset)


def _show_history(dataset: Dataset) -> None:
    if (past := history(dataset)) is None:
        st.markdown(
            "**No history yet.** It takes two readings of a GPU. `clusteruse collect --gpus` "
            "records them, and a board's history table can be read as CSV or Parquet."
        )
        for file, reason in unread_files(dataset)[:3]:
            warn(f"{file} was skipped: {reason}")
        return
    window, fault = state.current_window(past)
    notice = st.container()
    if fault:
        notice.warning(plain(fault), icon=":material/warning:")
    controls.window_controls(past, window)
    used = usage.totals(past, window)
    _history_tiles(used, bool(dataset.gpus and dataset.gpus.rows["power_w"].count()))
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        draw = usage.thinned if widgets.pick("polls", "Polls") == "thinned" else usage.bucket_means
    stack = draw(past, window, _TOP)
    if not used.hours:
        text = f"**No readings** in this window; {extent(past)}"
    elif stack.step:
        text = f"**Means over {format_step(stack.step)}**"
    else:
        text = f"**Polls more than {format_step(THINNING)} apart.** The figures use every poll"
    caption.caption(f"{text} · {formatting.zone_of(past.clock)}")
    colors = user_colors(dataset) | _COLORS
    layers = [{"label": k, "color": colors[k], "values": v} for k, v in stack.layers.items()]

    def overview(around: Window) -> tuple[pl.Series, pl.Series]:
        line = usage.gpus_in_use(past, around)
        return line.edges, line.layers["in use"]

    message = area_view(past, window, stack.edges, layers, overview)
    panel = stack_panel("GPUs by user", _TOP + 4, 380, area=True)
    charts.draw_timeline(past, window, (panel,), message)
    if used.by_user:
        _ranking(past, window, used.ranking())


def _history_tiles(used: Totals, has_power: bool) -> None:
    held, free, kwh, power = used.held_hours, used.free_hours, used.kwh, used.power_percent
    energy = Tile(
        "Energy",
        None if kwh is None else f"{amount(kwh)} kWh",
        f"from {words.percent(power)} of the GPU-time" if power and power < 99.95 else None,
    )
    tiles(
        [
            Tile(f"{GPU_HOURS} held", None if held is None else amount(held)),
            Tile(f"{GPU_HOURS} free", None if free is None else amount(free)),
            *[energy] * has_power,
            Tile(
                "Coverage",
                words.percent(used.coverage_percent),
                help="How much of the window has a reading of any GPU.",
            ),
        ]
    )


def _ranking(past: History, window: Window, table: pl.DataFrame) -> None:
    def downloads(found: Found) -> None:
        name = file_name("clusteruse-gpu-hours", past.clock, window)
        download("Download GPU-hours", "csv", name, lambda: found().drop("share"))

    columns: Columns = {
        "user": "User",
        "share": bar(f"Share of the {GPU_HOURS} held"),
        "gpu_hours": number(GPU_HOURS, table["gpu_hours"]),
    }
    title = f"{GPU_HOURS} by user"
    show_table(title, table, columns, heading=titled(title), downloads=downloads)


def _show_idle(dataset: Dataset, board: Board) -> None:
    idleness, limits = usage.held_but_idle(dataset), dataset.settings.gpus
    rule = f"a load of at most {limits.idle_percent:g}% for over {limits.idle_minutes:g} minutes"
    if not idleness.idle:
        st.markdown(f"**No GPU is known to be held but idle,** which means {rule}.")
    else:
        rows = [
            vars(each.gpu)
            | {"users": ", ".join(each.gpu.shares), "gpu_hours": each.gpu_hours}
            | {"since": board.minute(each.since)}
            for each in idleness.idle
        ]
        table = pl.DataFrame(rows, _IDLE, infer_schema_length=None)
        said = (
            f"**{count(table.height, 'GPU')}** held with {rule}: "
            f"**{amount(idleness.gpu_hours)} GPU-hours** wasted so far."
        )
        longest = idleness.idle[0].gpu_hours
        columns: Columns = {
            **column_settings("users", "server", "device"),
            "gpu_hours": Column(WASTED, "{:,.1f}".format, bar=theme.ORANGE, full=longest),
            "since": "Idle since",
            **column_settings("name", "util_pct", "mem_used_mib"),
        }
        show_table(
            "Idle GPUs",
            table,
            columns,
            "unknown",
            heading=lambda: st.markdown(said),
            downloads=partial(download, "Download idle GPUs", "csv", "clusteruse-idle-gpus"),
        )
    if idleness.unknown:
        st.caption(
            f"{count(idleness.unknown, 'held GPU')} cannot be judged: in MIG mode, with no load "
            "reading or no history, or on a server that is not reporting."
        )


@st.fragment(run_every=_EVERY_SECONDS)
def _show_roster(dataset: Dataset) -> None:
    """Show the roster's models and missing hosts, or nothing while there is no roster."""
    if (roster := roster_of(dataset)) is None:
        return
    with st.container(key="graph_roster"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            heading = st.container(gap=None)
            tier = _pick_tier(roster)
            if st.button("Reload", icon=":material/refresh:", key="graph_roster_reload"):
                ok, _ = roster.load()
                st.toast(f"Loaded {roster.counts}" if ok else "The roster was not loaded")
        with heading:
            titled("Roster")()
        if roster.is_loaded:
            heading.caption(plain(f"{roster.counts} in {roster.path.name}"))
        now = board(dataset)
        with st.container():  # always there, so that the table keeps its place
            if fault := roster.fault:
                fallback = " This is the last good roster." if roster.is_loaded else ""
                st.error(plain(f"{fault}.{fallback}"), icon=":material/error:")
            elif roster.warnings:  # beside a fault, their lines would be an older file's
                warn(*roster.warnings)
            if absent := absences(roster, now):
                warn(_missing(absent))
        table = model_table(roster, now, tier)
        if table.height:
            shown = table.with_columns(
                table["state"].replace(_STATES), table["tiers"].list.join(", ")
            )
            show_table("Models", shown, _roster_columns(), unknown="")
            st.caption("Load, memory and GPUs are the whole host's. An empty cell is unknown.")


def _pick_tier(roster: Roster) -> str | None:
    tiers = list(roster.tiers)
    if st.session_state.get(_TIER) not in tiers:  # an edit may have taken it away
        st.session_state[_TIER] = None
    if not tiers:
        return None
    return st.selectbox(
        "Tier",
        tiers,
        index=None,
        placeholder="All tiers",
        label_visibility="collapsed",
        key=_TIER,
        width=170,
    )


def _missing(absent: list[Absence]) -> str:
    def described(absence: Absence) -> str:
        seen = f"last seen {words.minute(absence.last_seen)}" if absence.last_seen else None
        return f"{absence.host} ({'; '.join(filter(None, [absence.fault, seen])) or 'no readings'})"

    # Beyond a few, names alone.
    named = [described(each) if n < _MOST_ABSENCES else each.host for n, each in enumerate(absent)]
    return f"{count(len(absent), 'host')} missing: {', '.join(named)}"


def _roster_columns() -> Columns:
    return {
        "label": "Model",
        "host": "Host",
        "state": "State",
        "util_pct": percent("Load"),
        "mem_pct": percent("Memory"),
        "gpus": number("GPUs"),
        "free": number("Free"),
        "max_concurrent": number("Concurrency"),
        "context": number("Context"),
        "tiers": "Tiers",
    }
