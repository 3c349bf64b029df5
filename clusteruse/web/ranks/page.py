"""Which job, ranks and step to look at, and where their time goes."""

from collections.abc import Collection

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.ranks import kept, steps
from clusteruse.questions.ranks.verdict import suspects, verdict
from clusteruse.web import choices, state
from clusteruse.web.charts import show_figure
from clusteruse.web.formatting import Tile, percent_text, tiles
from clusteruse.web.ranks import details
from clusteruse.web.ranks.recipes import run_with_progress, show_recipes
from clusteruse.web.widgets import show_notes, warn
from clusteruse.words import count
from plots.ranks import heat_document, split_document

_ALL = "all"
_LABELS = state.PICKS["heat"]
_SHARES = {
    "compute": ("Compute", "of that time", None),
    "communication": ("Communication", "exposed", "Communication while nothing is computed."),
    "free": ("Free", "of that time", "Neither compute nor communication."),
}


def show_ranks(dataset: Dataset) -> None:
    if not (jobs := kept.jobs_of(dataset)):
        st.markdown("**No rank could be read.** `clusteruse ranks slow_rank PATH` says why.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = choices.choose("job", "Job", list(jobs), width=330)
        ranks = choices.typed("ranks", "Ranks", "All, or as 0,2,8-15", 180)
        step_place = st.container(width="content")
        sizes = choices.typed("sizes", "tp, pp, dp", "As profiled", 140)
    step = "" if state.text("step") == _ALL else state.text("step")
    asked, faults = kept.question(jobs[name], ranks, step, sizes)
    if state.text("job") not in ("", name):
        faults.append("The link names a job that is not here.")
    with st.container():
        for fault in faults:
            warn(fault)
        results = run_with_progress(dataset, asked)
    traced = results["step_trace_time"]
    with step_place:
        choices.choose("step", "Step", {_ALL: "All"} | {str(n): str(n) for n in traced.steps}, 130)
    times = steps.step_times(traced)
    with st.container():
        if times is not None:
            _tiles(times)
        st.markdown(verdict(results["slow_rank"]))
        # A recipe without any data says so in its own tab.
        shown = [result for result in results.values() if not result.fault] or [traced]
        show_notes([note for result in shown for note in result.notes], "graph_rank_notes")
    with st.container():
        if times is None:
            st.markdown("**No device work** is recorded in these ranks.")
        else:
            _charts(times, suspects(results["slow_rank"]))
    with choices.tabs("detail") as tab:
        if tab == "recipes":
            show_recipes(dataset, asked)
        else:
            details.TABS[tab](results)


def _tiles(times: pl.DataFrame) -> None:
    stages, total = times["stage"].drop_nulls().n_unique(), float(times["total"].sum())
    mean = total / times.height

    def share(part: str) -> Tile:
        label, note, help = _SHARES[part]
        if times[part].has_nulls():
            return Tile(label, ":small[unknown]", "may count as compute", help)
        if part == "compute" and times["communication"].has_nulls():
            note = "at most"
        return Tile(
            label,
            percent_text(100 * float(times[part].sum()) / total if total else None),
            note,
            help,
        )

    marked = times["step"].drop_nulls().n_unique()
    tiles(
        [
            Tile(
                "Ranks",
                f"{times['rank'].n_unique():,}",
                f"in {count(stages, 'stage')}" if stages else "stages unknown",
            ),
            Tile(
                "Step on device",
                f"{mean / 1000:,.2f} s" if mean >= 10_000 else f"{mean:,.1f} ms",
                f"mean of {count(marked, 'step')}" if marked else "no steps are marked",
                "From a step's first work on the device to the end of its last.",
            ),
            *map(share, steps.PARTS),
        ]
    )


def _charts(times: pl.DataFrame, slow: Collection[int]) -> None:
    ranks = steps.by_rank(times)
    title = "Mean step of each rank" + " (▼ slow)" * bool(slow)
    # An empty band in the chart would otherwise read as none.
    known = ranks["communication"].count()
    parts = _LABELS if known else {**_LABELS, "communication": "Communication unknown"}
    show_figure(split_document(title, ranks, parts, slow), "graph_split")
    if ranks.height < 2:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        part = choices.pick("heat", "Part of the step")
    cells = steps.deviations(times, part)
    if cells.is_empty():
        caption.caption(f"{_LABELS[part]} is unknown in these ranks.")
        return
    peers = "its stage" if times["stage"].count() else "all ranks"
    said = f"**Red is longer** than the median of {peers} and blue shorter, in percent of the step"
    if cells.height < times[part].count():
        said += " · A cell shows the most unusual of its ranks and steps; filter to see each"
    caption.caption(said)
    labels = times["step"].unique().sort().cast(pl.String).fill_null("all").to_list()
    title = f"{_LABELS[part]} by rank and step"
    show_figure(heat_document(title, ranks, labels, cells), "graph_heat_map")
