"""The two expanders under the charts. A closed one does no work."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.quality import asides, balance, findings, kept_job_lines, warnings
from clusteruse.render.files import raw_table, resampled_table, with_text_times
from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import Resampled
from clusteruse.web.formatting import plain
from clusteruse.web.widgets import download, expander, file_name, paged
from clusteruse.windows import Window
from clusteruse.words import count

_CHARTED, _RAW = "Charted rows", "Raw samples"
_KINDS = {"rejected": "Rejected", "conflict": "Conflicts", "warning": "Warnings"}


def show_data(series: Timeline, window: Window, drawn: Resampled) -> None:
    charted = resampled_table(series, drawn)
    raw = series.snapshots if st.session_state.get("graph_rows") == _RAW else None
    height = raw.places(window)[1] if raw else charted.height
    with expander(f"Data ({count(height, 'item')})", "graph_data") as is_open:
        if not is_open:
            return

        def rows(start: int, length: int) -> pl.DataFrame:
            if raw:
                return raw_table(raw, window, start, length)
            return charted.slice(start, length)

        with st.container(horizontal=True, vertical_alignment="center"):
            if series.snapshots:
                st.segmented_control(
                    "Rows",
                    [_CHARTED, _RAW],
                    default=_CHARTED,
                    required=True,
                    key="graph_rows",
                    label_visibility="collapsed",
                    persist_state="session",
                )
            name = file_name("clusteruse", series.clock, window)
            for kind, text in (("csv", "CSV"), ("parquet", "Parquet")):
                download(f"Download {text}", kind, name, lambda: rows(0, height))
        heading = {"time": f"time ({series.clock.label})"}
        paged("graph_data_page", height, lambda *page: with_text_times(rows(*page), " "), heading)


def show_quality(dataset: Dataset) -> None:
    with expander(f"Data quality ({findings(dataset)})", "graph_quality") as is_open:
        if is_open:
            quality_details(dataset)


def quality_details(dataset: Dataset) -> None:
    st.markdown(
        " ".join([f"In all the logs, **{balance(dataset.counts)}**.", *kept_job_lines(dataset)])
    )
    for warning in warnings(dataset) + asides(dataset):
        st.markdown(plain(warning))
    listed = dataset.problems
    if listed.height:
        st.caption(
            "Of two lines about one time or one run, the later is kept: the other is a duplicate "
            "if it says the same, else a conflict. A line with a warning is kept."
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            kinds = [kind for kind in _KINDS if kind in listed["kind"]]
            kind = st.segmented_control(
                "Kind",
                kinds,
                default=kinds[0],
                required=True,
                format_func=_KINDS.__getitem__,
                key="graph_kind",
                label_visibility="collapsed",
            )
            download("Download all", "csv", "clusteruse-quality", lambda: listed)
        shown = listed.filter(pl.col("kind") == kind).drop("kind")
        shown = shown if shown["text"].count() else shown.drop("text")
        paged("graph_problems", shown.height, shown.slice)
    show_skipped(dataset)


def show_skipped(dataset: Dataset) -> None:
    if dataset.skipped:
        st.markdown(f"**{count(len(dataset.skipped), 'file')} skipped**")
        table = pl.DataFrame(dataset.skipped, schema=["file", "reason"], orient="row")
        paged("graph_skipped", table.height, table.slice)
