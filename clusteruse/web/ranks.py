"""The Ranks page: which job, ranks and step to look at, and where their time goes."""

from collections.abc import Collection
from functools import partial

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.questions import ranks
from clusteruse.questions.ranks import PARTS, Question
from clusteruse.recipes import Result, installed_recipes
from clusteruse.recipes.exports import DATABASE, database_bytes, for_csv
from clusteruse.web import state, widgets
from clusteruse.web.charts import show_figure
from clusteruse.web.formatting import Tile, percent_text, plain, tiles
from clusteruse.web.table import Column, Columns, Found, bar, decimals, number, show_table, titled
from clusteruse.web.widgets import download, download_file, show_notes, warn
from clusteruse.words import count
from plots.ranks import heat_document, split_document

_ALL = "all"
_LABELS = state.PICKS["heat"]
_SHARES = {
    "compute": ("Compute", "of that time", None),
    "communication": ("Communication", "exposed", "Communication while nothing is computed."),
    "free": ("Free", "of that time", "Neither compute nor communication."),
}
_Results = dict[str, Result]
_UNITS = "Built-in recipes give times in µs, but `…Ns` and `stdev` in ns. CSV is in µs."


def show_ranks(dataset: Dataset) -> None:
    if not (jobs := dataset.profiles.rank_jobs()):
        st.markdown("**No rank could be read.** `clusteruse ranks slow_rank PATH` says why.")
        return
    state.pin("job", next(iter(jobs)))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = widgets.choose("job", "Job", list(jobs), width=330)
        typed = widgets.typed("ranks", "Ranks", "All, or as 0,2,8-15", 180)
        step_place = st.container(width="content")
        sizes = widgets.typed("sizes", "tp, pp, dp", "As profiled", 140)
    step = "" if state.text("step") == _ALL else state.text("step")
    asked, faults = ranks.question(jobs[name], typed, step, sizes)
    if state.text("job") not in ("", name):
        faults.append("The link names a job that is not here.")
    with st.container():
        for fault in faults:
            warn(fault)
        results = _run(dataset, asked)
    traced = results["step_trace_time"]
    with step_place:
        widgets.choose("step", "Step", {_ALL: "All"} | {str(n): str(n) for n in traced.steps}, 130)
    times = ranks.step_times(traced)
    with st.container():
        if times is not None:
            _tiles(times)
        st.markdown(ranks.verdict(results["slow_rank"]))
        # A recipe without any data says so in its own tab.
        shown = [result for result in results.values() if not result.fault] or [traced]
        show_notes([note for result in shown for note in result.notes], "graph_rank_notes")
    with st.container():
        if times is None:
            st.markdown("**No device work** is recorded in these ranks.")
        else:
            _charts(times, ranks.suspects(results["slow_rank"]))
    with widgets.tabs("detail") as tab:
        if tab == "recipes":
            _recipes(dataset, asked)
        else:
            {"slow": _slow, "kernels": _kernels, "collectives": _collectives}[tab](results)


def _tiles(times: pl.DataFrame) -> None:
    split = ranks.step_split(times)
    mean = split.mean_ms

    def share(part: str) -> Tile:
        label, note, help = _SHARES[part]
        if part not in split.percents:
            return Tile(label, ":small[unknown]", "may count as compute", help)
        if part == "compute" and "communication" not in split.percents:
            note = "at most"
        return Tile(label, percent_text(split.percents[part]), note, help)

    stages = f"in {count(split.stages, 'stage')}" if split.stages else "stages unknown"
    step = Tile(
        "Step on device",
        f"{mean / 1000:,.2f} s" if mean >= 10_000 else f"{mean:,.1f} ms",
        f"mean of {count(split.steps, 'step')}" if split.steps else "no steps are marked",
        "From a step's first work on the device to the end of its last.",
    )
    tiles([Tile("Ranks", f"{split.ranks:,}", stages), step, *map(share, PARTS)])


def _charts(times: pl.DataFrame, slow: Collection[int]) -> None:
    means = ranks.by_rank(times)
    title = "Mean step of each rank" + " (▼ slow)" * bool(slow)
    # An empty band in the chart would otherwise read as none.
    known = means["communication"].count()
    parts = _LABELS if known else {**_LABELS, "communication": "Communication unknown"}
    show_figure(split_document(title, means, parts, slow), "graph_split")
    if means.height < 2:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        part = widgets.pick("heat", "Part of the step")
    cells = ranks.deviations(times, part)
    if cells.is_empty():
        caption.caption(f"{_LABELS[part]} is unknown in these ranks.")
        return
    peers = "its stage" if times["stage"].count() else "all ranks"
    text = f"**Red is longer** than the median of {peers} and blue shorter, in percent of the step"
    if cells.height < times[part].count():
        text += " · A cell shows the most unusual of its ranks and steps; filter to see each"
    caption.caption(text)
    labels = times["step"].unique().sort().cast(pl.String).fill_null("all").to_list()
    title = f"{_LABELS[part]} by rank and step"
    show_figure(heat_document(title, means, labels, cells), "graph_heat_map")


