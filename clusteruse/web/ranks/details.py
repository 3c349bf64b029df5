"""The tabs of slow ranks, kernels and collectives."""

from collections.abc import Callable

import polars as pl
import streamlit as st

from clusteruse.recipes import Result
from clusteruse.web.formatting import bar, number, plain, show_table

_TOP = 15
_Results = dict[str, Result]


def _slow(results: _Results) -> None:
    if not _has_tables(result := results["slow_rank"]):
        return
    slow, stages = result.tables["SlowRank"], result.tables["SlowRankStages"]
    if slow.height:
        slow = slow.with_columns(
            pl.col("latePerStepNs") / 1e6,
            latest=pl.format("{} of {}", "stepsLatest", "steps"),
            last=pl.format("{} of {}", "votes", "collectives"),
        )
        columns = {
            "rank": _id("Rank"),
            "stage": _id("Stage"),
            "latePerStepNs": number("Late in a step, ms", slow["latePerStepNs"]),
            "latest": st.column_config.TextColumn("Steps as the latest", alignment="right"),
            "last": st.column_config.TextColumn("Collectives joined last", alignment="right"),
            "expectedVotes": number("By chance", slow["expectedVotes"]),
            "pValue": st.column_config.NumberColumn("p-value", format="%.1e", alignment="right"),
        }
        show_table(slow, columns, "unknown")
    st.caption(
        "A slow rank joins its collectives last, so it waits least. Each rank is compared "
        "with its own pipeline stage, and the p-value allows for the number of ranks."
    )
    columns = {
        "stage": _id("Stage"),
        "verdict": "Verdict",
        "ranks": number("Ranks"),
        "steps": number("Steps"),
        "collectives": number("Collectives compared"),
    }
    show_table(stages, columns, "unknown")


def _kernels(results: _Results) -> None:
    if _has_tables(result := results["compute_op_sum"]):
        table = result.tables["ComputeOpAllRankStats"]
        cores = {"TaskType": "Task type"} if table["TaskType"].n_unique() > 1 else {}
        _ranking(table, {"OpType": "Kernel"} | cores, "kernel")


def _collectives(results: _Results) -> None:
    if not _has_tables(result := results["hccl_sum"]):
        return
    _ranking(result.tables["HcclAllRankStats"], {"OpType": "Type"}, "communication")
    st.markdown("##### Longest operations", anchors=False)
    top = _in_milliseconds(result.tables["HcclTopOpStats"])
    columns = {
        "OpName": "Operation",
        "Count": number("Calls"),
        **{key: _time(f"{key.removesuffix('Ns')}, ms") for key in ("MeanNs", "MinNs", "MaxNs")},
        "MinRank": _id("Shortest on rank"),
        "MaxRank": _id("Longest on rank"),
    }
    show_table(top, columns)


def _ranking(table: pl.DataFrame, names: dict[str, str], what: str) -> None:
    share = 100 * pl.col("SumNs") / pl.col("SumNs").sum()
    top = _in_milliseconds(table.with_columns(share=share).head(_TOP))
    columns = {
        **names,
        "share": bar(f"Share of the {what} time"),
        "SumNs": number("Total, ms", top["SumNs"]),
        "Count": number("Calls"),
        "MedianNs": _time("Median, ms"),
        "MaxNs": _time("Max, ms"),
    }
    show_table(top, columns)
    if table.height > _TOP:
        st.caption(f"The {_TOP} largest of {table.height:,}. The Recipes tab has them all.")


def _has_tables(result: Result) -> bool:
    if result.fault:
        st.markdown(plain(result.fault))
    return not result.fault


def _in_milliseconds(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.selectors.ends_with("Ns") / 1e6)


def _id(label: str) -> object:
    return st.column_config.NumberColumn(label, format="%d", alignment="right")


def _time(label: str) -> object:
    return st.column_config.NumberColumn(label, format="%,.3f", alignment="right")


TABS: dict[str, Callable[[_Results], None]] = {
    "slow": _slow,
    "kernels": _kernels,
    "collectives": _collectives,
}
