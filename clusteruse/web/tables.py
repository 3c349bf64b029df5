"""The two expanders under the charts. A closed one does no work."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl
import streamlit as st

from clusteruse.analysis.quality import accounting, unread_files
from clusteruse.analysis.resample import Resampled
from clusteruse.analysis.series import Series
from clusteruse.analysis.tables import raw_table, resampled_table, with_text_times, write_table
from clusteruse.analysis.windows import Window
from clusteruse.store import Dataset, count

PAGE_ROWS = 100
_CHARTED, _RAW = "Charted rows", "Raw samples"
_KINDS = {"rejected": "Rejected", "conflict": "Conflicts", "warning": "Warnings"}
_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


def show_data(series: Series, window: Window, drawn: Resampled) -> None:
    samples, charted = window.samples(series), resampled_table(series, drawn)
    raw = st.session_state.get("graph_rows") == _RAW
    height = samples.height if raw else charted.height
    with _expander(f"Data ({height:,} item{'' if height == 1 else 's'})", "graph_data") as is_open:
        if not is_open:
            return

        def rows(start: int, length: int) -> pl.DataFrame:
            if raw:
                return raw_table(series, samples.slice(start, length))
            return charted.slice(start, length)

        with st.container(horizontal=True, vertical_alignment="center"):
            st.segmented_control(
                "Rows",
                [_CHARTED, _RAW],
                default=_CHARTED,
                required=True,
                key="graph_rows",
                label_visibility="collapsed",
                persist_state="session",
            )
            ends = (series.clock.wall(time) for time in (window.start, window.end))
            name = "clusteruse-{:%Y%m%d-%H%M}-{:%Y%m%d-%H%M}".format(*ends)
            for kind, text in (("csv", "CSV"), ("parquet", "Parquet")):
                _download(f"Download {text}", kind, name, lambda: rows(0, height))
        heading = {"time": f"time ({series.clock.label})"}
        _paged("graph_page", height, lambda *page: with_text_times(rows(*page), " "), heading)


def show_quality(dataset: Dataset) -> None:
    counts = dataset.snapshots.counts
    found = f"{counts['rejected']:,} rejected, {counts['conflicts']:,} conflicting"
    if unread := unread_files(dataset):
        found += f", {count(len(unread), 'file')} skipped"
    with _expander(f"Data quality ({found})", "graph_quality") as is_open:
        if is_open:
            quality_details(dataset)


def quality_details(dataset: Dataset) -> None:
    st.markdown(f"In all the logs, **{accounting(dataset)}**.")
    listed = dataset.snapshots.problems
    if listed.height:
        st.caption(
            "Of two lines with one time, the later is kept: the other is a duplicate if it says "
            "the same, else a conflict. A line with a warning is kept."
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
            _download("Download all", "csv", "clusteruse-quality", lambda: listed)
        shown = listed.filter(pl.col("kind") == kind).drop("kind")
        shown = shown if shown["text"].count() else shown.drop("text")
        _paged("graph_problems", shown.height, shown.slice)
    show_skipped(dataset)


def show_skipped(dataset: Dataset) -> None:
    if dataset.skipped:
        st.markdown(f"**{count(len(dataset.skipped), 'file')} skipped**")
        table = pl.DataFrame(dataset.skipped, schema=["file", "reason"], orient="row")
        _paged("graph_skipped", table.height, table.slice)


@contextmanager
def _expander(label: str, key: str) -> Iterator[bool]:
    """Stays open when its label changes, as it does with every new sample."""
    was_open = bool(st.session_state.get(key))
    box = st.expander(label, expanded=was_open, key=key, on_change="rerun")
    with box:
        yield bool(box.open)


def _paged(
    key: str,
    height: int,
    rows: Callable[[int, int], pl.DataFrame],
    headings: dict[str, str] | None = None,
) -> None:
    pages = max(1, math.ceil(height / PAGE_ROWS))
    place, page = st.empty(), 1
    if pages > 1:
        st.session_state[key] = min(st.session_state.get(key, 1), pages)
        with st.container(horizontal=True, vertical_alignment="center"):
            page = st.pagination(pages, key=key)
            last = min(page * PAGE_ROWS, height)
            st.caption(f"Rows {(page - 1) * PAGE_ROWS + 1:,} to {last:,} of {height:,}")
    table = rows((page - 1) * PAGE_ROWS, PAGE_ROWS)
    table = table.with_columns(pl.selectors.float().round(3))
    place.dataframe(table, hide_index=True, column_config=headings, placeholder="")


def _download(label: str, kind: str, name: str, table: Callable[[], pl.DataFrame]) -> None:
    def content() -> bytes:
        out = io.BytesIO()
        write_table(table(), kind, out)
        return out.getvalue()

    st.download_button(
        label,
        content,
        file_name=f"{name}.{kind}",
        mime=_TYPES[kind],
        icon=":material/download:",
        on_click="ignore",
        key=f"graph_{label.replace(' ', '_')}",
    )