def _slow(results: _Results) -> None:
    if not _has_tables(result := results["slow_rank"]):
        return
    slow, stages = result.tables["SlowRank"], result.tables["SlowRankStages"]
    if slow.height:
        slow = ranks.in_milliseconds(slow)
        columns: Columns = {
            "rank": "Rank",
            "stage": "Stage",
            "latePerStepNs": number("Late in a step, ms", slow["latePerStepNs"]),
            "stepsLatest": Column(
                "Steps as the latest", of_row="{stepsLatest} of {steps}".format_map
            ),
            "votes": Column(
                "Collectives joined last", of_row="{votes} of {collectives}".format_map
            ),
            "expectedVotes": number("By chance", slow["expectedVotes"]),
            "pValue": Column("p-value", "{:.1e}".format),
        }
        show_table("Slow ranks", slow, columns, "unknown")
    st.caption(
        "A slow rank joins its collectives last, so it waits least. Each rank is compared "
        "with its own pipeline stage, and the p-value allows for the number of ranks."
    )
    columns = {
        "stage": "Stage",
        "verdict": "Verdict",
        "ranks": number("Ranks"),
        "steps": number("Steps"),
        "collectives": number("Collectives compared"),
    }
    show_table("Stages", stages, columns, "unknown")


def _kernels(results: _Results) -> None:
    if _has_tables(result := results["compute_op_sum"]):
        table = result.tables["ComputeOpAllRankStats"]
        cores = {"TaskType": "Task type"} if table["TaskType"].n_unique() > 1 else {}
        _ranking(table, {"OpType": "Kernel"} | cores, "kernel")


def _collectives(results: _Results) -> None:
    if not _has_tables(result := results["hccl_sum"]):
        return
    _ranking(result.tables["HcclAllRankStats"], {"OpType": "Type"}, "communication")
    top = ranks.in_milliseconds(result.tables["HcclTopOpStats"])
    columns: Columns = {
        "OpName": "Operation",
        "Count": number("Calls"),
        **{
            key: decimals(f"{key.removesuffix('Ns')}, ms", 3)
            for key in ("MeanNs", "MinNs", "MaxNs")
        },
        "MinRank": "Shortest on rank",
        "MaxRank": "Longest on rank",
    }
    show_table("Longest operations", top, columns, heading=titled("Longest operations"))


def _ranking(table: pl.DataFrame, names: dict[str, str], what: str) -> None:
    top = ranks.with_shares(table)
    columns: Columns = {
        **names,
        "share": bar(f"Share of the {what} time"),
        "SumNs": number("Total, ms", top["SumNs"]),
        "Count": number("Calls"),
        "MedianNs": decimals("Median, ms", 3),
        "MaxNs": decimals("Max, ms", 3),
    }
    show_table(f"{what.capitalize()} time", top, columns)


def _has_tables(result: Result) -> bool:
    if result.fault:
        st.markdown(plain(ranks.why_empty(result)))
    return not result.fault


def _run(dataset: Dataset, asked: Question, recipe: str | None = None) -> dict[str, Result]:
    bar, shown = st.empty(), [0]

    def progress(done: float) -> None:
        """Move the bar. This is also where a viewer's next request ends this one."""
        if (percent := int(100 * done)) != shown[0]:
            shown[0] = percent
            bar.progress(done, f"Reading ranks: {percent}%")

    results = ranks.answer(dataset, asked, recipe, progress)
    bar.empty()
    return results


def _recipes(dataset: Dataset, asked: Question) -> None:
    recipes = {recipe.name: recipe for recipe in installed_recipes()}
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        name = widgets.choose("recipe", "Recipe", list(recipes))
    st.caption(f"{plain(recipes[name].summary)} {_UNITS}")
    try:
        result = _run(dataset, asked, name)[name]
    except InputError as error:
        warn(str(error))
        return
    if result.fault:
        st.markdown(plain(ranks.why_empty(result)))
        return
    with row:
        whole = partial(database_bytes, result.tables)
        download_file("Download database", DATABASE, "application/vnd.sqlite3", whole)
    show_notes(result.notes, "graph_recipe_notes")
    for title, table in result.tables.items():
        heading, offer = titled(plain(title), count(table.height, "row")), partial(_offer, title)
        show_table(title, table, unknown="", heading=heading, downloads=offer)


def _offer(title: str, found: Found) -> None:
    download("Download CSV", "csv", title, lambda: for_csv(found()), key=title)
